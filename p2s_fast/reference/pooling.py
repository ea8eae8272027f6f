"""A linear layer, then the maximum over points."""

from torch import Tensor


def linear_max(features: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    values, winners = (features @ weight.T).max(1)
    return values, winners
