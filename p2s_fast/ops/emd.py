"""The exact earth mover's distance."""

from typing import Any

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.errors import InputError
from p2s_fast.ops.arguments import as_pair
from p2s_fast.ops.backend import extension, fake, kernels, using_reference
from p2s_fast.reference.clouds import inverse_or_zero
from p2s_fast.reference.pairs import offset_gradients, pair_offsets

MAX_EMD_POINTS = extension.MAX_EMD_POINTS


def emd(
    a: Tensor, b: Tensor, *, a_lengths: Tensor | None = None, b_lengths: Tensor | None = None
) -> Tensor:
    """[B]: the least mean_i |a_i - b_π(i)| over permutations π. Unsquared, and exact."""
    return emd_matching(a, b, a_lengths=a_lengths, b_lengths=b_lengths)[0]


def emd_matching(
    a: Tensor, b: Tensor, *, a_lengths: Tensor | None = None, b_lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`emd`, and the permutation π [B, N] that attains it; -1 for padding."""
    first, second = as_pair(("a", "b"), a, b, a_lengths, b_lengths)
    size, other_size = a.shape[-2], b.shape[-2]
    if size != other_size and a_lengths is None and b_lengths is None:
        raise InputError(
            f"emd matches points one to one, so a and b must have equally many, got {size} and "
            f"{other_size}; sample both to one size, or use chamfer"
        )
    if size > MAX_EMD_POINTS:
        raise InputError(f"emd takes at most {MAX_EMD_POINTS} points per cloud, got {size}")
    run = reference.emd if using_reference() else kernels.emd
    values, matching = run(first.points, second.points, first.lengths, second.lengths)
    return first.restore(values), first.restore(matching)


@fake("emd")
def _fake(a: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return a.new_empty(a.shape[:1]), a.new_empty(a.shape[:2], dtype=torch.int64)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], inputs[1], output[1])


def _backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    a, b, matching = ctx.saved_tensors
    offsets = pair_offsets(a, b, matching[..., None])
    per_point = upstream / (matching >= 0).sum(1).clamp(min=1)
    scale = inverse_or_zero(offsets.norm(dim=3, keepdim=True)) * per_point[:, None, None, None]
    return *offset_gradients(b, matching[..., None], offsets * scale), None, None


torch.library.register_autograd("p2s::emd", _backward, setup_context=_save)
