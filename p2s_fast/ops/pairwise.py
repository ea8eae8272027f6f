"""Distances between listed pairs of clouds from two sets, without copying any cloud."""

from typing import Any, Literal

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.errors import InputError, check_number
from p2s_fast.ops.arguments import Batch, Cloud, as_batch, as_tensor, check_alike
from p2s_fast.ops.backend import fake, kernels, using_reference
from p2s_fast.ops.emd import check_sizes

Distance = Literal["chamfer", "hausdorff", "emd"]
DISTANCES = ("chamfer", "hausdorff", "emd")


def pair_distances(
    a: Cloud,
    b: Cloud,
    pairs: Tensor,
    distance: Distance = "chamfer",
    *,
    squared: bool | None = None,
    tolerance: float = 0.0,
    ceilings: Tensor | None = None,
    a_lengths: Tensor | None = None,
    b_lengths: Tensor | None = None,
) -> Tensor:
    """[P]: the distance from a[i] to b[j], for each row (i, j) of `pairs`. It has no gradient.

    Each distance is as its own op defines it. An index out of range gives NaN. An EMD that is
    proved to be above its entry of `ceilings` [P] may be left unsolved, and is then inf.
    """
    first, second = as_sets(a, b, a_lengths, b_lengths)
    check_options(distance, squared, tolerance)
    check_alike("a", first.points, "pairs", as_tensor("pairs", pairs), torch.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(f"pairs must have shape [P, 2], got {list(pairs.shape)}")
    if ceilings is not None and distance != "emd":
        raise InputError(f"ceilings are for emd alone; {distance} is always computed")
    clouds = first.points.detach(), second.points.detach(), first.lengths, second.lengths
    largest = distance == "hausdorff"
    squared = not largest if squared is None else squared
    if distance == "emd":
        check_sizes(first, second)
    if using_reference():
        return reference.pair_distances(*clouds, pairs, distance, squared)
    arguments = *clouds, first.tree, second.tree, pairs
    result: Tensor = (
        kernels.emd_pairs(*arguments, float(tolerance), ceilings)
        if distance == "emd"
        else kernels.nearest_pairs(*arguments, largest, squared)
    )
    return result


def as_sets(
    a: Cloud, b: Cloud, a_lengths: Tensor | None, b_lengths: Tensor | None
) -> tuple[Batch, Batch]:
    """Two batches, which may differ in size."""
    first = as_batch("a", a, a_lengths, "a_lengths")
    second = as_batch("b", b, b_lengths, "b_lengths")
    check_alike("a", first.points, "b", second.points)
    return first, second


def check_options(distance: str, squared: bool | None, tolerance: float) -> None:
    if distance not in DISTANCES:
        raise InputError(f"the distance must be chamfer, hausdorff or emd, got {distance!r}")
    if check_number("tolerance", tolerance, least=0) and distance != "emd":
        raise InputError(f"a tolerance is for emd alone; {distance} is always exact")
    if squared and distance == "emd":
        raise InputError("squared is for chamfer and hausdorff; emd is always unsquared")


@fake("emd_pairs")
def _fake(a: Tensor, *arguments: Any) -> Tensor:
    return a.new_empty(arguments[5].shape[:1])


fake("nearest_pairs")(_fake)
