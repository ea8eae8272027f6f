"""Reads clouds and meshes from files, in the file's own coordinates and precision."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from p2s_fast.data.arrays import Array
from p2s_fast.data.meshes import MESH_SUFFIXES, read_geometry
from p2s_fast.data.scans import read_kitti, read_pcd
from p2s_fast.data.stacks import STACK_SUFFIXES, Stack, open_stack
from p2s_fast.data.text import TEXT_SUFFIXES, read_table
from p2s_fast.errors import InputError

_POINT_READERS = {**dict.fromkeys(TEXT_SUFFIXES, read_table), ".pcd": read_pcd, ".bin": read_kitti}
CLOUD_SUFFIXES = (*STACK_SUFFIXES, *_POINT_READERS, *MESH_SUFFIXES)


@dataclass(frozen=True)
class Shape:
    points: Tensor  # [N, 3]
    triangles: Tensor | None = None
    holes: int = 0

    def fault(self) -> str | None:
        if len(self.points) == 0:
            return "is empty"
        # Cheaper than isfinite, which matters at a call per cloud.
        return None if (self.points * 0).sum() == 0 else "holds NaN or infinity"


@dataclass(frozen=True)
class CloudFile:
    """All that a file says of its clouds."""

    points: Tensor  # [S, N, 3]; float32, or float64 where the file has more digits
    names: list[str] | None = None
    labels: Tensor | None = None  # [S]
    success: Tensor | None = None  # [S], in a stored run
    triangles: Tensor | None = None  # [F, 3, 3], where the points are a mesh's vertices
    holes: int = 0  # rows of NaN that were dropped


def read_cloud(path: str | os.PathLike[str]) -> Tensor:
    """[N, 3]: the one cloud in a file; for a mesh, its vertices."""
    return read_shape(Path(path)).points


def read_shape(path: Path, key: str = "adversarial") -> Shape:
    file = read_clouds(path, key)
    if len(file.points) != 1:
        raise InputError(f"{path} must hold one cloud, but has {len(file.points)}; use read_clouds")
    return Shape(file.points[0], file.triangles, file.holes)


def read_mesh(path: str | os.PathLike[str]) -> Tensor:
    """[F, 3, 3]: the corners of each triangle."""
    triangles = read_clouds(path).triangles
    if triangles is None:
        raise InputError(f"{path} must be a mesh, but has no faces")
    return triangles


def read_clouds(path: str | os.PathLike[str], key: str = "adversarial") -> CloudFile:
    """The clouds in a file. `key` picks a stored run's clean or adversarial ones."""
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(CLOUD_SUFFIXES)}")
    triangles = None
    if suffix in MESH_SUFFIXES:
        vertices, corners = read_geometry(path)
        stack, triangles = (
            Stack(path, vertices),
            torch.from_numpy(corners) if len(corners) else None,
        )
    elif suffix in STACK_SUFFIXES:
        stack = open_stack(path, key)
    else:
        stack = Stack(path, _POINT_READERS[suffix](path))
    points, holes = stack.read(), 0
    if len(points) == 1:
        cloud, holes = without_holes(points[0])
        points = cloud[None]
    return CloudFile(
        torch.from_numpy(points),
        stack.names,
        None if stack.labels is None else torch.from_numpy(stack.labels),
        None if stack.success is None else torch.from_numpy(stack.success).bool(),
        triangles,
        holes,
    )


def without_holes(points: Array) -> tuple[Array, int]:
    """An organised scan has a row of NaN wherever nothing came back. Also gives their number."""
    if not np.isnan(points[:, 0]).any():
        return points, 0
    holes = np.isnan(points).all(1)
    return points[~holes], int(holes.sum())
