"""Normals, curvature and roughness, from each point's k nearest others."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.ops.arguments import Cloud, as_batch
from p2s_fast.ops.backend import fake, kernels, using_reference
from p2s_fast.ops.knn import search
from p2s_fast.reference.clouds import inverse_or_zero
from p2s_fast.reference.pairs import offset_gradients, pair_offsets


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
    fixed = cloud._replace(points=cloud.points.detach())
    neighbours = search(fixed, fixed, k, exclude_self=True)[1]
    run = reference.surface if using_reference() else kernels.surface
    estimated, bend, height = run(cloud.points, neighbours, normals, cloud.lengths)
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
def _fake(points: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    rows = points.shape[:2]
    return points.new_empty(points.shape), points.new_empty(rows), points.new_empty(rows)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:3], output[0])


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _normal_backward(centred: Tensor, normal: Tensor, upstream: Tensor) -> Tensor:
    """The gradient of the centred neighbours [B, N, k, 3], given that of their normal.

    A change dC of the covariance turns the normal by -(C - λI)⁺ dC n. That is a 2 x 2 system in
    the tangent plane; where it is singular the normal is arbitrary, and gets no gradient.
    """
    least_axis = normal.abs().argmin(-1, keepdim=True)
    helper = torch.zeros_like(normal).scatter(-1, least_axis, 1.0)
    u = torch.nn.functional.normalize(torch.linalg.cross(normal, helper), dim=-1)
    v = torch.linalg.cross(normal, u)
    a, b, height = _dot(centred, u), _dot(centred, v), _dot(centred, normal)
    aa, bb, ab, hh = (x.sum(2, keepdim=True) for x in (a * a, b * b, a * b, height * height))
    scale = inverse_or_zero(aa + bb)
    aa, bb, ab = (aa - hh) * scale, (bb - hh) * scale, ab * scale
    determinant = aa * bb - ab * ab
    solvable = determinant > 16 * torch.finfo(normal.dtype).eps
    scale = scale * inverse_or_zero(torch.where(solvable, determinant, 0))
    along_u, along_v = _dot(upstream, u), _dot(upstream, v)
    turn: Tensor = (u * (bb * along_u - ab * along_v) + v * (aa * along_v - ab * along_u)) * scale
    return -(turn * height + normal * _dot(centred, turn))


def _backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
    points, neighbours, given, normal = ctx.saved_tensors
    present = (neighbours >= 0)[..., None]
    count = present.sum(2, keepdim=True)

    def of_real_points(values: Tensor) -> Tensor:
        return torch.where(count > 0, values[:, :, None], 0)

    normal, for_normal = of_real_points(normal), of_real_points(upstream[0])
    for_bend = of_real_points(upstream[1][..., None]) / count.clamp(min=1)
    for_height = of_real_points(upstream[2][..., None]) / count.clamp(min=1)
    axis = normal if given is None else of_real_points(given)

    offsets = pair_offsets(points, points, neighbours)
    inverse_lengths = inverse_or_zero(offsets.norm(dim=3, keepdim=True))
    units = offsets * inverse_lengths
    bends = _dot(units, axis)
    for_bends, for_heights = bends.sign() * for_bend, _dot(offsets, normal).sign() * for_height
    for_offsets = for_bends * (axis - bends * units) * inverse_lengths + for_heights * normal

    for_axis = (for_bends * units).sum(2, keepdim=True)
    for_normal = for_normal + (for_heights * offsets).sum(2, keepdim=True)
    if given is None:
        for_normal = for_normal + for_axis
    centred = (offsets - offsets.sum(2, keepdim=True) / count.clamp(min=1)) * present
    for_offsets = for_offsets + _normal_backward(centred, normal, for_normal)

    own, spread = offset_gradients(points, neighbours, for_offsets)
    return own + spread, None, None if given is None else for_axis[:, :, 0], None


torch.library.register_autograd("p2s::surface", _backward, setup_context=_save)
