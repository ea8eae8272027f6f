"""Gradients through pairs of points that a search has matched."""

from typing import Any

from torch import Tensor

from p2s_fast import reference
from p2s_fast.ops.backend import fake, kernels, sums_in_torch


def pair_gradients(
    needed: tuple[bool, ...],
    clouds: tuple[Tensor, Tensor],
    indices: tuple[Tensor, Tensor | None],
    weights: tuple[Tensor | None, Tensor | None] = (None, None),
    *,
    lengths: tuple[Tensor | None, Tensor | None] = (None, None),
    upstream: Tensor | None = None,
    squared: bool = True,
) -> tuple[Tensor | None, Tensor | None]:
    """Each cloud's gradient, if `needed`. Every pair holds a's, and then b's.

    The loss is Σ weight |p - q|², plus `upstream` [B] times each direction's mean distance. Weights
    of shape [B, N, k, D] are instead the gradient of each p - q itself.
    """
    run = reference.pair_gradients if sums_in_torch(clouds[0]) else kernels.pair_gradients
    for_a, for_b = needed[:2]
    a, b = run(*clouds, *lengths, *indices, *weights, upstream, squared, for_a, for_b)
    return a if for_a else None, b if for_b else None


@fake("pair_gradients")
def _fake(a: Tensor, b: Tensor, *options: Any) -> tuple[Tensor, ...]:
    return tuple(
        cloud.new_empty((cloud.shape[0], cloud.shape[1] if needed else 0, cloud.shape[2]))
        for cloud, needed in zip((a, b), options[-2:], strict=True)
    )
