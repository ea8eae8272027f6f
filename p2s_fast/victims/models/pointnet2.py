"""PointNet++ with single-scale grouping (Qi et al., NeurIPS 2017)."""

import torch
from torch import Tensor, nn

from p2s_fast import ops
from p2s_fast.victims.models.hierarchy import Hierarchy, Level, everyone, sample_centres
from p2s_fast.victims.models.layers import GroupLayer, MaxLayer, layers


class SetAbstraction(nn.Module):
    """A small PointNet on the lowest-numbered points in a ball about each centre."""

    def __init__(self, inputs: int, level: Level) -> None:
        super().__init__()
        self.level = level
        self.first = GroupLayer(inputs, level.widths[0])
        self.rest = layers(level.widths[:2]).append(MaxLayer(*level.widths[1:]))

    def forward(self, rows: Tensor, thinning: int) -> tuple[Tensor, Tensor]:
        level, positions = self.level, rows[..., :3]
        if level.centres == 1:
            centres, members = torch.zeros_like(positions[:, :1]), everyone(rows)
        else:
            centres = sample_centres(positions, level.centres // thinning)
            ball = centres.detach(), positions.detach(), level.radius, level.members // thinning
            members = ops.ball_query(*ball, by_index=True).indices
            members = torch.where(members < 0, members[..., :1], members)
        return centres, self.rest(self.first(rows, centres, members))


class PointNet2(Hierarchy):
    def __init__(self, classes: int, *, normals: bool = False) -> None:
        super().__init__(classes, SetAbstraction, normals=normals)
