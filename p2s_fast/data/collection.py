"""A dataset on disk: its names and labels at once, and its clouds as they are asked for."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from p2s_fast.data.arrays import Array
from p2s_fast.data.clouds import Shape, read_shape, without_holes
from p2s_fast.data.stacks import Stack
from p2s_fast.errors import InputError

_ROWS_AT_ONCE = 256


class Entry(NamedTuple):
    name: str
    source: Path | Stack
    row: int = 0  # in the stack


@dataclass(frozen=True)
class Collection:
    path: Path
    entries: list[Entry]
    labels: Array | None = None
    targets: Array | None = None
    classes: list[str] | None = None
    order_is_known: bool = (
        True  # If not, `classes` are the names of folders, in alphabetical order.
    )
    shuffled: bool = False  # see `Stack`

    def __len__(self) -> int:
        return len(self.entries)

    def part(self, rows: slice) -> Collection:
        labels, targets = (None if x is None else x[rows] for x in (self.labels, self.targets))
        return replace(self, entries=self.entries[rows], labels=labels, targets=targets)

    @property
    def stacked_size(self) -> int | None:
        """The least size of its clouds, if they are all in arrays of many."""
        stacks = [entry.source for entry in self.entries if isinstance(entry.source, Stack)]
        if len(stacks) < len(self.entries):
            return None
        return min(stack.points.shape[-2] for stack in stacks)

    def read(self, rows: range) -> list[Shape | InputError]:
        """Each cloud, or why it cannot be had."""
        shapes: list[Shape | InputError] = []
        for _, group in groupby(self.entries[rows.start : rows.stop], lambda e: id(e.source)):
            entries = list(group)
            try:
                shapes += [_checked(*pair) for pair in zip(entries, _read(entries), strict=True)]
            except (InputError, OSError) as error:
                shapes += [InputError(error)] * len(entries)
        return shapes

    def digest(self) -> str:
        """Changes with any name, label or coordinate."""
        digest = hashlib.sha256(repr([entry.name for entry in self.entries]).encode())
        for numbers in (self.labels, self.targets):
            digest.update(b"-" if numbers is None else numbers.tobytes())
        blocks = groupby(self.entries, lambda e: (id(e.source), e.row // _ROWS_AT_ONCE))
        for first, *others in (group for _, group in blocks):
            if isinstance(first.source, Stack):
                digest.update(first.source.read(first.row, first.row + 1 + len(others)).data)
                continue
            try:
                with first.source.open("rb") as file:
                    while block := file.read(1 << 20):
                        digest.update(block)
            except OSError:  # It is named when its turn comes.
                digest.update(b"unreadable")
        return digest.hexdigest()[:16]


def _read(entries: Sequence[Entry]) -> list[Shape]:
    source = entries[0].source
    if isinstance(source, Path):
        return [read_shape(source)] * len(entries)
    clouds = map(without_holes, source.read(entries[0].row, entries[-1].row + 1))
    return [Shape(torch.from_numpy(points), None, holes) for points, holes in clouds]


def _checked(entry: Entry, shape: Shape) -> Shape | InputError:
    fault = shape.fault()
    place = entry.source if isinstance(entry.source, Path) else f"cloud {entry.name}"
    return InputError(f"{place} {fault}") if fault else shape


def of_stacks(path: Path, stacks: Sequence[Stack], classes: list[str] | None = None) -> Collection:
    entries = [
        Entry(stack.names[row] if stack.names else _numbered(stack, row, len(stacks)), stack, row)
        for stack in stacks
        for row in range(len(stack))
    ]

    def joined(parts: list[Array | None]) -> Array | None:
        present = [part for part in parts if part is not None]
        return np.concatenate(present) if len(present) == len(parts) else None

    return Collection(
        path,
        entries,
        joined([stack.labels for stack in stacks]),
        joined([stack.targets for stack in stacks]),
        classes or stacks[0].classes,
        shuffled=all(stack.shuffled for stack in stacks),
    )


def _numbered(stack: Stack, row: int, stacks: int) -> str:
    return str(row) if stacks == 1 else f"{stack.path.stem}_{row}"
