"""PointNet without T-Nets (Qi et al., CVPR 2017), in its plain form."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from p2s_fast.errors import InputError


class Layer(nn.Module):
    """A linear map, batch norm and ReLU."""

    def __init__(self, linear: nn.Conv1d | nn.Linear) -> None:
        super().__init__()
        self.linear = linear
        self.norm = nn.BatchNorm1d(len(linear.weight))

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.relu(self.norm(self.linear(features)))


class PointNet(nn.Module):
    """Layers shared by all points, the maximum over points, and a head."""

    def __init__(
        self,
        classes: int,
        point_widths: Sequence[int] = (64, 64, 64, 128, 1024),
        head_widths: Sequence[int] = (512, 256),
    ) -> None:
        super().__init__()
        head = (point_widths[-1], *head_widths)
        self.pointwise = nn.Sequential(
            *(Layer(nn.Conv1d(a, b, 1)) for a, b in pairwise((3, *point_widths)))
        )
        self.head = nn.Sequential(*(Layer(nn.Linear(a, b)) for a, b in pairwise(head)))
        self.output = nn.Linear(head[-1], classes)

    def forward(self, points: Tensor) -> Tensor:
        if points.ndim != 3 or points.shape[2] != 3 or points.shape[1] == 0:
            raise InputError(f"points must have shape [B, N, 3], got {list(points.shape)}")
        pooled = self.pointwise(points.mT).max(2).values
        logits: Tensor = self.output(self.head(pooled))
        return logits
