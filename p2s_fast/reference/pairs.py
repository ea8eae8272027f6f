"""Gradients through pairs of points that a search has matched."""

import torch
from torch import Tensor

from p2s_fast.reference.clouds import flat_rows, gather, inverse_or_zero, real_rows, root


def pair_offsets(query: Tensor, points: Tensor, indices: Tensor) -> Tensor:
    """[B, N, k, D]: from each query to the points that `indices` names; zero for index -1."""
    return torch.where(indices[..., None] >= 0, gather(points, indices) - query[:, :, None], 0)


def offset_gradients(points: Tensor, indices: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of query and points, given that of `pair_offsets`."""
    upstream = torch.where(indices[..., None] >= 0, upstream, 0)
    spread = torch.zeros_like(points)
    if points.shape[1] > 0:
        spread = spread.scatter_add(1, flat_rows(points, indices), upstream.flatten(1, 2))
    return -upstream.sum(2), spread


def pair_gradients(
    a: Tensor,
    b: Tensor,
    a_lengths: Tensor | None,
    b_lengths: Tensor | None,
    a_indices: Tensor,
    b_indices: Tensor | None,
    a_weights: Tensor | None,
    b_weights: Tensor | None,
    upstream: Tensor | None,
    squared: bool,
    for_a: bool,
    for_b: bool,
) -> tuple[Tensor, Tensor]:
    """Of Σ weight |p - q|², plus `upstream` times each direction's mean distance."""

    def one_way(
        query: Tensor,
        points: Tensor,
        lengths: Tensor | None,
        indices: Tensor,
        weights: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        if weights is not None and weights.ndim == 4:
            return offset_gradients(points, indices, weights)
        indices = indices if indices.ndim == 3 else indices[..., None]
        offsets = pair_offsets(query, points, indices)
        scale = offsets.new_zeros(()) if weights is None else 2 * weights.reshape(indices.shape)
        if upstream is not None:
            mean = (upstream / real_rows(query, lengths).sum(1).clamp(min=1))[:, None, None]
            scale = scale + mean * (
                2 if squared else inverse_or_zero(root(offsets.square().sum(3)))
            )
        return offset_gradients(points, indices, offsets * scale[..., None])

    a_gradient, b_gradient = one_way(a, b, a_lengths, a_indices, a_weights)
    if b_indices is None:
        return a_gradient, b_gradient
    b_more, a_more = one_way(b, a, b_lengths, b_indices, b_weights)
    return a_gradient + a_more, b_gradient + b_more
