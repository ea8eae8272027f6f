"""A run's adversarial clouds, in forms that other programs take."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from p2s_fast import data, files, ops
from p2s_fast.data.layouts import SPLITS
from p2s_fast.data.writing import fits_float32
from p2s_fast.errors import InputError, check_choice, check_new
from p2s_fast.runs.stored import Run

FORMATS = ("ply", "same")


def check_export(path: Path, run_folder: Path) -> None:
    """So that no run is made whose export has nowhere to go."""
    if run_folder.resolve().is_relative_to(path.resolve()):
        raise InputError(f"the export must go elsewhere than the run's own folder, got {path}")
    if path.suffix.lower() == ".npz":
        check_new(path)
    elif path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"the export must go to a new or empty folder, but {path} is in use")


def export(run: Run, path: Path, form: str = "ply") -> int:
    """To IF-Defense's .npz, or else to a folder of files. Gives the number of clouds."""
    check_export(path, run.folder)
    return _if_defense(run, path) if path.suffix.lower() == ".npz" else _files(run, path, form)


def _files(run: Run, destination: Path, form: str) -> int:
    """Writes each success, in its file's own coordinates, to a folder named for its true class.

    "same" keeps each input's point format; meshes and arrays become PLY.
    """
    check_choice("the format", form, FORMATS)
    with files.whole_folder(destination) as folder:
        classes = run["classes"].tolist() if "classes" in run else []
        if not _usable(classes, int(run["labels"].max())):
            classes = []
        paths = _paths(run, classes, form)
        for rows, clouds in run.batches("adversarial"):
            placed = clouds.numpy() * run["scale"][rows] + run["centre"][rows]
            for row in np.flatnonzero(run["success"][rows]):
                path = folder / paths[rows.start + row]
                if path.suffix.lower() == ".bin" and not fits_float32(placed[row]):
                    path = path.with_name(path.name + ".ply")
                path.parent.mkdir(exist_ok=True)
                data.write_cloud(path, placed[row])
        if classes:
            files.write_text(folder / "classes.txt", "\n".join(classes) + "\n")
    return run.summary.succeeded


def _usable(classes: list[str], largest_label: int) -> bool:
    """Whether the names can be those of folders, and be told apart when they are read again."""
    lowered = {name.lower() for name in classes}
    plain = all(re.fullmatch(r"\w([\w .-]{0,98}\w)?", name) for name in classes)
    return plain and largest_label < len(classes) == len(lowered) and not lowered & set(SPLITS)


def _paths(run: Run, classes: list[str], form: str) -> list[Path]:
    paths = []
    for name, label in zip(run["names"].tolist(), run["labels"].tolist(), strict=True):
        file = PurePosixPath(name)
        suffix = file.suffix.lower()
        stem = re.sub(
            r"^\.|[^\w .-]", "_", file.stem if suffix in data.CLOUD_SUFFIXES else file.name
        )
        suffix = file.suffix if form == "same" and suffix in data.POINT_SUFFIXES else ".ply"
        paths.append(Path(classes[label] if classes else str(label), f"{stem[:60] or '_'}{suffix}"))
    uses = Counter(str(path).lower() for path in paths)
    # No name has a #, so these clash with nothing.
    return [
        path if uses[str(path).lower()] == 1 else path.with_stem(f"{path.stem}#{index}")
        for path, index in zip(paths, run["index"], strict=True)
    ]


def _if_defense(run: Run, path: Path) -> int:
    """Writes all clouds, as the victim saw them, to one .npz as IF-Defense's scripts read it."""
    clouds = torch.from_numpy(run.rows("adversarial")[:])
    if run.settings["normalise"]:
        centre, radius = ops.unit_ball(clouds)
        clouds = (clouds - centre) / radius
    labels, targets = run["labels"], run["targets" if "targets" in run else "predicted"]
    kind = np.min_scalar_type(max(labels.max(), targets.max()))
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.whole(path) as file:
        np.savez(
            file,
            test_pc=clouds.numpy(),
            test_label=labels.astype(kind),
            target_label=targets.astype(kind),
        )
    return len(clouds)
