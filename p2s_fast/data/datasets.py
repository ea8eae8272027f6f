"""Reads labelled clouds from an .npz file, without running anything in it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from p2s_fast.data.arrays import LABELS_KEYS, POINTS_KEYS, per_cloud, read_npz, without_normals
from p2s_fast.errors import InputError, check_count


@dataclass(frozen=True)
class Dataset:
    points: Tensor  # [S, N, 3], float32
    labels: Tensor  # [S], int64
    names: list[str] | None = None  # one for each cloud
    classes: list[str] | None = None  # one for each label

    def class_name(self, label: int) -> str:
        return self.classes[label] if self.classes and label < len(self.classes) else str(label)


def read_dataset(
    path: str | os.PathLike[str], limit: int | None = None, *, training: bool = False
) -> Dataset:
    """The first `limit` clouds of a file with `points`, `labels` and any `names`, `classes`.

    IF-Defense's `test_pc` and `test_label` serve as the first two; for `training`, its
    `train_pc` and `train_label` come before them.
    """
    path = Path(path)
    kept = slice(None if limit is None else check_count("limit", limit))
    if not path.is_file():
        raise InputError(f"the data must be an .npz file, but there is no file {path}")
    wanted = {
        "points": [*["train_pc"] * training, *POINTS_KEYS],
        "labels": [*["train_label"] * training, *LABELS_KEYS],
        "names": ["names"],
        "classes": ["classes"],
    }
    arrays, keys = read_npz(path, wanted)
    if not {"points", "labels"} <= arrays.keys():
        raise InputError(
            f"{path} must hold the arrays points and labels, got {', '.join(keys) or 'none'}"
        )
    points, labels = without_normals(arrays["points"]), arrays["labels"]
    if points.ndim != 3 or points.shape[2] != 3 or points.size == 0:
        raise InputError(
            f"{path}: points must have shape [S, N, 3] with S, N > 0, got {list(points.shape)}"
        )
    if points.dtype.kind != "f":
        raise InputError(f"{path}: points must be floating-point numbers, got {points.dtype}")
    for key in ("labels", "names"):
        per_cloud(path, arrays, key, len(points))
    if labels.dtype.kind not in "iu":
        raise InputError(f"{path}: labels must be integers, got {labels.dtype}")

    def text(key: str) -> list[str] | None:
        return arrays[key].ravel().astype(str).tolist() if key in arrays else None

    names = text("names")
    return Dataset(
        torch.from_numpy(points[kept].astype(np.float32)),
        torch.from_numpy(labels[kept].ravel().astype(np.int64)),
        names and names[kept],
        text("classes"),
    )
