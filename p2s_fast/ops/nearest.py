"""The nearest neighbour, and the Chamfer and Hausdorff distances made from it."""

from typing import Any

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.ops.arguments import Batch, as_pair
from p2s_fast.ops.backend import fake, kernels, using_reference
from p2s_fast.ops.knn import Neighbours
from p2s_fast.ops.pairs import distance_gradients, inverse_or_zero


def nearest(
    query: Tensor,
    points: Tensor,
    *,
    query_lengths: Tensor | None = None,
    points_lengths: Tensor | None = None,
) -> Neighbours:
    """The squared distance to, and index of, each query's nearest point: both [B, N]."""
    pair = as_pair(("query", "points"), query, points, query_lengths, points_lengths)
    _, distances, indices, *_ = _search(*pair, largest=False, squared=True, directed=True)
    return Neighbours(pair[0].restore(distances), pair[0].restore(indices))


def chamfer(
    a: Tensor,
    b: Tensor,
    *,
    squared: bool = True,
    directed: bool = False,
    a_lengths: Tensor | None = None,
    b_lengths: Tensor | None = None,
) -> Tensor:
    """[B]: mean_i min_j |a_i - b_j|² + mean_j min_i |a_i - b_j|², as PyTorch3D has it.

    `directed` keeps the first term alone; `squared=False` takes roots before the means.
    """
    pair = as_pair(("a", "b"), a, b, a_lengths, b_lengths)
    return pair[0].restore(_search(*pair, largest=False, squared=squared, directed=directed)[0])


def hausdorff(
    a: Tensor,
    b: Tensor,
    *,
    squared: bool = False,
    directed: bool = False,
    a_lengths: Tensor | None = None,
    b_lengths: Tensor | None = None,
) -> Tensor:
    """[B]: the larger of max_i min_j |a_i - b_j| and max_j min_i |a_i - b_j|, as SciPy has it.

    `directed` keeps the first alone.
    """
    pair = as_pair(("a", "b"), a, b, a_lengths, b_lengths)
    return pair[0].restore(_search(*pair, largest=True, squared=squared, directed=directed)[0])


def _search(
    a: Batch, b: Batch, *, largest: bool, squared: bool, directed: bool
) -> tuple[Tensor, ...]:
    run = reference.nearest if using_reference() else kernels.nearest
    return run(a.points, b.points, a.lengths, b.lengths, largest, squared, directed)


@fake("nearest")
def _fake(a: Tensor, b: Tensor, *options: Any) -> tuple[Tensor, ...]:
    directed = options[-1]
    forward, backward = a.shape[:2], (b.shape[0], 0 if directed else b.shape[1])
    return (
        a.new_empty(a.shape[:1]),
        *(a.new_empty(forward), a.new_empty(forward, dtype=torch.int64)),
        *(a.new_empty(backward), a.new_empty(backward, dtype=torch.int64)),
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.largest, ctx.squared, ctx.directed = inputs[4:]
    ctx.save_for_backward(*inputs[:2], *output[1:])


def _shares(ctx: Any, sides: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
    """The slope of the cloud's distance in each point's squared one, a tensor per direction."""
    counted = [indices >= 0 for _, indices in sides]
    if ctx.largest:
        real = [torch.where(mask, side[0], -1) for side, mask in zip(sides, counted, strict=True)]
        # The added column stands in for clouds with no points.
        top = torch.nn.functional.pad(torch.cat(real, 1), (0, 1)).amax(1, keepdim=True)
        counted = [distances == top for distances in real]
        counts = [torch.cat(counted, 1).sum(1, keepdim=True)] * len(sides)
    else:
        counts = [mask.sum(1, keepdim=True) for mask in counted]
    shares = []
    for (distances, _), mask, count in zip(sides, counted, counts, strict=True):
        share = mask.to(distances.dtype) / count.clamp(min=1)
        shares.append(share if ctx.squared else share * inverse_or_zero(2 * distances.sqrt()))
    return shares


def _backward(ctx: Any, upstream: Tensor, *per_point: Tensor) -> tuple[Tensor | None, ...]:
    a, b, a_distances, a_indices, b_distances, b_indices = ctx.saved_tensors
    sides = [(a_distances, a_indices), (b_distances, b_indices)]
    shares = _shares(ctx, sides[:1] if ctx.directed else sides)
    weights = torch.addcmul(per_point[0], shares[0], upstream[:, None])
    a_gradient, b_gradient = distance_gradients(a, b, a_indices[..., None], weights[..., None])
    if not ctx.directed:
        weights = torch.addcmul(per_point[2], shares[1], upstream[:, None])
        b_more, a_more = distance_gradients(b, a, b_indices[..., None], weights[..., None])
        a_gradient, b_gradient = a_gradient + a_more, b_gradient + b_more
    return a_gradient, b_gradient, None, None, None, None, None


torch.library.register_autograd("p2s::nearest", _backward, setup_context=_save)
