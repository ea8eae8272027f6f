"""Normals, curvature and roughness, from each point's k nearest others."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.ops.arguments import Cloud, as_batch
from p2s_fast.ops.backend import fake, kernels
from p2s_fast.ops.kernel import Kernel
from p2s_fast.ops.knn import check_neighbours
from p2s_fast.ops.pairs import pair_gradients


class Surface(NamedTuple):
    normals: Tensor  # [B, N, 3]
    curvature: Tensor  # [B, N]
    roughness: Tensor  # [B, N]


def surface(
    points: Cloud, k: int = 16, *, normals: Tensor | None = None, lengths: Tensor | None = None
) -> Surface:
    """`normals`, `curvature` and the roughness behind `geometric_regularity`, from one search.

    Given `normals` replace the estimated ones in the curvature alone.
    """
    cloud = as_batch("points", points, lengths)
    if normals is not None:
        normals = cloud.companion("normals", normals, points.shape[-2:])
    k = check_neighbours(cloud, cloud, k, exclude_self=True)
    estimated, bend, height, *_ = _kernel(cloud.points, normals, cloud.lengths, cloud.tree, k)
    return Surface(cloud.restore(estimated), cloud.restore(bend), cloud.restore(height))


def normals(points: Cloud, k: int = 16, *, lengths: Tensor | None = None) -> Tensor:
    """Unit vectors [B, N, 3] across the plane that best fits each point's k nearest others.

    A normal's largest component is positive.
    """
    return surface(points, k, lengths=lengths).normals


def curvature(
    points: Cloud, k: int = 16, *, normals: Tensor | None = None, lengths: Tensor | None = None
) -> Tensor:
    """[B, N]: GeoA3's estimate, the mean |<unit offset to a neighbour, normal>|.

    It has no unit and is not a principal curvature: on a sphere of radius r it is the mean
    distance to the neighbours over 2r.
    """
    return surface(points, k, normals=normals, lengths=lengths).curvature


def geometric_regularity(points: Cloud, k: int = 16, *, lengths: Tensor | None = None) -> Tensor:
    """GR [B]: the largest, over a cloud's points, of the mean |<offset to a neighbour, normal>|."""
    largest = surface(points, k, lengths=lengths).roughness.amax(-1)
    cloud = as_batch("points", points, lengths)
    if cloud.lengths is None:
        return largest
    counted = (cloud.lengths > 0) & (cloud.lengths <= points.shape[-2])
    return torch.where(cloud.restore(counted), largest, torch.nan)


@fake("surface")
def _fake(points: Tensor, *options: Any) -> tuple[Tensor, ...]:
    rows = points.shape[:2]
    neighbours = points.new_empty((*rows, options[-1]), dtype=torch.int64)
    return (
        points.new_empty(points.shape),
        points.new_empty(rows),
        points.new_empty(rows),
        neighbours,
    )


@fake("surface_backward")
def _fake_backward(
    points: Tensor, neighbours: Tensor, given: Any, *_: Any
) -> tuple[Tensor, Tensor]:
    size = 0 if given is None else points.shape[1]
    return points.new_empty((*neighbours.shape, 3)), points.new_empty((points.shape[0], size, 3))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(inputs[0], output[3], *inputs[1:3], output[0])
    ctx.set_materialize_grads(False)


@torch.autograd.function.once_differentiable
def _backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
    points, neighbours, given, *others = ctx.saved_tensors
    slopes, for_given = kernels.surface_backward(points, neighbours, given, *others, *upstream[:3])
    own, spread = pair_gradients((True, True), (points, points), (neighbours, None), (slopes, None))
    assert own is not None
    assert spread is not None
    return own + spread, None if given is None else for_given, None, None, None


_kernel = Kernel("surface", reference.surface, _save, _backward)
