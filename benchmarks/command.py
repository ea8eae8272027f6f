"""Whole commands in a process of their own: time from start to exit, and peak memory."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks import inputs
from benchmarks.timing import OURS, Row, peak_memory, timed


def _measure(workload: str, *arguments: str | Path) -> Row:
    seconds, peak = timed(lambda: peak_memory("-m", "p2s_fast", *arguments))
    return Row(workload, OURS, seconds, note=f"peak memory {peak / 1e6:.0f} MB")


def rows(device: torch.device) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, where = Path(name), f"--device={device}"
        yield _measure("p2s demo", "demo", where, "--out", folder / "demo.png")
        workload, files = "p2s attack --limit 256", inputs.modelnet_files()
        if files is None:
            yield Row(workload, OURS, note="skipped: ModelNet40 is absent; set P2S_DATA")
            return
        options = ["--attack=p2s", "--limit=256", f"--out={folder / 'run'}", where]
        row = _measure(workload, "attack", files[0], "--victim", files[1], *options)
        summary = json.loads((folder / "run" / "run.json").read_bytes())["summary"]
        row.note += f"; {summary['succeeded']} of {summary['attacked']} fooled"
        yield row
