"""Reads labelled clouds from an .npz file, without running anything in it."""

from __future__ import annotations

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from p2s_fast.errors import InputError, check_count


@dataclass(frozen=True)
class Dataset:
    points: Tensor  # [S, N, 3], float32
    labels: Tensor  # [S], int64
    names: list[str] | None = None  # one for each cloud
    classes: list[str] | None = None  # one for each label

    def class_name(self, label: int) -> str:
        return self.classes[label] if self.classes and label < len(self.classes) else str(label)


def read_dataset(path: str | os.PathLike[str], limit: int | None = None) -> Dataset:
    """The first `limit` clouds of a file with `points`, `labels` and any `names`, `classes`."""
    path = Path(path)
    kept = slice(None if limit is None else check_count("limit", limit))
    arrays = _read_arrays(path)
    points, labels = arrays["points"], arrays["labels"]
    if points.ndim != 3 or points.shape[2] != 3 or points.size == 0:
        raise InputError(
            f"{path}: points must have shape [S, N, 3] with S, N > 0, got {list(points.shape)}"
        )
    if points.dtype.kind != "f":
        raise InputError(f"{path}: points must be floating-point numbers, got {points.dtype}")
    for key in ("labels", "names"):
        if key in arrays and arrays[key].shape not in ((len(points),), (len(points), 1)):
            raise InputError(
                f"{path}: {key} must have shape [{len(points)}], one for each cloud, "
                f"got {list(arrays[key].shape)}"
            )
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


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    if not path.is_file():
        raise InputError(f"the data must be an .npz file, but there is no file {path}")
    try:
        archive = np.lib.npyio.NpzFile(path, allow_pickle=False)  # type: ignore[arg-type]
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} must be an .npz file, but is damaged or in another format"
        ) from error
    with archive:
        keys = {key.lower(): key for key in archive.files}
        if not {"points", "labels"} <= keys.keys():
            raise InputError(
                f"{path} must hold the arrays points and labels, "
                f"got {', '.join(archive.files) or 'none'}"
            )
        arrays: dict[str, NDArray[Any]] = {}
        for key in ("points", "labels", "names", "classes"):
            try:
                if key in keys:
                    arrays[key] = np.asarray(archive[keys[key]])
                    if arrays[key].dtype.kind == "S":
                        arrays[key] = np.char.decode(arrays[key], "utf-8")
            except Exception as error:  # A damaged member can fail in zip, zlib or NumPy.
                raise InputError(
                    f"{path}: {key} must be a whole array of numbers or strings, with nothing "
                    f"pickled, but reading it gave: {error}"
                ) from error
    return arrays
