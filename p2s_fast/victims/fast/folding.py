"""Batch norm, folded into the linear map before it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Affine:
    weight: Tensor  # [C, K]
    bias: Tensor
    slope: float  # of the activation that follows


def _fold(block: Any, mean: Tensor, variance: Tensor) -> Affine:
    scale = block.norm.weight * (variance + block.norm.eps).rsqrt()
    bias = (block.linear.bias - mean) * scale + block.norm.bias
    return Affine(block.linear.weight * scale[:, None], bias, block.slope)


@torch.no_grad()
def frozen(block: Any) -> Affine:
    """The block as it is now in eval mode."""
    return _fold(block, block.norm.running_mean, block.norm.running_var)


def on_batch(block: Any, rows: Tensor) -> Affine:
    """The block in training mode, with the statistics of these inputs [R, K].

    Those of its outputs follow from the inputs' mean and covariance, so no output is computed.
    """
    weight, norm, centre = block.linear.weight, block.norm, rows.mean(0)
    centred = rows - centre
    variance = (weight @ (centred.T @ centred / len(rows)) * weight).sum(1).clamp(min=0)
    mean = block.linear(centre)
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (len(rows) / (len(rows) - 1)), norm.momentum)
        norm.num_batches_tracked += 1
    return _fold(block, mean, variance)
