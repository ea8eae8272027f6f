"""The state of an unfinished training run, kept beside its output."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from p2s_fast.errors import InputError


class Journal:
    """`identity` is all that a run must share with the one that it resumes."""

    def __init__(self, folder: Path, identity: Mapping[str, Any]) -> None:
        self.folder, self._identity = folder, dict(identity)
        self._path = folder / "state.pt"

    def read(self) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        state: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
        if changed := [
            f"{name} {state['identity'].get(name)}, not {value}"
            for name, value in self._identity.items()
            if state["identity"].get(name) != value
        ]:
            raise InputError(
                f"{self.folder} holds an unfinished run with {'; '.join(changed)}. Repeat its "
                "command, delete that folder, or choose another output"
            )
        return state

    def write(self, state: Mapping[str, Any]) -> None:
        """Whole or not at all, whenever the process is killed."""
        fresh = self._path.with_suffix(".new")
        with fresh.open("wb") as file:
            torch.save({**state, "identity": self._identity}, file)
            file.flush()
            os.fsync(file.fileno())
        fresh.replace(self._path)


@contextmanager
def journal_for(out: Path, identity: Mapping[str, Any]) -> Iterator[Journal]:
    """Holds OUT.unfinished against other processes, and removes it once `out` is made."""
    folder = out.with_name(out.name + ".unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another process is training {out}") from None
        try:
            yield Journal(folder, identity)
        finally:
            if out.exists():
                (folder / "state.pt").unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()
    finally:
        os.close(handle)
