"""The k nearest neighbours, at any distance or inside a ball."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.errors import InputError, check_count, check_positive
from p2s_fast.ops.arguments import Batch, Cloud, as_pair
from p2s_fast.ops.backend import extension, fake
from p2s_fast.ops.kernel import Kernel
from p2s_fast.ops.pairs import pair_gradients

# Of queries times k in one call: the results then take about 100 GB.
MAX_NEIGHBOUR_PAIRS = 2**33


class Neighbours(NamedTuple):
    distances: Tensor  # squared
    indices: Tensor


def knn(
    query: Cloud,
    points: Cloud,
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
    return _search(a, b, k, exclude_self)


def ball_query(
    query: Cloud,
    points: Cloud,
    radius: float,
    k: int,
    *,
    by_index: bool = False,
    exclude_self: bool = False,
    query_lengths: Tensor | None = None,
    points_lengths: Tensor | None = None,
) -> Neighbours:
    """`knn` among the points less than `radius` from each query.

    `by_index` takes the k lowest indices in the ball, in rising order, and not the k nearest. That
    is the choice of PyTorch3D and of PointNet++.
    """
    a, b = as_pair(
        ("query", "points"), query, points, query_lengths, points_lengths, any_dimension=True
    )
    return _search(a, b, k, exclude_self, check_positive("radius", radius), by_index)


def check_neighbours(a: Batch, b: Batch, k: int, exclude_self: bool) -> int:
    """k, if a search of b from a can give so many."""
    k, (batch, size, dimension) = check_count("k", k), b.points.shape
    if k > extension.MAX_NEIGHBOURS:
        raise InputError(f"k must be at most {extension.MAX_NEIGHBOURS}, got {k}")
    if k + exclude_self > size:
        raise InputError(f"k = {k} needs at least {k + exclude_self} points, got {size}")
    if not 1 <= dimension <= extension.MAX_DIMENSION:
        raise InputError(
            f"the dimension must be from 1 to {extension.MAX_DIMENSION}, got {dimension}"
        )
    if batch * a.points.shape[1] * k > MAX_NEIGHBOUR_PAIRS:
        raise InputError(
            f"one call gives at most {MAX_NEIGHBOUR_PAIRS} neighbours, got {batch} x "
            f"{a.points.shape[1]} queries with k = {k}; split the queries"
        )
    return k


def _search(
    a: Batch,
    b: Batch,
    k: int,
    exclude_self: bool,
    radius: float | None = None,
    by_index: bool = False,
) -> Neighbours:
    k, query, points = check_neighbours(a, b, k, exclude_self), a.points, b.points
    dimension = points.shape[2]
    if dimension < 3:  # Zeros change no distance, and open the way to the index on a GPU too.
        query, points = (torch.nn.functional.pad(x, (0, 3 - dimension)) for x in (query, points))
    distances, indices = _kernel(
        query, points, a.lengths, b.lengths, a.tree, b.tree, k, exclude_self, radius, by_index
    )
    return Neighbours(a.restore(distances), a.restore(indices))


@fake("knn")
def _fake(query: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    shape = (*query.shape[:2], arguments[5])
    return query.new_empty(shape), query.new_empty(shape, dtype=torch.int64)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], inputs[1], output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, upstream: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    query, points, indices = ctx.saved_tensors
    clouds, needed = (query, points), ctx.needs_input_grad
    return *pair_gradients(needed, clouds, (indices, None), (upstream, None)), *[None] * 8


_kernel = Kernel("knn", reference.knn, _save, _backward)
