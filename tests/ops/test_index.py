"""Searches through the spatial index, on clouds that are hard on one."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from p2s_fast import ops
from tests.ops.support import array, close, gradients, in_float64, lattice, same

pytestmark = pytest.mark.usefixtures("backend")


def with_outlier(size):
    points = torch.rand(size, 3)
    points[size // 2] = 1e15
    return points


CLOUDS = {
    "a cube": lambda size: torch.rand(size, 3),
    "one point": lambda size: torch.full((size, 3), 0.7),
    "a line": lambda size: torch.linspace(0, 1, size)[:, None] * torch.tensor([1.0, -2, 3]),
    "a plane": lambda size: torch.rand(size, 3) * torch.tensor([1.0, 0, 1]),
    "an outlier": with_outlier,
    "every scale": lambda size: torch.randn(size, 3) * 10 ** (torch.rand(size, 1) * 16 - 8),
    "duplicates": lambda size: torch.rand(size // 3, 3)[torch.randint(size // 3, (size,))],
    "far from the origin": lambda size: torch.rand(size, 3) * 50 + 512_695,
}
every_cloud = pytest.mark.parametrize("kind", CLOUDS)


def relatively_close(got, expected):
    np.testing.assert_allclose(array(got), expected, rtol=1e-5)


@every_cloud
def test_neighbours_match_scipy(kind, dtype):
    points, query = CLOUDS[kind](700).to(dtype), CLOUDS[kind](90).to(dtype)
    index = ops.spatial_index(points)
    expected = cKDTree(array(points)).query(array(query), 5)[0] ** 2
    distances, indices = ops.knn(query, index, 5)
    relatively_close(distances, expected)
    relatively_close((points[indices] - query[:, None]).square().sum(2), expected)
    same(ops.nearest(query, index).indices, indices[:, 0])
    relatively_close(ops.chamfer(query, index, directed=True), expected[:, 0].mean())


@every_cloud
def test_the_field_and_its_gradients_match_the_reference(kind):
    points = CLOUDS[kind](300).double()
    query = points[:70] + 0.02 * torch.randn(70, 3)
    query[0] += 3  # Its reach must not be lost among its neighbours' in the index.

    def field(query, points):
        return ops.mean_shift(query, ops.spatial_index(points), 0.03)

    # The reference subtracts the query last, which costs it the digits of the largest coordinate.
    near = points[:70].abs().amax(1) < 1e3
    close(field(query, points)[near], in_float64(field, query, points)[near], 1e-9)
    if near.all():
        expected = in_float64(gradients, field, query, points)
        for got, wanted in zip(gradients(field, query, points), expected, strict=True):
            close(got, wanted, 1e-8)
    else:
        query, points = array(query), array(points)
        offsets = points[None] - query[:, None]
        squares = (offsets**2).sum(2)
        weights = np.exp((squares.min(1, keepdims=True) - squares) / (2 * 0.03**2))
        expected = np.einsum("qp,qpx->qx", weights / weights.sum(1, keepdims=True), offsets)
        close(field(torch.tensor(query), torch.tensor(points)), expected, 1e-9)


@given(st.integers(1, 40), st.integers(2, 600), st.integers(1, 70), st.booleans())
def test_ties_in_ragged_clouds_go_to_the_lowest_index(dtype, queries, size, k, exclude_self):
    query = ops.spatial_index(
        lattice(2, queries, dtype=dtype), lengths=torch.randint(queries + 1, (2,))
    )
    points = ops.spatial_index(lattice(2, size, dtype=dtype), lengths=torch.randint(size + 1, (2,)))
    for op, options in (
        (ops.knn, {"k": min(k, size - 1), "exclude_self": exclude_self}),
        (ops.nearest, {}),
    ):
        got, expected = op(query, points, **options), in_float64(op, query, points, **options)
        same(got.indices, expected.indices)
        same(got.distances.double(), expected.distances)


@pytest.mark.parametrize("size", [4096, 4097, 9000])
def test_trees_that_are_built_in_stages(size):
    points, query = torch.randn(2, size, 3), torch.randn(2, 40, 3)
    lengths = torch.tensor([size, size // 2 + 1])
    indices = ops.nearest(query, ops.spatial_index(points, lengths=lengths)).indices
    for cloud, length in enumerate(lengths):
        same(indices[cloud], cKDTree(array(points[cloud, :length])).query(array(query[cloud]))[1])


def test_leaves_hold_points_that_lie_together():
    """Any order gives right answers, so only this would notice a poor one."""
    points = torch.rand(4096, 3)
    points[77] = 1e12
    planes = ops.spatial_index(points).tree[0]
    same(planes[3].sort().values.long(), torch.arange(4096))
    leaves = points[planes[3]].view(256, 16, 3)
    diagonals = (leaves.amax(1) - leaves.amin(1)).norm(dim=1)
    cube_of_16 = 3**0.5 * (16 / 4096) ** (1 / 3)
    assert diagonals.median() < 1.25 * cube_of_16
    assert diagonals.quantile(0.9) < 2 * cube_of_16


def test_an_index_stands_for_its_cloud_in_every_op():
    points, query = torch.rand(2, 2, 60, 3, dtype=torch.float64)
    lengths = torch.tensor([60, 35])
    index = ops.spatial_index(points, lengths=lengths)
    step = {"gradient": query.flip(1), "rate": 0.1, "sigma": 0.1, "budget": 0.5}
    for call, name in (
        (lambda p, **n: ops.knn(p, query, 4, **n).distances, "query_lengths"),
        (lambda p, **n: ops.ball_query(query, p, 0.3, 4, **n).distances, "points_lengths"),
        (lambda p, **n: ops.hausdorff(p, query, **n), "a_lengths"),
        (lambda p, **n: ops.chamfer(query, p, **n), "b_lengths"),
        (lambda p, **n: ops.mean_shift(query, p, 0.1, **n), "points_lengths"),
        (lambda p, **n: ops.normals(p, **n), "lengths"),
        (lambda p, **n: ops.geometric_regularity(p, **n), "lengths"),
        (lambda p, **n: ops.farthest_points(p, 40, **n).double(), "lengths"),
        (lambda p, **n: ops.p2s_step(query, p, **step, **n).points, "lengths"),
    ):
        close(call(index), in_float64(call, points, **{name: lengths}), 1e-9)


def test_an_index_is_a_snapshot():
    points, query = torch.rand(2, 50, 3)
    index, expected = ops.spatial_index(points), ops.chamfer(query, points)
    points += 1
    close(ops.chamfer(query, index), expected)


@pytest.mark.parametrize("damage", ["random bits", "all ones", "another cloud's"])
def test_a_damaged_index_leads_nowhere_out_of_bounds(damage):
    points = torch.rand(2, 100, 3, requires_grad=True)
    index = ops.spatial_index(points, lengths=torch.tensor([100, 70]))
    tree = {
        "random bits": torch.randint_like(index.tree, -(2**31), 2**31),
        "all ones": torch.full_like(index.tree, -1),
        "another cloud's": ops.spatial_index(torch.rand(2, 112, 3)).tree,
    }[damage]
    tree[:, 4, 3::8] &= 2**31 - 1  # Marks it finite, so that searches do enter it.
    index = index._replace(tree=tree)
    for indices in (
        ops.knn(points, index, 20).indices,
        ops.ball_query(points, index, 1, 3, by_index=True).indices,
        ops.nearest(points, index).indices,
        ops.farthest_points(index, 30),
    ):
        assert ((indices >= -1) & (indices < 100)).all()
    ops.p2s_step(points, index, points, rate=1, sigma=1)
    total = (
        ops.chamfer(index, index)
        + ops.mean_shift(index, index, 1).sum()
        + ops.knn(index, index, 3)[0].sum()
    )
    total.sum().backward()


@pytest.mark.large
@every_cloud
def test_large_clouds_match_scipy_on_sampled_rows(kind):
    points = CLOUDS[kind](70_000)
    rows = torch.randint(70_000, (200,))
    expected = cKDTree(array(points)).query(array(points[rows]), 9)[0][:, 1:] ** 2
    relatively_close(ops.knn(points, points, 8, exclude_self=True).distances[rows], expected)
