"""Each reader, beside the time to read its file's bytes and beside the library's own call."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pypcd4
import trimesh

from benchmarks.timing import OURS, Row, best_time
from p2s_fast import data


def _h5(path: Path) -> Any:
    with h5py.File(path) as file:
        return file["data"][:]


_LIBRARIES: dict[str, Callable[[Path], Any]] = {
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["points"],
    ".h5": _h5,
    ".bin": partial(np.fromfile, dtype="<f4"),
    ".pcd": lambda path: pypcd4.PointCloud.from_path(path).numpy(),
    ".ply": trimesh.load,
    ".xyz": np.loadtxt,
    ".csv": partial(np.loadtxt, delimiter=","),
}


def rows(sizes: tuple[int, ...] = (64, 1_000_000), budget: float = 0.2) -> Iterator[Row]:
    for size in sizes:
        points = data.procedural_shapes(1, size).points[0].numpy()
        for suffix, library in _LIBRARIES.items():
            with tempfile.TemporaryDirectory() as folder:
                path, workload = Path(folder, f"cloud{suffix}"), f"read {size} points of {suffix}"
                if suffix == ".h5":
                    with h5py.File(path, "w") as file:
                        file["data"] = points
                else:
                    data.write_cloud(path, points)
                ours = best_time(partial(data.read_cloud, path), budget)[0]
                yield Row(workload, OURS, ours)
                for name, read in (("the library alone", library), ("its bytes", Path.read_bytes)):
                    seconds = best_time(partial(read, path), budget)[0]
                    yield Row(workload, name, seconds, seconds / ours)
