"""Whole datasets: the paper's metrics, the matrix of Chamfer distances, and sets under EMD.

Peers would take many minutes, so they and we are compared on a sample, and their time on the whole
is in proportion to that.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from benchmarks import inputs
from benchmarks.emd import NOISE
from benchmarks.peers import scores
from benchmarks.peers.assignment import EXACT, Distance
from benchmarks.timing import OURS, Row, best_time, compare
from p2s_fast import metrics, ops

Sample = tuple[Tensor, Tensor]


def _beside_a_sample(
    workload: str,
    whole: Callable[[], object],
    ours: Distance,
    peers: Mapping[str, Distance],
    sample: Sample,
    share: float,
) -> Iterator[Row]:
    seconds = best_time(whole, 0)[0]
    yield Row(workload, OURS, seconds)
    calls = {name: partial(peer, *sample) for name, peer in peers.items()}
    for row in list(compare(workload, partial(ours, *sample), calls, 0))[1:]:
        if row.seconds:
            total, note = row.seconds / share, row.note or f"from {share:.2%} of the pairs"
            row = replace(row, seconds=total, ratio=total / seconds, note=note)
        yield row


def _six(clean: Tensor, adversarial: Tensor) -> Tensor:
    found = metrics.imperceptibility(clean, adversarial)
    return torch.stack([found[name] for name in metrics.PAPER_UNITS], 1)


def _pairs(clean: Tensor, source: str) -> Iterator[Row]:
    adversarial, few = clean + NOISE * torch.randn_like(clean), min(len(clean), 128)
    yield from _beside_a_sample(
        f"imperceptibility, {len(clean)} pairs, {source}",
        partial(metrics.imperceptibility, clean, adversarial),
        _six,
        {"cdist and torch-linear-assignment": scores.six_on_gpu}
        if clean.is_cuda
        else {"SciPy": scores.six_on_scipy},
        (clean[:few], adversarial[:few]),
        few / len(clean),
    )


def _matrix(a: Tensor, b: Tensor) -> Iterator[Row]:
    few = min(len(a), 60)
    yield from _beside_a_sample(
        f"pairwise Chamfer, {len(a)} x {len(b)}",
        partial(metrics.pairwise, a, b),
        metrics.pairwise,
        {"cdist": scores.chamfers_on_cdist}
        if a.is_cuda
        else {"pykdtree": scores.chamfers_on_pykdtree},
        (a[:few], b[:few]),
        few**2 / (len(a) * len(b)),
    )


def _sets(a: Tensor, b: Tensor) -> Iterator[Row]:
    """A peer solves each pair of the union once."""
    union = torch.cat([a, b])
    pairs = torch.triu_indices(len(union), len(union), 1, device=a.device)
    some = pairs[:, torch.randperm(pairs.shape[1])[:64]]
    name = "torch-linear-assignment" if a.is_cuda else "POT"
    yield from _beside_a_sample(
        f"set metrics by EMD, {len(a)} and {len(b)}",
        partial(metrics.set_metrics, a, b, "emd"),
        ops.emd,
        {name: EXACT[a.device.type][name]},
        (union[some[0]], union[some[1]]),
        some.shape[1] / pairs.shape[1],
    )


def rows(
    device: torch.device, pairs: int = 2468, side: int = 400, size: int = 1024
) -> Iterator[Row]:
    torch.manual_seed(0)
    source, dataset = inputs.clouds(pairs, size)
    clouds = dataset.points.to(device)
    yield from _pairs(clouds, source)
    yield from _matrix(clouds[:side], clouds[-side:])
    yield from _sets(clouds[: side // 4], clouds[-(side // 4) :])
