"""How visible a perturbation is: the cost that P2SMin lowers, as a sum of squared lengths."""

from typing import NamedTuple

import torch
from torch import Tensor

from p2s_fast import ops
from p2s_fast.attacks.slots import Slots, State
from p2s_fast.metrics.paper import NEIGHBOURS

_OUTLIER_POWER = 4


class Weights(NamedTuple):
    l2: float = 1  # of the perturbation's squared norm
    spread: float = 0  # of its squared mean length, which favours moving few points
    chamfer: float = 0  # of the squared distances to the nearest clean points
    outlier: float = 0  # of the largest of those
    surface: float = 0  # of the squared lengths of the field
    roughness: float = 0  # of the squared heights by which points would raise GR


class Cost(NamedTuple):
    value: Tensor  # [B]
    slope: Tensor  # [B, N, 3]: half its gradient
    stiffness: Tensor  # [B, N, 1]: about half its second derivative at each point


def prepared(clean: Tensor, weights: Weights) -> State:
    """What `cost_of` needs to know of the clean clouds."""
    index = ops.spatial_index(clean)
    if not weights.roughness or clean.shape[1] <= NEIGHBOURS:
        return {"tree": index.tree}
    normals, _, roughness = ops.surface(index, NEIGHBOURS)
    headroom = roughness.amax(1, True) - roughness
    return {"tree": index.tree, "normals": normals, "headroom": headroom[..., None]}


def dot(a: Tensor, b: Tensor) -> Tensor:
    """[B, N, 1]. On a CPU, torch sums over so short an axis several times slower than this."""
    x, y, z = (a * b).split(1, 2)
    return x + y + z


def total(values: Tensor) -> Tensor:
    return values.sum((1, 2), keepdim=True)


def cost_of(slots: Slots, delta: Tensor, weights: Weights) -> Cost:
    state, tiny = slots.state, torch.finfo(delta.dtype).tiny
    squares = dot(delta, delta)
    value, stiffness = weights.l2 * total(squares), torch.full_like(squares, weights.l2)
    if weights.spread:
        mean = squares.mean(1, True) + tiny
        lengths = (squares + 0.01 * mean).sqrt()
        value = value + weights.spread * total(lengths) * lengths.mean(1, True)
        stiffness = stiffness + weights.spread * mean.sqrt() / lengths
    slope = stiffness * delta
    if weights.chamfer or weights.outlier:
        gaps, nearest = ops.nearest(
            slots.points, ops.SpatialIndex(slots.clean, None, state["tree"])
        )
        gaps, largest = gaps[..., None], gaps.amax(1)[:, None, None] + tiny
        # The slope is that of a soft maximum, so that near outliers come in together.
        shares = (gaps / largest) ** (_OUTLIER_POWER - 1)
        shares = shares / (total(shares * gaps) / largest).clamp(min=1) ** (1 - 1 / _OUTLIER_POWER)
        pull = weights.chamfer + weights.outlier * shares
        value = value + weights.chamfer * total(gaps) + weights.outlier * largest
        slope = slope.addcmul(pull, slots.points - ops.gather(slots.clean, nearest))
        stiffness = stiffness + pull
    if weights.surface and slots.field is not None:
        offsets = slots.field(slots.points)
        value = value + weights.surface * total(offsets * offsets)
        slope, stiffness = (
            slope.add(offsets, alpha=-weights.surface),
            stiffness + weights.surface / 2,
        )
    if "headroom" in state:
        heights = dot(delta, state["normals"])
        excess = heights - heights.clamp(-state["headroom"], state["headroom"])
        value = value + weights.roughness * total(excess * excess)
        slope = slope.addcmul(excess, state["normals"], value=weights.roughness)
        stiffness = stiffness + weights.roughness * (excess != 0)
    return Cost(value.flatten(), slope, stiffness)
