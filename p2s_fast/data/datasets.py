"""Labelled clouds in memory."""

from __future__ import annotations

import os
from dataclasses import dataclass

import torch
from torch import Tensor

from p2s_fast.data.layouts import open_dataset
from p2s_fast.data.preparation import Preparation
from p2s_fast.errors import InputError

_CLOUDS_AT_ONCE = 512


@dataclass(frozen=True)
class Dataset:
    points: Tensor  # [S, N, 3], float32
    labels: Tensor  # [S], int64
    names: list[str] | None = None  # one for each cloud
    classes: list[str] | None = None  # one for each label


def read_dataset(
    path: str | os.PathLike[str],
    limit: int | None = None,
    *,
    split: str = "test",
    size: int | None = None,
    normalise: bool | None = None,
) -> Dataset:
    """The first `limit` clouds of a labelled dataset in any layout, prepared for a victim."""
    collection = open_dataset(path, limit, split)
    if collection.labels is None:
        raise InputError(f"{path} must have labels: an array of them, or a folder for each class")
    preparation, count = Preparation.suiting(collection, size, normalise), len(collection)
    points = torch.empty(count, preparation.size, 3)
    for first in range(0, count, _CLOUDS_AT_ONCE):
        batch = preparation.batch(collection, range(first, min(first + _CLOUDS_AT_ONCE, count)))
        if batch.failures:
            raise InputError(next(iter(batch.failures.values())))
        points[first : first + _CLOUDS_AT_ONCE] = batch.points
    names = [entry.name for entry in collection.entries]
    return Dataset(points, torch.from_numpy(collection.labels), names, collection.classes)
