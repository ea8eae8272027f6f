"""Whole commands in a process of their own: time from start to exit, and peak memory."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.timing import OURS, Row, peak_memory, timed
from p2s_fast import data, runs
from p2s_fast.experiments.summaries import outcome


def _measure(workload: str, *arguments: str | Path, workers: int = 0) -> Row:
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={workers}"]
    command = [*launcher * bool(workers), "-m", "p2s_fast", *arguments]
    seconds, peak = timed(lambda: peak_memory(*command))
    return Row(workload, OURS, seconds, note=f"peak memory {peak / 1e6:.0f} MB")


def rows(device: torch.device) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, where = Path(name), f"--device={device}"
        yield _measure("p2s --help", "--help")
        yield _measure("p2s demo", "demo", where, "--out", folder / "demo.png")
        workload, files = "p2s attack --limit 256", inputs.modelnet_files()
        if files is None:
            yield Row(workload, OURS, note="skipped: ModelNet40 is absent; set P2S_DATA")
            return
        run = folder / "run"
        options = [f"--victim={files[1]}", "--limit=256", f"--out={run}", where]
        row = _measure(workload, "attack", files[0], *options)
        row.note += "\n" + outcome(runs.Run(run).summary)
        yield row
        yield _measure("p2s metrics, of that run", "metrics", run, run, where)
        yield _measure("p2s evaluate", "evaluate", run, where)
        yield _measure("p2s export", "export", run, "--out", folder / "clouds")
        yield _measure("p2s report", "report", run, "--out", folder / "report.html")


def scale_rows(device: torch.device) -> Iterator[Row]:
    """Memory against the size of the dataset, and two workers against one."""
    with tempfile.TemporaryDirectory() as name:
        folder, shapes = Path(name), data.procedural_shapes(500)
        source, shared = folder / "shapes.npz", ["--victim=demo", f"--device={device}"]
        np.savez(source, points=shapes.points.repeat(50, 1, 1), labels=shapes.labels.repeat(50))
        for count in (500, 25_000):
            options = [
                "--attack=ifgm,step_size=0.5",
                f"--limit={count}",
                f"--out={folder / str(count)}",
            ]
            row = _measure(f"p2s attack, {count} clouds", "attack", source, *shared, *options)
            record = json.loads((folder / str(count) / "run.json").read_bytes())
            row.note += f"; {record['summary']['seconds']:.0f} s of it attacking"
            yield row
        row = _measure(
            "p2s report of those", "report", folder / "25000", "--out", folder / "a.html"
        )
        row.note += f"; {(folder / 'a.html').stat().st_size / 1e6:.1f} MB"
        yield row
        for workers in (1, 2):
            options = [*shared, "--limit=256", f"--out={folder / f'workers{workers}'}"]
            with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
                title = f"torchrun, {workers} of one thread"
                row = _measure(title, "attack", source, *options, workers=workers)
            yield row
