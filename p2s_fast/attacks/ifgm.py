"""The iterative fast gradient method."""

import math
from dataclasses import dataclass

from torch import Tensor

from p2s_fast.attacks.base import Attack
from p2s_fast.attacks.slots import Slots, State
from p2s_fast.errors import check_positive
from p2s_fast.fields import FittedField

_BUDGET_PER_COORDINATE = 0.08


@dataclass(frozen=True, kw_only=True)
class IFGM(Attack):
    """Steps of one length against the gradient, normalised over the cloud, until the first success.

    The defaults are IF-Defense's: a budget of 0.08 √(3N) in l2, crossed in `steps` steps.
    """

    steps: int = 50
    start_noise: float = 1e-7
    step_size: float | None = None  # in l2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step_size is not None:
            check_positive("step_size", self.step_size)

    def budget_for(self, size: int) -> float:
        if self.budget is not None:
            return self.budget
        return _BUDGET_PER_COORDINATE * (math.sqrt(3 * size) if self.norm == "l2" else 1)

    def step(
        self, slots: Slots, gradient: Tensor, fooled: Tensor, field: FittedField | None
    ) -> tuple[Tensor, State]:
        size = slots.clean.shape[1]
        radius = self.budget_for(size) * (1 if self.norm == "l2" else math.sqrt(3 * size))
        rate = self.step_size or radius / self.steps
        return self.move(slots.points, slots.clean, gradient, rate, field).points, {}

    def finished(self, slots: Slots) -> Tensor:
        return slots.found | (slots.taken >= self.steps)
