"""What a caller asks of an attack, checked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from p2s_fast.errors import InputError, check_count
from p2s_fast.ops.arguments import check_finite, real

# On a CPU, activations should stay in cache; a GPU needs work for all its cores.
_POINTS_PER_BATCH = {"cpu": 16 * 1024, "cuda": 256 * 1024}


@dataclass(frozen=True)
class Task:
    points: Tensor
    labels: Tensor
    targets: Tensor | None
    seed: int
    first_index: int
    batch_size: int

    @staticmethod
    def checked(
        points: Tensor,
        labels: Tensor,
        targets: Tensor | None,
        seed: int | None,
        first_index: int,
        batch_size: int | None,
    ) -> Task:
        points = real("points", points).detach()
        if points.ndim != 3 or points.shape[2] != 3 or points.numel() == 0:
            raise InputError(
                f"points must have shape [B, N, 3] with B, N > 0, got {list(points.shape)}"
            )
        if points.device.type not in _POINTS_PER_BATCH:
            raise InputError(f"points must be on the CPU or a CUDA device, got {points.device}")
        check_finite(points)
        if batch_size is None:
            batch_size = max(1, _POINTS_PER_BATCH[points.device.type] // points.shape[1])
        return Task(
            points,
            _classes("labels", labels, points),
            None if targets is None else _classes("targets", targets, points),
            int(torch.randint(2**62, ())) if seed is None else check_count("seed", seed, least=0),
            check_count("first_index", first_index, least=0),
            check_count("batch_size", batch_size),
        )

    @property
    def classes(self) -> Tensor:
        """The class that each cloud is to reach, or to leave."""
        return self.labels if self.targets is None else self.targets

    def check_range(self, class_count: int) -> None:
        for name, values in (("labels", self.labels), ("targets", self.classes)):
            if outside := ((values < 0) | (values >= class_count)).nonzero().flatten().tolist():
                raise InputError(
                    f"{name} must be from 0 to {class_count - 1}, the victim's classes, got "
                    f"{int(values[outside[0]])} for cloud {outside[0]}"
                )

    def noise(self, clouds: list[int]) -> Tensor:
        """Standard normal numbers for these clouds: the same on any device and in any batch."""
        generators = (np.random.default_rng([self.seed, self.first_index + c]) for c in clouds)
        drawn = [rng.standard_normal(self.points.shape[1:], np.float32) for rng in generators]
        return torch.from_numpy(np.stack(drawn)).to(self.points)


def _classes(name: str, values: Tensor, points: Tensor) -> Tensor:
    if not isinstance(values, Tensor):
        raise InputError(f"{name} must be a torch.Tensor, got {type(values).__name__}")
    if values.is_floating_point() or values.is_complex() or values.dtype == torch.bool:
        raise InputError(f"{name} must be integers, got {values.dtype}")
    if values.shape != points.shape[:1]:
        raise InputError(f"{name} must have shape [{len(points)}], got {list(values.shape)}")
    return values.to(points.device, torch.int64)
