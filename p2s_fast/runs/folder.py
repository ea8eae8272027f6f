"""A run's folder: result.npz, metrics.csv and, written last, run.json (docs/command-line.md)."""

import csv
import dataclasses
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

import p2s_fast
from p2s_fast import ops
from p2s_fast.errors import InputError
from p2s_fast.runs.run import Run
from p2s_fast.spreadsheets import as_text

FORMAT_VERSION = 1
_CLAIM = "unfinished"


@contextmanager
def new_folder(folder: Path) -> Iterator[None]:
    """Claims a new or empty folder while a run is made, so that no work ends with nowhere to go."""
    taken = InputError(
        f"the output must be a new or empty folder, but {folder} is in use; nothing is overwritten"
    )
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise taken
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / _CLAIM).touch(exist_ok=False)
    except FileExistsError:
        raise taken from None
    try:
        yield
    finally:
        (folder / _CLAIM).unlink()
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def write(run: Run, folder: Path, sources: Mapping[str, Any]) -> None:
    """Stores the run; `sources` say where its data and victim came from. No file is replaced."""
    result = run.result
    arrays: dict[str, Any] = {
        "clean": run.dataset.points,
        "adversarial": result.points,
        "labels": run.dataset.labels,
        "attacked": result.attacked,
        "predicted": result.predicted,
        "success": result.success,
    }
    if run.targets is not None:
        arrays["targets"] = run.targets
    with (folder / "result.npz").open("xb") as archive:
        np.savez(archive, **{name: tensor.numpy() for name, tensor in arrays.items()})
    with (folder / "metrics.csv").open("x", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows(_rows(run))
    record = {
        "format_version": FORMAT_VERSION,
        "settings": {**sources, **run.settings},
        "versions": {
            "p2s_fast": p2s_fast.__version__,
            "torch": torch.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
            "isa": ops.build_info().isa,
        },
        "summary": dataclasses.asdict(run.summary),
    }
    with (folder / "run.json").open("x", encoding="utf-8") as file:
        file.write(json.dumps(record, indent=2) + "\n")


def _rows(run: Run) -> Iterator[list[Any]]:
    count, result = len(run.dataset.labels), run.result
    columns: dict[str, list[Any]] = {
        "index": list(range(count)),
        "name": [as_text(name) for name in run.dataset.names or [""] * count],
        "label": run.dataset.labels.tolist(),
        "target": [""] * count if run.targets is None else run.targets.tolist(),
        "clean_predicted": result.clean_predicted.tolist(),
        "predicted": result.predicted.tolist(),
        "attacked": result.attacked.int().tolist(),
        "success": result.success.int().tolist(),
    }
    for name, values in run.measures.items():
        columns[name] = ["" if np.isnan(value) else value for value in values.numpy()]
    yield list(columns)
    yield from map(list, zip(*columns.values(), strict=True))
