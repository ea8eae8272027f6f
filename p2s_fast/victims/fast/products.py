"""Matrix products, by the fastest of torch's routes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from p2s_fast import ops
from p2s_fast.victims.models.layers import activate

# On AMD's processors with AVX-512, oneDNN is twice as fast as torch.mm. With AVX2 it is slower.
_ONEDNN = torch.backends.mkldnn.is_available() and "avx512" in ops.build_info().supported_isas
# It copies the weights on each call, which few rows do not repay.
_LEAST_ROWS = 256


def _by_onednn(features: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    activation = "relu" if relu else "none"
    result: Tensor = torch.ops.mkldnn._linear_pointwise(features, weight, bias, activation, [], "")
    return result


class _OneDnnLinear(torch.autograd.Function):
    """Differentiable in its input alone."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor | None, relu: bool
    ) -> Tensor:
        result = _by_onednn(features, weight, bias, relu)
        ctx.save_for_backward(weight, result if relu else None)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        weight, result = ctx.saved_tensors
        if result is not None:
            upstream = torch.ops.aten.threshold_backward(upstream, result, 0)
        return _by_onednn(upstream, weight.T.contiguous(), None, False), None, None, None


_onednn_linear: Callable[..., Tensor] = _OneDnnLinear.apply


class _WeightedSums(torch.autograd.Function):
    """Autograd's own gradient for the features comes transposed, and would have to be copied."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(features, weights)
        return features.mT @ weights

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        features, weights = ctx.saved_tensors
        return weights @ upstream.mT, features @ upstream


weighted_sums: Callable[..., Tensor] = _WeightedSums.apply


def dense(features: Tensor, weight: Tensor, bias: Tensor | None = None, slope: float = 1) -> Tensor:
    """`linear`, and a leaky ReLU of that slope."""
    rows = features.flatten(0, -2)  # Autograd would copy an array that changes under a view.
    suits = rows.is_cpu and rows.dtype == torch.float32 and len(rows) >= _LEAST_ROWS
    if _ONEDNN and suits and not weight.requires_grad:
        result = activate(_onednn_linear(rows, weight, bias, slope == 0), slope or 1)
    else:
        result = activate(linear(rows, weight, bias), slope)
    return result.view(*features.shape[:-1], len(weight))
