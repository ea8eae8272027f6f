"""Gradients through pairs of points that a kernel has matched.

They are torch ops, so they follow `torch.use_deterministic_algorithms`.
"""

import torch
from torch import Tensor


def _rows(indices: Tensor, dimension: int) -> Tensor:
    return indices.clamp(min=0).flatten(1)[..., None].expand(-1, -1, dimension)


def pair_offsets(query: Tensor, points: Tensor, indices: Tensor) -> Tensor:
    """[B, N, k, D]: from each query to the points that `indices` names; zero for index -1."""
    shape = (*indices.shape, points.shape[2])
    if points.shape[1] == 0:
        return query.new_zeros(shape)
    partners = points.gather(1, _rows(indices, shape[3])).view(shape)
    return torch.where(indices[..., None] >= 0, partners - query[:, :, None], 0)


def offset_gradients(points: Tensor, indices: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of query and points, given that of `pair_offsets`."""
    upstream = torch.where(indices[..., None] >= 0, upstream, 0)
    spread = torch.zeros_like(points)
    if points.shape[1] > 0:
        spread = spread.scatter_add(1, _rows(indices, points.shape[2]), upstream.flatten(1, 2))
    return -upstream.sum(2), spread


def distance_gradients(
    query: Tensor, points: Tensor, indices: Tensor, upstream: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of query and points, given that of their squared distances [B, N, k]."""
    offsets = pair_offsets(query, points, indices)
    return offset_gradients(points, indices, offsets * (2 * upstream[..., None]))


def inverse_or_zero(values: Tensor) -> Tensor:
    positive = values > 0
    return torch.where(positive, 1 / torch.where(positive, values, 1), 0)
