"""The usual normalisation of a cloud."""

import torch
from torch import Tensor


def unit_ball(points: Tensor) -> tuple[Tensor, Tensor]:
    """The mean [..., 1, 3] of clouds [..., N, 3], and their largest radius about it [..., 1, 1].

    A cloud with no extent has radius 1.
    """
    centre = points.mean(-2, keepdim=True)
    radius = (points - centre).norm(dim=-1, keepdim=True).amax(-2, keepdim=True)
    return centre, torch.where(radius == 0, 1, radius)
