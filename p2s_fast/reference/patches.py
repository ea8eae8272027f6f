"""The field of one shaped Gaussian on each point."""

import torch
from torch import Tensor

from p2s_fast.reference.clouds import gather, real_rows, without_padding
from p2s_fast.reference.neighbours import knn

NEAR_PATCHES = 6
PATCH_SIZE = 15


def blend_patches(
    query: Tensor, points: Tensor, patches: Tensor, lengths: Tensor | None, indices: Tensor
) -> Tensor:
    """The field, given each query's nearest points [B, N, k]."""
    asking = real_rows(query, lengths)
    near = gather(torch.cat([points, patches], 2), indices).permute(3, 2, 0, 1).contiguous()
    origin, (xx, xy, xz, yy, yz, zz), bend, slope, (narrow, thin, prior) = near.split(
        [3, 6, 3, 3, 3]
    )
    x = without_padding(query, asking).permute(2, 0, 1)[:, None].contiguous() - origin
    rows = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
    pull = torch.stack([a * x[0] + b * x[1] + c * x[2] for a, b, c in rows])
    square, across = (x * x).sum(0), (pull * x).sum(0)
    energy = narrow * square + thin * across + (slope * x).sum(0) + prior
    present = (indices >= 0).permute(2, 0, 1)
    weights = torch.where(present | ~asking, -energy, -torch.inf).softmax(0)
    along = square - across
    votes = bend * (along / (1 + (bend * bend).sum(0) * along.abs())) - pull
    return without_padding((weights * votes).sum(1).permute(1, 2, 0), asking)


def patch_shift(
    query: Tensor,
    points: Tensor,
    query_lengths: Tensor | None,
    points_lengths: Tensor | None,
    query_index: Tensor | None,
    points_index: Tensor | None,
    patches: Tensor,
) -> Tensor:
    nearest = knn(query, points, query_lengths, points_lengths, None, None, NEAR_PATCHES)[1]
    return blend_patches(query, points, patches, query_lengths, nearest)
