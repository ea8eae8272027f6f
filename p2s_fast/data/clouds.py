"""Reads clouds and meshes from files, in the file's own coordinates and precision."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from p2s_fast.data import arrays
from p2s_fast.data.arrays import Array
from p2s_fast.data.meshes import MESH_SUFFIXES, read_geometry
from p2s_fast.data.text import TEXT_SUFFIXES, read_table
from p2s_fast.errors import InputError

CLOUD_SUFFIXES = (".npy", ".npz", *TEXT_SUFFIXES, *MESH_SUFFIXES)
# More columns than this are more likely to be a cloud on its side.
_MOST_COLUMNS = 16


@dataclass(frozen=True)
class CloudFile:
    """All that a file says of its clouds."""

    points: Tensor  # [S, N, 3]; float32, or float64 where the file has more digits
    names: list[str] | None = None
    labels: Tensor | None = None  # [S]
    success: Tensor | None = None  # [S], in a stored run
    triangles: Tensor | None = None  # [F, 3, 3], where the points are a mesh's vertices


def read_cloud(path: str | os.PathLike[str]) -> Tensor:
    """[N, 3]: the one cloud in a file; for a mesh, its vertices."""
    points = read_clouds(path).points
    if len(points) != 1:
        raise InputError(f"{path} must hold one cloud, but has {len(points)}; use read_clouds")
    return points[0]


def read_mesh(path: str | os.PathLike[str]) -> Tensor:
    """[F, 3, 3]: the corners of each triangle."""
    triangles = read_clouds(path).triangles
    if triangles is None:
        raise InputError(f"{path} must be a mesh, but has no faces")
    return triangles


def read_clouds(path: str | os.PathLike[str], key: str = "adversarial") -> CloudFile:
    """The clouds in a file. An .npz gives its array `key`, or else `points`, IF-Defense's `test_pc`
    or its only array.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if suffix == ".npz":
        return _read_archive(path, key)
    if suffix == ".npy":
        return CloudFile(_as_clouds(path, arrays.read_npy(path)))
    if suffix in TEXT_SUFFIXES:
        return CloudFile(_as_clouds(path, read_table(path)))
    if suffix in MESH_SUFFIXES:
        vertices, triangles = read_geometry(path)
        corners = torch.from_numpy(triangles) if len(triangles) else None
        return CloudFile(_as_clouds(path, vertices), triangles=corners)
    raise InputError(f"{path} must end in one of {', '.join(CLOUD_SUFFIXES)}")


def _read_archive(path: Path, key: str) -> CloudFile:
    keys = [key, *arrays.POINTS_KEYS]
    extras = {"labels": arrays.LABELS_KEYS, "names": ["names"], "success": ["success"]}
    found, present = arrays.read_npz(path, {"points": keys, **extras})
    if "points" not in found and len(present) == 1:
        found = arrays.read_npz(path, {"points": present})[0]
    if "points" not in found:
        raise InputError(
            f"{path} must hold one array, or one of {', '.join(keys)}; got "
            f"{', '.join(present) or 'none'}"
        )
    points = _as_clouds(path, found["points"])
    if found["points"].ndim == 2:  # Its labels, if any, are those of points.
        return CloudFile(points)
    names = arrays.per_cloud(path, found, "names", len(points))

    def whole_numbers(name: str) -> Tensor | None:
        values = found.get(name)
        if values is None or values.size != len(points) or values.dtype.kind not in "biu":
            return None
        return torch.from_numpy(values.ravel().astype(np.int64))

    success = whole_numbers("success")
    return CloudFile(
        points,
        None if names is None else names.astype(str).tolist(),
        whole_numbers("labels"),
        None if success is None else success.bool(),
    )


def _as_clouds(path: Path, values: Array) -> Tensor:
    if values.dtype.kind not in "fiu":
        raise InputError(f"{path} must hold real numbers, got {values.dtype}")
    clouds = values.reshape(1, 0, 3) if values.shape == (0,) else values
    clouds = clouds[None] if clouds.ndim == 2 else clouds
    on_its_side = clouds.ndim == 3 and clouds.shape[1] == 3 and clouds.shape[2] > _MOST_COLUMNS
    if clouds.ndim != 3 or not 3 <= clouds.shape[2] <= _MOST_COLUMNS:
        raise InputError(
            f"{path} must have shape [N, 3] or [S, N, 3], with any normals or colours in further "
            f"columns, got {list(values.shape)}{'; transpose the last two axes' * on_its_side}"
        )
    precision = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    return torch.from_numpy(np.ascontiguousarray(clouds[..., :3], precision))
