"""FMN in l2 (Pintor et al., NeurIPS 2021), on our driver: the rival of a least-l2 search.

Its defaults did best of six on training clouds.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from p2s_fast.attacks import Attack, Look, Move, Slots, State


@dataclass(frozen=True, kw_only=True)
class FMN(Attack):
    """Steps along the margin's gradient, within a ball that shrinks after each success."""

    steps: int = 200
    step_size: float = 1.0  # which falls along a cosine, to a three-hundredth of this
    shrinkage: float = 0.2  # and this to 0.001

    def start(self, slots: Slots) -> State:
        return {"radius": slots.least}

    def loss(self, slots: Slots, logits: Tensor, margin: Tensor) -> Tensor:
        return margin

    def step(self, slots: Slots, look: Look) -> Move:
        left = (1 + (math.pi * (slots.taken / self.steps).clamp(max=1)).cos()) / 2
        step_size = self.step_size * (left + (1 - left) / 300)
        shrinkage = 0.001 + (self.shrinkage - 0.001) * left
        size, steepness = (
            x.norm(dim=(1, 2)).clamp(min=1e-12) for x in (slots.delta, look.gradient)
        )
        radius = slots.state["radius"]
        grown = torch.where(slots.found, radius * (1 + shrinkage), size + look.margin / steepness)
        shrunk = (radius * (1 - shrinkage)).minimum(size).minimum(slots.least)
        radius = torch.where(look.fooled, shrunk, grown)
        delta = slots.delta - look.gradient * (step_size / steepness)[:, None, None]
        delta = delta * (radius / delta.norm(dim=(1, 2))).clamp(max=1)[:, None, None]
        return Move(slots.clean + delta, {"radius": radius})
