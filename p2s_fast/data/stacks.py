"""Files of arrays, which may hold many clouds with their labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2s_fast.data.arrays import ARCHIVE_SUFFIXES, Archive, Array, Rows, open_npy, reading
from p2s_fast.errors import InputError

STACK_SUFFIXES = (".npy", *ARCHIVE_SUFFIXES)
# More columns than this are more likely to be a cloud on its side.
_MOST_COLUMNS = 16
# Ours, IF-Defense's, ModelNet's and ShapeNet's HDF5, and GeoA3's output.
_POINTS = ("points", "{split}_pc", "test_pc", "data", "adversary_point_clouds")
_LABELS = ("labels", "{split}_label", "test_label", "label", "gt_label")


@dataclass(frozen=True)
class Stack:
    """The clouds stay in the file until they are read."""

    path: Path
    points: Rows
    labels: Array | None = None
    targets: Array | None = None
    names: list[str] | None = None
    classes: list[str] | None = None
    success: Array | None = None  # in a stored run
    shuffled: bool = False  # so that a cloud's first points are a fair sample, as its users take

    def __post_init__(self) -> None:
        shape = self.points.shape
        if self.points.dtype.kind not in "fiu":
            raise InputError(f"{self.path} must hold real numbers, got {self.points.dtype}")
        if len(shape) not in (2, 3) or not 3 <= shape[-1] <= _MOST_COLUMNS:
            on_its_side = shape[-2:-1] == (3,) and shape[-1] > _MOST_COLUMNS
            raise InputError(
                f"{self.path} must have shape [N, 3] or [S, N, 3], with any normals or colours in "
                f"further columns, got {list(shape)}{'; transpose the last two axes' * on_its_side}"
            )

    def __len__(self) -> int:
        return _count(self.points)

    def read(self, first: int = 0, end: int | None = None) -> Array:
        """[clouds, N, 3]; float32, or float64 where the file has more digits."""
        with reading(self.path, f"a whole {self.path.suffix} file"):
            rows = self.points[first:end] if len(self.points.shape) == 3 else self.points[:][None]
        precision = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
        return np.ascontiguousarray(rows[..., :3], precision)


def _count(points: Rows) -> int:
    return points.shape[0] if len(points.shape) == 3 else 1


def open_stack(path: Path, key: str = "adversarial", split: str = "test") -> Stack:
    """An archive gives its array `key`, or else one under a usual name, or else its only one."""
    if path.suffix.lower() == ".npy":
        return Stack(path, open_npy(path))
    archive = Archive(path)
    keys = list(dict.fromkeys([key, *(name.format(split=split) for name in _POINTS)]))
    points = archive.find(keys + archive.keys * (len(archive.keys) == 1))
    if points is None:
        raise InputError(
            f"{path} must hold one array, or one of {', '.join(keys)}; got "
            f"{', '.join(archive.keys) or 'none'}"
        )
    if len(points.shape) != 3 and path.suffix.lower() != ".mat":  # Any labels are those of points.
        return Stack(path, points)
    count = _count(points)

    def whole_numbers(*names: str) -> Array | None:
        found = archive.find(names)
        if found is None or found.shape == points.shape[:2] != (count, 1):  # one for each point
            return None
        values = archive.values(names, count)
        assert values is not None
        if values.dtype.kind not in "biuf" or (values % 1).any():
            raise InputError(f"{path}: {names[0]} must be integers, got {values.dtype}")
        return values.astype(np.int64)

    def text(name: str, count: int | None = None) -> list[str] | None:
        values = archive.values([name], count)
        return None if values is None else values.astype(str).tolist()

    return Stack(
        path,
        points,
        whole_numbers(*(name.format(split=split) for name in _LABELS)),
        whole_numbers("targets", "target_label") if split != "train" else None,
        text("names", count),
        text("classes"),
        whole_numbers("success"),
        shuffled=bool({"test_pc", "data"} & {name.lower() for name in archive.keys}),
    )
