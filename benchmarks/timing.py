"""Wall-clock times, and rows of the table."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

OURS = "p2s_fast"
# Peers that use the matrix-product form of the distance are off by nearly this.
_AGREEMENT = 1e-3

T = TypeVar("T")
# How far a peer's result is from ours.
Check = Callable[[Tensor, Tensor], float]


@dataclass
class Row:
    workload: str
    name: str
    seconds: float | None = None
    ratio: float | None = None  # its time over ours
    note: str = ""
    inputs: str = ""
    points: int = 0  # in the batch, for the rows that a summary holds

    def __str__(self) -> str:
        workload = f"{self.inputs} {self.workload}".strip() if self.name == OURS else ""
        milliseconds = "" if self.seconds is None else f"{1e3 * self.seconds:.3f}"
        ratio = "" if self.ratio is None else f"{self.ratio:.1f}x"
        return f"{workload:44}{self.name:40}{milliseconds:>11}{ratio:>9}  {self.note}".rstrip()


def timed(call: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def best_time(call: Callable[[], T], budget: float) -> tuple[float, T]:
    """The best of a warm-up, a second run, and more while `budget` seconds last."""
    warm_up, result = timed(call)
    times = [timed(call)[0]]
    while sum(times) < budget:
        times.append(timed(call)[0])
    return min(warm_up, *times), result


# On Linux a process starts with its parent's peak, so a small one must stand between.
_REPORT_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_memory(*arguments: str | Path) -> int:
    """The resident bytes of a new Python with these arguments."""
    said = subprocess.check_output([sys.executable, "-c", _REPORT_PEAK, *arguments])
    return int(said) * (1 if sys.platform == "darwin" else 1024)


def mean_difference(ours: Tensor, theirs: Tensor) -> float:
    return float((theirs - ours).abs().mean() / ours.abs().mean())


def compare(
    workload: str,
    ours: Callable[[], Tensor],
    peers: Mapping[str, Callable[[], Tensor]],
    budget: float,
    note: str = "",
    check: Check = mean_difference,
) -> Iterator[Row]:
    """Times all of them, and checks each peer's result against ours."""
    our_time, expected = best_time(ours, budget)
    yield Row(workload, OURS, our_time, note=note)
    for name, peer in peers.items():
        try:
            seconds, result = best_time(peer, budget)
        except ImportError as error:
            yield Row(workload, name, note=f"not installed: {error.name}")
            continue
        except Exception as error:  # One peer's failure must not cost the other rows.
            yield Row(workload, name, note=f"FAILED: {error!r:.100}")
            continue
        difference = check(expected, result.to(expected))
        verdict = "" if difference < _AGREEMENT else f"DISAGREES by {difference:.1e}"
        yield Row(workload, name, seconds, seconds / our_time, verdict)
