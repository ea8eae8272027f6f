import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from p2s_fast import ops
from tests.ops.support import array, close, in_float64, lattice, same

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("queries", "size", "k", "dimension"),
    [
        (1, 1, 1, 3),
        (130, 1024, 16, 3),
        (9, 2500, 33, 3),
        (2, 1100, 1024, 3),
        (20, 20, 20, 2),
        (10, 90, 20, 64),
    ],
)
def test_matches_scipy(dtype, queries, size, k, dimension):
    query = torch.rand(2, queries, dimension, dtype=dtype)
    points = torch.rand(2, size, dimension, dtype=dtype)
    distances, indices = ops.knn(query, points, k)
    for cloud in range(2):
        expected, _ = cKDTree(array(points[cloud])).query(array(query[cloud]), range(1, k + 1))
        close(distances[cloud], expected**2)
        close((points[cloud][indices[cloud]] - query[cloud, :, None]).square().sum(2), expected**2)
    assert (indices.sort(2).values.diff(dim=2) > 0).all()


@given(
    st.integers(1, 12), st.integers(2, 300), st.integers(1, 70), st.integers(1, 4), st.booleans()
)
def test_ties_go_to_the_lowest_index(queries, size, k, dimension, exclude_self):
    query, points = lattice(2, queries, dimension), lattice(2, size, dimension)
    options = {
        "k": min(k, size - 1),
        "exclude_self": exclude_self,
        "query_lengths": torch.randint(queries + 1, (2,)),
        "points_lengths": torch.randint(size + 1, (2,)),
    }
    got, expected = ops.knn(query, points, **options), in_float64(ops.knn, query, points, **options)
    same(got.indices, expected.indices)
    same(got.distances.double(), expected.distances)


def test_copies_of_one_point_are_not_their_own_neighbours():
    points = torch.ones(300, 3)
    distances, indices = ops.knn(points, points, 5, exclude_self=True)
    assert (distances == 0).all()
    assert indices[2].tolist() == [0, 1, 3, 4, 5]
    assert indices[299].tolist() == [0, 1, 2, 3, 4]


def test_spare_places_cannot_pass_for_matches():
    points = torch.rand(2, 50, 3, requires_grad=True)
    distances, indices = ops.knn(points, points, 32, points_lengths=torch.tensor([50, 31]))
    assert (indices[1, :, 31] == -1).all()
    assert distances[1, :, 31].isinf().all()
    assert (indices[:, :, :31] >= 0).all()
    (gradient,) = torch.autograd.grad(distances[1, :, 31].sum(), points)
    assert (gradient == 0).all()


def test_distances_that_overflow_still_name_points():
    points = torch.tensor([[0.0, 0, 0], [3e30, 0, 0], [-3e30, 0, 0]])
    assert ops.knn(points, points, 3).indices.tolist() == [[0, 1, 2], [1, 0, 2], [2, 0, 1]]
    assert ops.nearest(points[:1], points[1:]).indices.tolist() == [0]


def test_bits_are_alike_on_every_back_end_with_fma(backend):
    if backend == "cpu-baseline" or len(ops.build_info().supported_isas) == 1:
        pytest.skip("x86 without FMA rounds differently")
    query, points = torch.randn(40, 3), torch.randn(200, 3)
    distances, indices = ops.knn(query, points, 8)
    # Products of float32 are exact in float64, so this is the fused chain, but for double rounding.
    x, y, z = (points[indices] - query[:, None]).double().square().unbind(2)
    same(distances, ((x.float() + y).float() + z).float())
    same(ops.nearest(query, points).distances, distances[:, 0])
