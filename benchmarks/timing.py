"""Wall-clock times, and rows of the table."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

OURS = "p2s_fast"
# Peers that use the matrix-product form of the distance are off by nearly this.
_AGREEMENT = 1e-3

T = TypeVar("T")


@dataclass
class Row:
    workload: str
    name: str
    seconds: float | None = None
    ratio: float | None = None  # its time over ours
    note: str = ""

    def __str__(self) -> str:
        workload = self.workload if self.name == OURS else ""
        milliseconds = "" if self.seconds is None else f"{1e3 * self.seconds:.3f}"
        ratio = "" if self.ratio is None else f"{self.ratio:.1f}x"
        return f"{workload:26}{self.name:34}{milliseconds:>11}{ratio:>9}  {self.note}".rstrip()


def timed(call: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def best_time(call: Callable[[], T], budget: float) -> tuple[float, T]:
    """The best of at least two runs after a warm-up, and of more while `budget` seconds last."""
    _, result = timed(call)
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        times.append(timed(call)[0])
    return min(times), result


def compare(
    workload: str,
    ours: Callable[[], Tensor],
    peers: Mapping[str, Callable[[], Tensor]],
    budget: float,
    note: str = "",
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
        difference = (result.to(expected) - expected).abs().mean() / expected.abs().mean()
        verdict = "" if difference < _AGREEMENT else f"DISAGREES by {difference:.1e}"
        yield Row(workload, name, seconds, seconds / our_time, verdict)
