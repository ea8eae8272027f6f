import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from p2s_fast import ops
from tests.ops.support import array, close, gradients, in_float64, lattice, same

on_every_backend = pytest.mark.usefixtures("backend")


def optimum(a, b):
    cost = cdist(array(a), array(b))
    return cost[linear_sum_assignment(cost)].mean()


def cost_of(a, b, matching):
    assert sorted(matching.tolist()) == list(range(len(a)))
    return float((a.double() - b.double()[matching]).norm(dim=1).mean())


def check_optimal(a, b, solve=ops.emd_matching):
    (value, matching), least = solve(a, b), optimum(a, b)
    assert cost_of(a, b, matching) == pytest.approx(least, 1e-7, 0)
    assert float(value) == pytest.approx(least, 1e-6, 0)


def with_first_point(points, value):
    points[..., 0, :] = value
    return points


def half_zeros(n):
    a = torch.rand(n, 3)
    return a * (torch.arange(n) < n // 2)[:, None], a + 0.003 * torch.randn(n, 3)


# Each leads the solver down another path.
AWKWARD = {
    "two shapes": lambda n: (torch.rand(n, 3), torch.randn(n, 3)),
    "far apart": lambda n: (torch.rand(n, 3), torch.rand(n, 3) + 1000),
    "on one line": lambda n: torch.rand(2, n, 1) * torch.tensor([1, 2, -1]),
    "half zeros": half_zeros,
    "collapsed": lambda n: (1e-6 * torch.rand(n, 3), torch.rand(n, 3)),
    "tight clusters": lambda n: torch.randint(2, (n, 3)) + 1e-5 * torch.randn(2, n, 3),
    "a shared outlier": lambda n: with_first_point(torch.rand(2, n, 3), 1e8),
    "an outlier past float64": lambda n: with_first_point(torch.rand(2, n, 3), 1e18),
}


@on_every_backend
@pytest.mark.parametrize("size", [1, 2, 20, 67])
def test_different_clouds(dtype, size):
    check_optimal(torch.rand(size, 3, dtype=dtype), torch.randn(size, 3, dtype=dtype))


@on_every_backend
def test_enough_points_for_uneven_teams_of_warps():
    check_optimal(*torch.rand(2, 270, 3))


# The last size does not fit in a block's shared memory.
@on_every_backend
@pytest.mark.parametrize("size", [1025, 1600])
def test_a_perturbed_and_shuffled_copy(size):
    a = torch.rand(size, 3)
    check_optimal(a, (a + 0.01 * torch.randn(size, 3))[torch.randperm(size)])


@on_every_backend
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("size", [24, pytest.param(400, marks=pytest.mark.large)])
def test_awkward_clouds(kind, size):
    check_optimal(*AWKWARD[kind](size))


def test_different_clouds_of_the_usual_size(device):
    check_optimal(*torch.rand(2, 1000, 3, device=device))


def test_a_translated_copy_of_16384_points(device):
    """No matching does better than the distance between the centroids."""
    a, shift = torch.rand(16384, 3, dtype=torch.float64), torch.tensor([0.03, 0, -0.04]).double()
    b = (a + shift)[torch.randperm(len(a))]
    value, matching = ops.emd_matching(a.to(device), b.to(device))
    assert [float(value), cost_of(a, b, matching.cpu())] == pytest.approx([0.05, 0.05], 1e-6)


@on_every_backend
@given(st.integers(1, 24), st.sampled_from([1e-20, 1.0, 1e20]), st.sampled_from([0, 1000]))
def test_ties_and_duplicates_at_any_scale(size, scale, offset):
    a, b = (lattice(2, size).div(3, rounding_mode="floor") + offset) * scale
    check_optimal(a, b)


@on_every_backend
def test_copies_of_one_point():
    check_optimal(torch.zeros(100, 3), torch.ones(100, 3))


@on_every_backend
def test_a_shuffled_copy_is_at_zero_with_no_gradient():
    a = torch.rand(30, 3)[torch.randint(30, (40,))]
    b = a[torch.randperm(40)]
    same(ops.emd(a, b), 0.0)
    same(torch.stack(gradients(ops.emd, a, b)), torch.zeros(2, 40, 3))


@on_every_backend
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_the_distance_is_unsquared_and_its_gradient_has_no_unit(scale):
    a, b = torch.zeros(2, 3), torch.tensor([[3.0, 0, 4], [0, -1, 0]]) * scale
    close(ops.emd(a, b) / scale, 3)
    close(gradients(ops.emd, a, b)[1], [[0.15, 0, 0.2], [0, -0.25, 0]])


@on_every_backend
@pytest.mark.parametrize("tolerance", [0.01, 0.5])
@pytest.mark.parametrize("size", [40, pytest.param(300, marks=pytest.mark.large)])
def test_a_tolerance_is_certified(size, tolerance):
    a, b = torch.rand(size, 3).double(), torch.randn(size, 3).double()
    value, matching, bound = ops.emd_solution(a, b, tolerance=tolerance)
    assert float(value) == pytest.approx(cost_of(a, b, matching), 1e-12)
    assert bound <= optimum(a, b) * (1 + 1e-12)
    assert value <= (1 + tolerance) * bound
    if tolerance == 0.5:
        assert value > optimum(a, b) * (1 + 1e-6)  # It did stop early.


def test_the_reference_is_optimal_too():
    check_optimal(*torch.rand(2, 60, 3), solve=lambda a, b: in_float64(ops.emd_matching, a, b))


@on_every_backend
def test_a_batch_of_513():
    a, b = torch.rand(2, 513, 1, 3)
    close(ops.emd(a, b), (a - b).norm(dim=(1, 2)))


def test_unequal_lengths(backend):
    a, b = torch.rand(2, 9, 3), torch.rand(2, 12, 3)
    lengths = {"a_lengths": torch.tensor([7, 9]), "b_lengths": torch.tensor([7, 8])}
    if backend.startswith("cpu"):
        with pytest.raises(RuntimeError, match="equal lengths, but pair 1 has 9 and 8"):
            ops.emd(a, b, **lengths)
    else:
        close(ops.emd(a, b, **lengths), [float(ops.emd(a[0, :7], b[0, :7])), torch.nan])
