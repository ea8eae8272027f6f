"""The same function as a built-in victim in eval mode, arranged to be attacked quickly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from p2s_fast import ops
from p2s_fast.victims.calling import Victim
from p2s_fast.victims.pointnet import Layer, PointNet

_POINTNET_PARTS = (PointNet, Layer, nn.Sequential, nn.Conv1d, nn.Linear, nn.BatchNorm1d)


class _Folded(NamedTuple):
    """A linear map with its batch norm folded in."""

    weight: Tensor
    bias: Tensor
    transposed: Tensor


def _fold(layer: Any) -> _Folded:
    norm = layer.norm
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight = layer.linear.weight.flatten(1) * scale[:, None]
    bias = (layer.linear.bias - norm.running_mean) * scale + norm.bias
    return _Folded(weight, bias, weight.T.contiguous())


def _dense(features: Tensor, weight: Tensor, bias: Tensor | None, *, relu: bool) -> Tensor:
    # oneDNN fuses the ReLU, and is over twice as fast as torch.mm on some processors.
    if features.is_cpu and features.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        activation = "relu" if relu else "none"
        fused: Tensor = torch.ops.mkldnn._linear_pointwise(
            features, weight, bias, activation, [], ""
        )
        return fused
    result = linear(features, weight, bias)
    return result.relu_() if relu else result


class _ReluLayers(torch.autograd.Function):
    """Folded layers in a row, differentiable in their input alone."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, layers: list[_Folded]) -> Tensor:
        outputs = []
        for layer in layers:
            features = _dense(features, layer.weight, layer.bias, relu=True)
            outputs.append(features)
        ctx.layers = layers
        ctx.save_for_backward(*outputs)
        return features

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        for layer, output in zip(reversed(ctx.layers), reversed(ctx.saved_tensors), strict=True):
            active = torch.ops.aten.threshold_backward(upstream, output, 0)
            upstream = _dense(active, layer.transposed, None, relu=False)
        return upstream, None


_relu_layers: Callable[[Tensor, list[_Folded]], Tensor] = _ReluLayers.apply


class FastPointNet:
    """A snapshot of a PointNet's weights, with its widest layer fused into the maximum.

    Bias and ReLU commute with the maximum, so they come after it.
    """

    @torch.no_grad()
    def __init__(self, model: PointNet) -> None:
        *self.pointwise, self.widest = map(_fold, model.pointwise)
        self.head = [_fold(layer) for layer in model.head]
        self.output = model.output.weight.clone(), model.output.bias.clone()

    def __call__(self, points: Tensor) -> Tensor:
        features = _relu_layers(points, self.pointwise)
        pooled = (ops.linear_max(features, self.widest.weight)[0] + self.widest.bias).relu()
        return linear(_relu_layers(pooled, self.head), *self.output)


def _is_as_built(part: nn.Module) -> bool:
    hooks = part._forward_hooks, part._forward_pre_hooks, part._backward_hooks
    return type(part) in _POINTNET_PARTS and not any(hooks) and "forward" not in vars(part)


def fast_form(victim: Victim) -> Victim:
    """A built-in victim's fast form, from its present weights.

    Any other victim comes back as it is; so does one with hooks, or with parts of other types.
    """
    if isinstance(victim, PointNet) and all(map(_is_as_built, victim.modules())):
        return FastPointNet(victim)
    return victim
