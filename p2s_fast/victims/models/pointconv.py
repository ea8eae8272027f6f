"""PointConv (Wu et al., CVPR 2019)."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from p2s_fast import ops
from p2s_fast.victims.models.hierarchy import Hierarchy, Level, everyone, sample_centres
from p2s_fast.victims.models.layers import GroupLayer, Layer, layers

_WEIGHTS = 16


class WeightedSums(nn.Module):
    """[..., k, C] and [..., k, W] to [..., C, W]."""

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        return features.mT @ weights


class Convolution(nn.Module):
    """Sums each group's features under 16 learned functions of position: [B, S, 16 C]."""

    def __init__(self, inputs: int, widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.first, self.rest = GroupLayer(inputs, widths[0]), layers(widths)
        self.first_weight, self.rest_weights = GroupLayer(3, 8), layers((8, 8, _WEIGHTS))
        self.sums = WeightedSums()

    def forward(self, rows: Tensor, centres: Tensor, members: Tensor, scales: Tensor) -> Tensor:
        features: Tensor = self.rest(self.first(rows, centres, members))
        weights: Tensor = self.rest_weights(self.first_weight(rows[..., :3], centres, members))
        sums: Tensor = self.sums(features, weights * scales)
        return sums.flatten(2)


class DensityStage(nn.Module):
    """A convolution over each centre's nearest points, which count by their density."""

    def __init__(self, inputs: int, level: Level, relative_density: bool) -> None:
        super().__init__()
        self.level, self.relative_density = level, relative_density
        self.convolution = Convolution(inputs, level.widths)
        self.density = layers((1, 16 if relative_density else 8, 8, 1))
        self.mix = Layer(_WEIGHTS * level.widths[-1], level.widths[-1])
        # With batch norm's own start, the ReLU would silence half of the points.
        last: Any = self.density[-1]
        nn.init.constant_(last.norm.weight, 0.1)
        nn.init.ones_(last.norm.bias)

    def forward(self, rows: Tensor, thinning: int) -> tuple[Tensor, Tensor]:
        level, positions = self.level, rows[..., :3].contiguous()
        if level.centres == 1:
            centres, members = positions.mean(1, keepdim=True), everyone(rows)
        else:
            centres = sample_centres(positions, level.centres // thinning)
            members = ops.knn(centres.detach(), positions.detach(), level.members // thinning)[1]
        bandwidth = level.radius / 2
        density = ops.density(positions, positions, bandwidth)[..., None] / (2.5 * bandwidth)
        if self.relative_density:
            sparsity = ops.gather(1 / density, members)
            scales = self.density(sparsity / sparsity.max(2, keepdim=True).values)
        else:
            scales = ops.gather(self.density(density), members)
        return centres, self.mix(self.convolution(rows, centres, members, scales * thinning))


class PointConv(Hierarchy):
    """It weighs points as IF-Defense's copy does, or as its authors' later code does."""

    def __init__(
        self, classes: int, *, normals: bool = False, relative_density: bool = False
    ) -> None:
        stage = partial(DensityStage, relative_density=relative_density)
        super().__init__(classes, stage, normals=normals, relative_density=relative_density)
