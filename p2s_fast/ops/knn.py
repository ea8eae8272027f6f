"""The k nearest neighbours."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.errors import InputError, check_count
from p2s_fast.ops.arguments import as_pair
from p2s_fast.ops.backend import extension, fake, kernels, using_reference
from p2s_fast.ops.pairs import distance_gradients


class Neighbours(NamedTuple):
    distances: Tensor  # squared
    indices: Tensor


def knn(
    query: Tensor,
    points: Tensor,
    k: int,
    *,
    exclude_self: bool = False,
    query_lengths: Tensor | None = None,
    points_lengths: Tensor | None = None,
) -> Neighbours:
    """Squared distances and indices [B, N, k] of each query's nearest points, in any dimension.

    They are sorted by distance, ties by lowest index. Spare places hold inf and -1. With
    `exclude_self`, query i passes over point i.
    """
    a, b = as_pair(
        ("query", "points"), query, points, query_lengths, points_lengths, any_dimension=True
    )
    k, size = check_count("k", k), b.points.shape[1]
    if k > extension.MAX_NEIGHBOURS:
        raise InputError(f"k must be at most {extension.MAX_NEIGHBOURS}, got {k}")
    if k + exclude_self > size:
        raise InputError(f"k = {k} needs at least {k + exclude_self} points, got {size}")
    run = reference.knn if using_reference() else kernels.knn
    distances, indices = run(a.points, b.points, a.lengths, b.lengths, k, exclude_self)
    return Neighbours(a.restore(distances), a.restore(indices))


@fake("knn")
def _fake(
    query: Tensor, points: Tensor, query_lengths: Any, points_lengths: Any, k: int, *_: Any
) -> tuple[Tensor, Tensor]:
    shape = (*query.shape[:2], k)
    return query.new_empty(shape), query.new_empty(shape, dtype=torch.int64)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], inputs[1], output[1])


def _backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    query, points, indices = ctx.saved_tensors
    return *distance_gradients(query, points, indices, upstream), None, None, None, None


torch.library.register_autograd("p2s::knn", _backward, setup_context=_save)
