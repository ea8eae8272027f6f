import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from p2s_fast import ops
from tests.ops.support import array, close, in_float64, lattice, same

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("by_index", [False, True])
@pytest.mark.parametrize(("k", "dimension"), [(8, 3), (40, 3), (8, 5)])
def test_matches_scipy(dtype, k, dimension, by_index):
    query, points = torch.rand(40, dimension, dtype=dtype), torch.rand(400, dimension, dtype=dtype)
    distances, indices = ops.ball_query(query, points, 0.3, k, by_index=by_index)
    balls = cKDTree(array(points)).query_ball_point(array(query), 0.3, return_sorted=True)
    for row, ball in enumerate(balls):
        squares = (points - query[row]).square().sum(1).tolist()
        chosen = (ball if by_index else sorted(ball, key=squares.__getitem__))[:k]
        spare = k - len(chosen)
        assert indices[row].tolist() == chosen + [-1] * spare
        close(distances[row], [squares[point] for point in chosen] + [torch.inf] * spare)


@given(
    st.integers(1, 20), st.integers(2, 300), st.integers(1, 40), st.integers(1, 6), st.booleans()
)
def test_ragged_clouds_with_points_on_the_sphere(queries, size, k, radius, by_index):
    arguments = lattice(2, queries), lattice(2, size), radius, min(k, size - 1)
    options = {
        "by_index": by_index,
        "exclude_self": k % 2 == 0,
        "query_lengths": torch.randint(queries + 1, (2,)),
        "points_lengths": torch.randint(size + 1, (2,)),
    }
    got = ops.ball_query(*arguments, **options)
    expected = in_float64(ops.ball_query, *arguments, **options)
    same(got.indices, expected.indices)
    same(got.distances.double(), expected.distances)


def test_the_ball_is_open():
    points = torch.tensor([[0.0, 0, 0], [2, 0, 0], [1, 0, 0]])
    assert ops.ball_query(points[:1], points, 2, 3).indices.tolist() == [[0, 2, -1]]
    assert ops.ball_query(points[:1], points, 1e-40, 2).indices.tolist() == [[0, -1]]


def test_gather_understands_the_padding_of_every_op():
    points, features = torch.rand(2, 30, 3), torch.rand(2, 30, 5, requires_grad=True)
    lengths = torch.tensor([30, 0])
    for indices in (
        ops.ball_query(points, points, 0.2, 6, points_lengths=lengths).indices,
        ops.nearest(points, points, points_lengths=lengths).indices,
        ops.farthest_points(points, 4, lengths=lengths),
    ):
        gathered = ops.gather(features, indices)
        same(gathered[0], features[0][indices[0]].detach() * (indices[0, ..., None] >= 0))
        same(ops.gather(features[0], indices[0]), gathered[0])
        assert (gathered[1] == 0).all()
        assert (torch.autograd.grad(gathered.sum(), features)[0][1] == 0).all()
