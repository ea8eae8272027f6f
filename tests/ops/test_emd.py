import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from p2s_fast import ops
from tests.ops.support import array, close, in_float64, lattice

pytestmark = pytest.mark.usefixtures("backend")


def check_optimal(a, b, solve=ops.emd_matching):
    value, matching = solve(a, b)
    cost = cdist(array(a), array(b))
    optimum = cost[linear_sum_assignment(cost)].mean()
    assert sorted(matching.tolist()) == list(range(len(a)))
    assert cost[range(len(a)), matching.tolist()].mean() == pytest.approx(optimum, 1e-10, 0)
    assert float(value) == pytest.approx(optimum, 1e-6, 0)


@pytest.mark.parametrize("size", [1, 2, 20, 67])
def test_different_clouds(dtype, size):
    check_optimal(torch.rand(size, 3, dtype=dtype), torch.randn(size, 3, dtype=dtype))


# The last size does not fit in a block's shared memory.
@pytest.mark.parametrize("size", [1025, 1600])
def test_a_perturbed_and_shuffled_copy(size):
    a = torch.rand(size, 3)
    check_optimal(a, (a + 0.012 * torch.randn(size, 3))[torch.randperm(size)])


def test_different_clouds_of_the_usual_size(backend):
    if backend.startswith("emulated"):
        pytest.skip("too slow to emulate")
    check_optimal(torch.rand(1000, 3), torch.randn(1000, 3))


@given(st.integers(1, 24), st.sampled_from([1e-20, 1.0, 1e20]), st.sampled_from([0, 1000]))
def test_ties_and_duplicates_at_any_scale(size, scale, offset):
    a, b = (lattice(2, size).div(3, rounding_mode="floor") + offset) * scale
    check_optimal(a, b)


def test_copies_of_one_point():
    check_optimal(torch.zeros(100, 3), torch.ones(100, 3))


def test_the_reference_is_optimal_too():
    check_optimal(*torch.rand(2, 60, 3), solve=lambda a, b: in_float64(ops.emd_matching, a, b))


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
