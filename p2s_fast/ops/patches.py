"""The field of one shaped Gaussian on each point."""

from typing import Any

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.ops.arguments import Cloud, as_pair
from p2s_fast.ops.backend import fake, kernels, using_reference
from p2s_fast.reference.patches import NEAR_PATCHES, PATCH_SIZE, blend_patches


def patch_shift(
    query: Cloud,
    points: Cloud,
    patches: Tensor,
    *,
    query_lengths: Tensor | None = None,
    points_lengths: Tensor | None = None,
) -> Tensor:
    """[B, N, 3]: the offset to the surface that the six nearest points' patches vote for.

    A row of `patches` [B, M, 15] is a symmetric A's upper triangle, the vectors h and c, and a, b
    and e. With x = q - p and t = |x|² - x·Ax, a point votes for h t / (1 + |h|² |t|) - Ax, with a
    weight of softmax(-(a |x|² + b x·Ax + c·x + e)). `fields.Learned` makes them.
    """
    a, b = as_pair(("query", "points"), query, points, query_lengths, points_lengths)
    patches = b.companion("patches", patches, (b.points.shape[1], PATCH_SIZE))
    options = a.lengths, b.lengths, a.tree, b.tree
    if using_reference():
        return a.restore(reference.patch_shift(a.points, b.points, *options, patches))
    if torch.is_grad_enabled() and any(x.requires_grad for x in (a.points, b.points, patches)):
        fixed = a.points.detach(), b.points.detach()
        nearest = kernels.knn(*fixed, *options, NEAR_PATCHES, False, None, False)[1]
        return a.restore(blend_patches(a.points, b.points, patches, a.lengths, nearest))
    return a.restore(kernels.patch_shift(a.points, b.points, *options, patches))


@fake("patch_shift")
def _fake(query: Tensor, *_: Any) -> Tensor:
    return query.new_empty(query.shape)
