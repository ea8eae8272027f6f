"""Reads NumPy's files, without running anything in them."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2s_fast.errors import InputError

Array = NDArray[Any]
# The second of each is IF-Defense's.
POINTS_KEYS, LABELS_KEYS = ("points", "test_pc"), ("labels", "test_label")


def read_npy(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError:
        raise
    except Exception as error:  # A damaged header can fail in many ways.
        raise InputError(
            f"{path} must be a whole .npy array with nothing pickled, but reading it gave: {error}"
        ) from error


def read_npz(path: Path, wanted: Mapping[str, Sequence[str]]) -> tuple[dict[str, Array], list[str]]:
    """Each wanted array that is there under one of its keys, in any case; and all the keys."""
    try:
        archive = np.lib.npyio.NpzFile(path, allow_pickle=False)  # type: ignore[arg-type]
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} must be an .npz file, but is damaged or in another format"
        ) from error
    arrays: dict[str, Array] = {}
    with archive:
        present = {key.lower(): key for key in archive.files}
        for name, keys in wanted.items():
            key = next((present[key.lower()] for key in keys if key.lower() in present), None)
            if key is None:
                continue
            try:
                arrays[name] = np.asarray(archive[key])
                if arrays[name].dtype.kind == "S":
                    arrays[name] = np.char.decode(arrays[name], "utf-8")
            except Exception as error:  # A damaged member can fail in zip, zlib or NumPy.
                raise InputError(
                    f"{path}: {key} must be a whole array of numbers or strings, with nothing "
                    f"pickled, but reading it gave: {error}"
                ) from error
        return arrays, archive.files


def without_normals(clouds: Array) -> Array:
    """Six columns are coordinates and normals."""
    return clouds[..., :3] if clouds.shape[-1:] == (6,) else clouds


def per_cloud(path: Path, arrays: Mapping[str, Array], key: str, count: int) -> Array | None:
    """[S]: the array that has one entry for each cloud, if it is there."""
    if key not in arrays:
        return None
    if arrays[key].shape not in ((count,), (count, 1)):
        raise InputError(
            f"{path}: {key} must have shape [{count}], one for each cloud, "
            f"got {list(arrays[key].shape)}"
        )
    return arrays[key].ravel()
