"""The distance from points to a mesh, over all its triangles."""

import torch
from torch import Tensor

from p2s_fast.reference.clouds import inverse_or_zero, real_rows, unit


def mesh_distance(
    points: Tensor, triangles: Tensor, lengths: Tensor | None, triangle_counts: Tensor | None
) -> Tensor:
    """`triangles` is [B, F, 9]."""
    corners = triangles.unflatten(2, (3, 3))[:, None]
    edges = corners.roll(-1, 3) - corners
    offsets = points[:, :, None, None] - corners  # [B, N, F, 3, 3]
    along = ((offsets * edges).sum(4) * inverse_or_zero(edges.square().sum(4))).clamp(0, 1)
    to_edges = (offsets - along[..., None] * edges).norm(dim=4).amin(3)
    normals = unit(torch.linalg.cross(edges[..., :1, :], edges[..., 1:2, :]))
    above_face = ((torch.linalg.cross(edges, offsets) * normals).sum(4) > 0).all(3)
    distances = torch.where(above_face, (offsets * normals).sum(4)[..., 0].abs(), to_edges)

    real = real_rows(triangles, triangle_counts)
    distances = torch.where(real[:, None], distances, torch.inf)
    nearest = torch.nn.functional.pad(distances, (0, 1), value=torch.inf).amin(2)
    sound = (triangles.isfinite().all(2) | ~real).all(1, keepdim=True) & nearest.isfinite()
    return torch.where(real_rows(points, lengths), torch.where(sound, nearest, torch.nan), 0)
