"""The closed-form field."""

from dataclasses import dataclass

from torch import Tensor

from p2s_fast import ops
from p2s_fast.errors import check_positive


@dataclass(frozen=True, eq=False)
class FittedMeanShift:
    clean: Tensor
    sigma: float

    def __call__(self, query: Tensor) -> Tensor:
        return ops.mean_shift(query, self.clean, self.sigma)


@dataclass(frozen=True)
class MeanShift:
    """The score (Eq. 5) of one round Gaussian per clean point, times sigma².

    The default width suits about 1,024 points in the unit ball.
    """

    sigma: float = 0.02

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)

    def fit(self, clean: Tensor) -> FittedMeanShift:
        return FittedMeanShift(clean, self.sigma)
