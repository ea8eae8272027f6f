"""The P2S attack (Tang et al., ICASSP 2025), as docs/attacks.md reads it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from p2s_fast import ops
from p2s_fast.attacks.base import Attack
from p2s_fast.attacks.slots import Slots, State
from p2s_fast.errors import check_count, check_positive
from p2s_fast.fields import Field, FittedField, MeanShift

_PENALTY_GROWTH, _PENALTY_DECAY = 1.05, 0.95


@dataclass(frozen=True, kw_only=True)
class P2S(Attack):
    """IFGM's direction, turned towards the surface (Eq. 6), with sizes fitted per point."""

    steps: int = 150
    start_noise: float = 1e-3
    field: Field | None = MeanShift()  # noqa: RUF009 (it is frozen)
    rate: float = 0.15
    penalty: float = 1.0  # Eq. 2's λ at the start
    patience: int = 4  # a cloud with no success yet goes on, to this many times `steps`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("rate", self.rate)
        check_positive("penalty", self.penalty)
        check_count("patience", self.patience)

    def start(self, clean: Tensor) -> State:
        return {
            "moments": clean.new_zeros((*clean.shape[:2], 2)),
            "penalty": clean.new_full(clean.shape[:1], self.penalty),
        }

    def step(
        self, slots: Slots, gradient: Tensor, fooled: Tensor, field: FittedField | None
    ) -> tuple[Tensor, State]:
        penalty = slots.state["penalty"]
        fit = ops.Fit(slots.state["moments"], penalty, slots.taken)
        points, moments = self.move(slots.points, slots.clean, gradient, self.rate, field, fit)
        assert moments is not None
        penalty = torch.where(fooled, penalty * _PENALTY_GROWTH, penalty * _PENALTY_DECAY)
        return points, {"moments": moments, "penalty": penalty}

    def finished(self, slots: Slots) -> Tensor:
        return slots.taken >= torch.where(slots.found, self.steps, self.steps * self.patience)
