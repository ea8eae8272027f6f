"""From clouds of any size, position and scale to what a victim takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from p2s_fast import ops
from p2s_fast.data.clouds import Shape
from p2s_fast.data.collection import Collection
from p2s_fast.data.stacks import Stack
from p2s_fast.data.surfaces import sample_surface
from p2s_fast.errors import InputError, check_count

USUAL_SIZE = 1024
MOST_POINTS = 1 << 20
# An array of clouds up to this size was sampled for a model already.
_LARGEST_SAMPLE = 4096
_CLOUDS_LOOKED_AT = 16


class Batch(NamedTuple):
    rows: list[int]  # of the clouds that could be read
    points: Tensor  # [B, N, 3], float32
    centres: Tensor  # [B, 1, 3], float64: a file's coordinates are points * scales + centres
    scales: Tensor  # [B, 1, 1], float64
    holes: list[int]
    failures: dict[int, str]  # the cause, for each other row


@dataclass(frozen=True)
class Preparation:
    size: int
    normalise: bool

    @staticmethod
    def suiting(
        collection: Collection, size: int | None = None, normalise: bool | None = None
    ) -> Preparation:
        """Files are sampled and normalised. Arrays of clouds are, if they have not been yet."""
        stored = collection.stacked_size
        if size is None and stored:
            size = stored if stored <= _LARGEST_SAMPLE else USUAL_SIZE
            size = min(size, USUAL_SIZE) if collection.shuffled else size
        size = USUAL_SIZE if size is None else check_count("the number of points", size)
        if size > MOST_POINTS:
            raise InputError(f"the number of points must be at most {MOST_POINTS}, got {size}")
        if normalise is None:
            normalise = stored is None or not _looks_normalised(collection)
        return Preparation(size, normalise)

    def batch(self, collection: Collection, rows: range) -> Batch:
        clouds, holes, failures = {}, [], {}
        # A file may be large, so each is sampled before the next is read.
        stacked = all(isinstance(collection.entries[row].source, Stack) for row in rows)
        step = len(rows) if stacked else 1
        for first in range(rows.start, rows.stop, step):
            for row, shape in enumerate(collection.read(range(first, first + step)), first):
                if isinstance(shape, InputError):
                    failures[row] = str(shape)
                    continue
                try:
                    clouds[row] = self._sampled(shape, collection.shuffled)
                    holes.append(shape.holes)
                except InputError as error:
                    failures[row] = f"{collection.entries[row].name}: {error}"
        points = torch.empty(len(clouds), self.size, 3, dtype=torch.float64)
        for place, cloud in zip(points, clouds.values(), strict=True):
            place.copy_(cloud)
        centres, scales = ops.unit_ball(points)
        if not self.normalise:
            centres, scales = torch.zeros_like(centres), torch.ones_like(scales)
        points = ((points - centres) / scales).float()
        return Batch(list(clouds), points, centres, scales, holes, failures)

    def _sampled(self, shape: Shape, shuffled: bool) -> Tensor:
        """Depends on the cloud alone, and leaves one of the right size as it is."""
        count = len(shape.points)
        if shape.triangles is None and count >= self.size and (shuffled or count == self.size):
            return shape.points[: self.size]
        rng = np.random.default_rng(0)
        if shape.triangles is not None:
            return torch.from_numpy(sample_surface(shape.triangles.numpy(), self.size, rng))
        if count > self.size:
            return shape.points[np.sort(rng.choice(count, self.size, replace=False))]
        return shape.points[np.r_[:count, np.resize(rng.permutation(count), self.size - count)]]


def _looks_normalised(collection: Collection) -> bool:
    shapes = collection.read(range(_CLOUDS_LOOKED_AT))
    frames = [ops.unit_ball(shape.points) for shape in shapes if isinstance(shape, Shape)]
    # Wide enough for clouds that were sampled again, jittered or attacked after normalising.
    fitting = [bool(centre.norm() < 0.2 and 0.8 < radius < 1.3) for centre, radius in frames]
    return 2 * sum(fitting) >= len(fitting)
