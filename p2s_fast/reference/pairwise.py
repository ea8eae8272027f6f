"""Distances between listed pairs of clouds, one pair at a time."""

import torch
from torch import Tensor

from p2s_fast.reference.emd import emd
from p2s_fast.reference.neighbours import nearest


def pair_distances(
    a: Tensor,
    b: Tensor,
    a_lengths: Tensor | None,
    b_lengths: Tensor | None,
    pairs: Tensor,
    distance: str,
    squared: bool,
) -> Tensor:
    def member(clouds: Tensor, lengths: Tensor | None, index: int) -> Tensor:
        return clouds[index : index + 1, : None if lengths is None else int(lengths[index])]

    values = a.new_full(pairs.shape[:1], torch.nan)
    for row, (i, j) in enumerate(pairs.tolist()):
        if 0 <= i < len(a) and 0 <= j < len(b):
            pair = member(a, a_lengths, i), member(b, b_lengths, j), None, None, None, None
            largest = distance == "hausdorff"
            found = emd(*pair) if distance == "emd" else nearest(*pair, largest, squared, False)
            values[row] = found[0][0]
    return values
