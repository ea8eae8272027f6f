"""The clouds that the geometry ops are timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks import inputs
from p2s_fast import data, ops

SCANS = ("stanford_bunny", "igea", "kitti_000002", "pcl_room_scan1")


@dataclass(frozen=True)
class Workload:
    source: str
    clean: Tensor
    near: Tensor  # the clean clouds, perturbed; fewer points where the sizes are unequal
    far: Tensor  # other shapes, or the same scan turned
    sigma: float  # a field this narrow reaches few points, even where they are densest
    radius: float  # a typical ball of this radius holds 16 points

    @staticmethod
    def of(
        source: str, clean: Tensor, far: Tensor, device: torch.device, stride: int = 1
    ) -> "Workload":
        radii = (
            ops.knn(clean[:, :: max(1, clean.shape[1] // 2000)], clean, 16)
            .distances[..., -1]
            .sqrt()
        )
        radius = float(radii.median())
        noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
        # At 1,024 points in the unit ball, this is noise of about 0.01 and a width of about 0.02.
        near, sigma = clean + noise * (radius / 12), float(radii.quantile(0.05)) / 4
        near, far = (cloud[:, ::stride].contiguous().to(device) for cloud in (near, far))
        return Workload(source, clean.to(device), near, far, sigma, radius)


def _shapes(batch: int, size: int, device: torch.device, stride: int = 1) -> Workload:
    source, dataset = inputs.clouds(2 * batch, size)
    clean, other = dataset.points.split(batch)
    return Workload.of(source, clean, other.roll(1, 0), device, stride)


def _scan(name: str, device: torch.device) -> Workload:
    clean = torch.from_numpy(np.load(inputs.data_folder() / "scans" / f"{name}.npy"))[None]
    centre = clean.mean(1, keepdim=True)
    x, y, z = (clean - centre).unbind(2)
    return Workload.of("a real scan", clean, torch.stack([-y, x, z], 2) + centre, device)


WORKLOADS: dict[str, Callable[[torch.device], Workload]] = {
    "1x64": partial(_shapes, 1, 64),
    "1x1024": partial(_shapes, 1, 1024),
    "32x1024": partial(_shapes, 32, 1024),
    "32x2048": partial(_shapes, 32, 2048),
    "8x16384": partial(_shapes, 8, 16384),
    "100k": partial(_shapes, 1, 100_000),
    "1M": partial(_shapes, 1, 1_000_000),
    "1k:100k": partial(_shapes, 1, 100_000, stride=100),
    **{name: partial(_scan, name) for name in SCANS},
}


def features(batch: int, size: int, dimension: int) -> Tensor:
    """A random two-layer network's view of procedural shapes, like the features of DGCNN."""
    generator = torch.Generator().manual_seed(0)
    first, second = (torch.randn(n, dimension, generator=generator) for n in (3, dimension))
    hidden = (data.procedural_shapes(batch, size).points @ first).relu() @ second
    return torch.nn.functional.leaky_relu(hidden / dimension**0.5, 0.2)
