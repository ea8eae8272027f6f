"""The state of an unfinished training run, kept beside its output."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from p2s_fast import files

_SECONDS_BETWEEN_SAVES = 60


class Journal:
    """`identity` is all that a run must share with the one that it resumes."""

    def __init__(self, folder: Path, identity: Mapping[str, Any]) -> None:
        self.folder, self._identity = folder, dict(identity)
        self._path, self._saved = folder / "state.pt", time.monotonic()

    def read(self) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        state: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
        files.check_same(self.folder, state["identity"], self._identity)
        return state

    def write_if_due(self, state: Callable[[], Mapping[str, Any]]) -> None:
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            with files.whole(self._path) as file:
                torch.save({**state(), "identity": self._identity}, file)
            self._saved = time.monotonic()


@contextmanager
def journal_for(out: Path, identity: Mapping[str, Any]) -> Iterator[Journal]:
    """Holds OUT.unfinished against other processes, and removes it once `out` is made."""
    folder = out.with_name(out.name + ".unfinished")
    with files.held(folder):
        yield Journal(folder, identity)
    shutil.rmtree(folder, ignore_errors=True)
