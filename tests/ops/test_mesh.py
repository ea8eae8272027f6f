import pytest
import torch
import trimesh

from p2s_fast import ops
from p2s_fast.errors import InputError
from tests.ops.support import array, close, in_float64

on_every_backend = pytest.mark.usefixtures("backend")


@on_every_backend
def test_the_distance_to_a_cube_inside_and_out(dtype):
    cube = trimesh.creation.box((2, 2, 2)).subdivide().subdivide()
    triangles, points = torch.tensor(cube.triangles, dtype=dtype), torch.randn(70, 3, dtype=dtype)
    beyond = points.abs() - 1
    expected = beyond.clamp(min=0).norm(dim=1) - beyond.amax(1).clamp(max=0)
    close(ops.mesh_distance(points, triangles), expected)
    close(in_float64(ops.mesh_distance, points, triangles), expected, 1e-6)


@on_every_backend
def test_triangles_of_very_different_sizes():
    triangles = torch.randn(90, 1, 3) + torch.randn(90, 3, 3) * 10 ** (-2 * torch.rand(90, 1, 1))
    points = torch.randn(40, 3)
    each = array(points.repeat_interleave(90, 0))
    nearest = trimesh.triangles.closest_point(array(triangles.repeat(40, 1, 1)), each)
    expected = torch.from_numpy(nearest - each).norm(dim=1).view(40, 90).amin(1)
    close(ops.mesh_distance(points, triangles), expected)
    gaps = torch.from_numpy(nearest - each).view(40, 90, 3)
    offsets = gaps[range(40), gaps.norm(dim=2).argmin(1)]
    close(ops.mesh_offsets(points, triangles), offsets)
    close(in_float64(ops.mesh_offsets, points, triangles), offsets, 1e-6)


@on_every_backend
def test_a_triangle_with_no_area_acts_as_its_edges():
    segment, point = [[0.0, 0, 0], [1, 0, 0], [2, 0, 0]], [[9.0, 9, 9]] * 3
    points = torch.tensor([[1.5, 3, 4], [-3, 0, 4], [9, 9, 7]])
    close(ops.mesh_distance(points, torch.tensor([segment, point])), [5, 5, 2])


@on_every_backend
def test_padding_and_spoiled_input():
    points, triangles = torch.rand(4, 6, 3), torch.rand(4, 5, 3, 3)
    points[0, 4:] = points[1, 2, 0] = triangles[0, 3:] = triangles[2, 1, 2, 2] = torch.nan
    counts = {"lengths": torch.tensor([4, 6, 6, 6]), "triangle_counts": torch.tensor([3, 5, 5, 0])}
    got = ops.mesh_distance(points, triangles, **counts)
    assert got.isnan().sum(1).tolist() == [0, 1, 6, 6]
    assert got[0, 4:].tolist() == [0, 0]
    close(got, in_float64(ops.mesh_distance, points, triangles, **counts))
    close(ops.mesh_offsets(points, triangles, **counts).norm(dim=2), got)


def test_vertices_are_not_triangles():
    with pytest.raises(InputError, match=r"got \[8, 3\]; pass vertices\[faces\]"):
        ops.mesh_distance(torch.rand(5, 3), torch.rand(8, 3))
