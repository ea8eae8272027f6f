"""Arrays in NumPy's, HDF5 and MATLAB files, read a few rows at a time and with nothing run."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from p2s_fast.errors import InputError

Array = NDArray[Any]
ARCHIVE_SUFFIXES = (".npz", ".h5", ".hdf5", ".mat")
# Deflate shrinks nothing by more than this.
_MOST_COMPRESSION = 1100


class Rows(Protocol):
    """An array that may still be in its file."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@contextmanager
def reading(path: Path, wanted: str) -> Iterator[None]:
    """Names the file in whatever a library raises: each fails in its own ways."""
    try:
        yield
    except (InputError, PermissionError, ImportError):
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{path} must be {wanted}, but reading it gave {cause:.300}") from error


def check_claim(path: Path, claimed: int, held: int, what: str = "bytes of data") -> None:
    if claimed > held:
        raise InputError(
            f"{path} is truncated: its header claims {claimed} {what}, but it holds at most {held}"
        )


class _NpyRows:
    def __init__(self, path: Path, opener: Callable[[], IO[bytes]], size: int) -> None:
        self._path, self._wanted = path, "a whole array of numbers or strings, with nothing pickled"
        with reading(path, self._wanted):
            self._file = opener()
            old = np.lib.format.read_magic(self._file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            self.shape, self._fortran, self.dtype = read(self._file)
            if self.dtype.hasobject:
                raise ValueError("it holds Python objects")
        self._start = self._file.tell()
        check_claim(path, math.prod(self.shape) * self.dtype.itemsize, size - self._start)
        self._whole: Array | None = None

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def __getitem__(self, rows: slice) -> Array:
        if self._fortran or not self.shape:  # Its rows are spread over all of the file.
            if self._whole is None:
                self._whole = np.atleast_1d(self._read(0, self.shape[::-1]).T)
            return self._whole[rows]
        first, end, _ = rows.indices(self.shape[0])
        return self._read(first * math.prod(self.shape[1:]), (end - first, *self.shape[1:]))

    def _read(self, first: int, shape: tuple[int, ...]) -> Array:
        with reading(self._path, self._wanted):
            self._file.seek(self._start + first * self.dtype.itemsize)
            content = bytearray(self._file.read(math.prod(shape) * self.dtype.itemsize))
            return np.frombuffer(content, self.dtype).reshape(shape)


def open_npy(path: Path) -> Rows:
    return _NpyRows(path, lambda: path.open("rb"), path.stat().st_size)


class Archive:
    """The named arrays of an .npz, HDF5 or .mat file. Names match in any letter case."""

    def __init__(self, path: Path) -> None:
        self.path, suffix = path, path.suffix.lower()
        with reading(path, f"a whole {suffix} file"):
            openers = {".npz": _npz_members, ".mat": _mat_members}.get(suffix, _h5_members)(path)
        self.keys = list(openers)
        self._openers = {key.lower(): opener for key, opener in openers.items()}

    def find(self, keys: Sequence[str]) -> Rows | None:
        """The first of these that is there."""
        key = next((key.lower() for key in keys if key.lower() in self._openers), None)
        return None if key is None else self._openers[key]()

    def values(self, keys: Sequence[str], count: int | None = None) -> Array | None:
        """A list, which must have `count` entries if that is given."""
        if (found := self.find(keys)) is None:
            return None
        if count is not None and found.shape not in ((count,), (count, 1), (1, count)):
            raise InputError(
                f"{self.path}: {keys[0]} must have shape [{count}], one for each cloud, "
                f"got {list(found.shape)}"
            )
        with reading(self.path, "whole, with any text in UTF-8"):
            values = np.asarray(found[:]).ravel()
            return (
                np.char.decode(values.astype("S"), "utf-8") if values.dtype.kind in "SO" else values
            )


_Members = Mapping[str, Callable[[], Rows]]


def _npz_members(path: Path) -> _Members:
    def opened(member: zipfile.ZipInfo) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # The member keeps the file open.
            return archive.open(member)

    most = path.stat().st_size * _MOST_COMPRESSION
    with zipfile.ZipFile(path) as archive:
        return {
            member.filename.removesuffix(".npy"): partial(
                _NpyRows, path, partial(opened, member), min(member.file_size, most)
            )
            for member in archive.infolist()
        }


def _h5_members(path: Path) -> _Members:
    import h5py

    def checked(array: Any) -> Rows:
        ratio = _MOST_COMPRESSION if array.compression else 1
        check_claim(path, array.nbytes, array.id.get_storage_size() * ratio)
        rows: Rows = array
        return rows

    file = h5py.File(path, "r", locking=False)
    # Links and external storage would read other files than the one that was named.
    own = [key for key in file if isinstance(file.get(key, getlink=True), h5py.HardLink)]
    arrays = {key: file[key] for key in own if isinstance(file[key], h5py.Dataset)}
    return {
        key: partial(checked, array)
        for key, array in arrays.items()
        if not (array.external or array.is_virtual)
    }


def _mat_members(path: Path) -> _Members:
    """GeoA3 keeps coordinates on the axis before the last."""
    from scipy.io import loadmat

    return {
        key: partial(np.swapaxes, array, -2, -1 if array.shape[-2] == 3 else -2)
        for key, array in loadmat(path).items()
        if not key.startswith("__") and array.ndim > 1
    }
