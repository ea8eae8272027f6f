"""DGCNN (Wang et al., TOG 2019)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from p2s_fast import ops
from p2s_fast.errors import check_count
from p2s_fast.victims.models.base import Classifier
from p2s_fast.victims.models.layers import EdgeLayer, MaxAndMeanLayer

_SLOPE = 0.2
_EDGE_WIDTHS = (3, 64, 64, 128, 256)


class DGCNN(Classifier):
    """Each edge layer links a point to its nearest in feature space, itself among them."""

    def __init__(self, classes: int, *, neighbours: int = 20) -> None:
        super().__init__(classes, (2048, 512, 256), _SLOPE, neighbours=neighbours)
        self.least_points = self.neighbours = check_count("neighbours", neighbours)
        self.edges = nn.ModuleList(EdgeLayer(2 * a, b, _SLOPE) for a, b in pairwise(_EDGE_WIDTHS))
        self.pool = MaxAndMeanLayer(sum(_EDGE_WIDTHS[1:]), 1024, _SLOPE)

    def embed(self, points: Tensor, thinning: int) -> Tensor:
        # However thin the cloud, a point keeps a ring of others.
        k = min(max(self.neighbours // thinning + 1, 5), self.neighbours, points.shape[1])
        stages = [points]
        for layer in self.edges:
            fixed = stages[-1].detach()
            stages.append(layer(stages[-1], ops.knn(fixed, fixed, k).indices))
        pooled: Tensor = self.pool(torch.cat(stages[1:], 2))
        return pooled
