"""What an attack tells the driver: how a slot starts, steps and ends."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from p2s_fast import ops
from p2s_fast.attacks.slots import Slots, State
from p2s_fast.errors import InputError, check_count, check_number
from p2s_fast.fields import Field, FittedField, FittedMeanShift
from p2s_fast.ops.step import check_budget


def fused_width(field: FittedField | None, clean: Tensor) -> float | None:
    """The width with which `ops.p2s_step` computes this field itself, where it can."""
    return field.sigma if isinstance(field, FittedMeanShift) and field.clean is clean else None


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """`step` and `finished` must not wait for the host: no `.item()`, no boolean indexing."""

    steps: int
    start_noise: float  # the standard deviation of the random start
    field: Field | None = None
    theta: float = 0.5  # the weight of the field in Eq. 6
    budget: float | None = None  # a bound on the perturbation, in `norm`
    norm: ops.Norm = "l2"

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_number("start_noise", self.start_noise, least=0)
        check_number("theta", self.theta)
        check_budget(self.budget, self.norm)
        if self.field is not None and (
            isinstance(self.field, type) or not hasattr(self.field, "fit")
        ):
            raise InputError(f"field must be an object such as MeanShift(), got {self.field!r}")

    def start(self, clean: Tensor) -> State:
        """The attack's own state for these clouds: tensors with a row for each."""
        return {}

    @abstractmethod
    def step(
        self, slots: Slots, gradient: Tensor, fooled: Tensor, field: FittedField | None
    ) -> tuple[Tensor, State]:
        """The next points and state, given the hinge's gradient at `slots.points`."""

    @abstractmethod
    def finished(self, slots: Slots) -> Tensor:
        """Which slots end here, their present points having been judged."""

    def budget_for(self, size: int) -> float | None:
        """The bound for clouds of `size` points."""
        return self.budget

    def move(
        self,
        points: Tensor,
        clean: Tensor,
        gradient: Tensor,
        rate: float,
        field: FittedField | None = None,
        fit: ops.Fit | None = None,
    ) -> ops.Step:
        """`ops.p2s_step` under this attack's theta and budget; a mean shift is fused into it."""
        sigma = fused_width(field, clean)
        return ops.p2s_step(
            points,
            clean,
            gradient,
            rate=rate,
            sigma=sigma,
            field=None if sigma or field is None else field(points),
            theta=self.theta,
            fit=fit,
            budget=self.budget_for(points.shape[1]),
            norm=self.norm,
        )
