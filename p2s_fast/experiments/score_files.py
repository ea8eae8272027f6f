"""Scores as CSV or JSON files."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from p2s_fast.errors import check_new
from p2s_fast.experiments.scoring import Scores, SetScores
from p2s_fast.experiments.sources import Notes
from p2s_fast.spreadsheets import as_text


@contextmanager
def new_file(path: Path | None) -> Iterator[TextIO | None]:
    """Claims the file before the work starts, and removes it again if the work fails."""
    if path is None:
        yield None
        return
    check_new(path, ".csv", ".json")
    path.parent.mkdir(parents=True, exist_ok=True)
    # File names need not be UTF-8.
    with path.open("x", newline="", encoding="utf-8", errors="backslashreplace") as file:
        try:
            yield file
        except BaseException:
            path.unlink()
            raise


def write_pairs(scores: Scores, notes: Notes, file: TextIO) -> None:
    rows = [
        {
            "name": pair.name,
            **{name: pair.values.get(name) for name in scores.names},
            "note": pair.note,
        }
        for pair in scores.pairs
    ]
    _write(file, rows, {"means": scores.means, "pairs": rows, "notes": notes.lines()})


def write_sets(sets: SetScores, notes: Notes, file: TextIO) -> None:
    counts = {"generated": sets.generated, "references": sets.references}
    record = {"distance": sets.distance, **counts, **sets.values}
    _write(file, [record], {**record, "notes": notes.lines()})


def _write(file: TextIO, rows: list[dict[str, Any]], record: Mapping[str, Any]) -> None:
    if file.name.lower().endswith(".json"):
        file.write(json.dumps(record, indent=2) + "\n")
        return
    table = csv.writer(file)
    table.writerow(rows[0])
    for row in rows:
        table.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row.values())
