import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from p2s_fast import ops
from tests.ops.support import array, in_float64, lattice, same

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(("size", "n"), [(1, 1), (40, 40), (1000, 140), (4500, 20)])
def test_each_sample_is_the_farthest_from_those_before(dtype, size, n):
    points = torch.randn(size, 3, dtype=dtype)
    indices = ops.farthest_points(points, n).tolist()
    distances = cdist(array(points)[indices], array(points))
    assert indices == [0] + [distances[:taken].min(0).argmax() for taken in range(1, n)]


@given(st.integers(1, 300), st.integers(1, 25))
def test_ragged_clouds_with_ties(size, n):
    arguments = lattice(2, size).div(3).round(), min(n, size)
    lengths = torch.randint(size + 1, (2,))
    expected = in_float64(ops.farthest_points, *arguments, lengths=lengths)
    same(ops.farthest_points(*arguments, lengths=lengths), expected)


def test_points_on_a_line():
    points = torch.arange(9.0)[:, None] * torch.tensor([1, 0, 0])
    assert ops.farthest_points(points, 9).tolist() == [0, 8, 4, 2, 6, 1, 3, 5, 7]


def test_copies_come_last_and_none_twice():
    points = torch.tensor([0.0, 0, 5, 5, 0, 2])[:, None].expand(6, 3)
    assert ops.farthest_points(points, 6).tolist() == [0, 2, 5, 1, 3, 4]


def test_distances_that_overflow_still_name_points():
    points = torch.tensor([[0.0, 0, 0], [1, 0, 0], [3e30, 0, 0], [-3e30, 0, 0]])
    assert ops.farthest_points(points, 4).tolist() == [0, 2, 3, 1]


def test_a_spoiled_cloud_has_no_samples_and_touches_no_other():
    points = torch.rand(2, 50, 3)
    expected = ops.farthest_points(points[1], 5).tolist()
    points[0, 7, 2] = torch.nan
    assert ops.farthest_points(points, 5).tolist() == [[-1] * 5, expected]


@pytest.mark.large
def test_a_large_cloud_with_ties():
    points = torch.randint(40, (40_000, 3)).float()
    same(ops.farthest_points(points, 300), in_float64(ops.farthest_points, points, 300))
