"""EMD, through its public call, beside exact solvers and Sinkhorn's method."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from benchmarks import inputs
from benchmarks.peers.assignment import EXACT, Distance, sinkhorn
from benchmarks.timing import OURS, Row, best_time, compare
from p2s_fast import ops

NOISE, HEAVY_NOISE, TOLERANCE = 0.01, 0.05, 0.01
# Pairs, points, and whether the backward pass counts.
SIZES = ((128, 128, False), (16, 1024, False), (2, 4096, False), (32, 2048, True))
# On two shapes of more points than this, a CPU's other solvers take several times as long as POT.
_POT_ALONE_ABOVE = 1024


def _run(distance: Distance, a: Tensor, b: Tensor, backward: bool) -> Tensor:
    if not backward:
        return distance(a, b)
    a, b = a.detach().requires_grad_(), b.detach().requires_grad_()
    values = distance(a, b)
    torch.autograd.grad(values.sum(), (a, b))
    return values.detach()


def _races(
    batch: int, size: int, backward: bool, device: torch.device, budget: float
) -> Iterator[Row]:
    source, dataset = inputs.clouds(2 * batch + 1, size)
    # The odd offset puts each procedural shape against one of another class.
    clean, other = dataset.points[:batch].to(device), dataset.points[-batch:].to(device)
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(clean.shape, generator=generator).to(device)
    order = torch.randperm(size, generator=generator)
    title = f"{batch}x{size} EMD{' with backward' if backward else ''}"

    def race(kind: str, cloud: Tensor, peers: dict[str, Distance]) -> list[Row]:
        run = partial(_run, a=cloud, b=clean, backward=backward)
        theirs = {name: partial(run, peer) for name, peer in peers.items()}
        return list(compare(f"{title}, {kind}", partial(run, ops.emd), theirs, budget, source))

    peers = EXACT[device.type]
    for sigma in (NOISE, HEAVY_NOISE) if size == 1024 else (NOISE,):
        yield from race(f"noise {sigma}", (clean + sigma * noise)[:, order], peers)
    if device.type == "cpu" and size > _POT_ALONE_ABOVE:
        peers = {"POT": peers["POT"]}
    ours, *theirs = race("two shapes", other, peers)
    yield from (ours, *theirs)

    loose = partial(_run, partial(ops.emd, tolerance=TOLERANCE), other, clean, backward)
    workload, seconds = f"{ours.workload}, 1%", best_time(loose, budget)[0]
    yield Row(workload, OURS, seconds, note=source)
    yield from (Row(workload, r.name, r.seconds, r.seconds / seconds) for r in theirs if r.seconds)
    if size == 1024:
        few = batch if device.type == "cuda" else 2
        yield from _at_equal_error(other[:few], clean[:few], budget)


def _at_equal_error(a: Tensor, b: Tensor, budget: float) -> Iterator[Row]:
    """Sinkhorn's error is measured, and we are then asked to certify no more than that."""
    exact = ops.emd(a, b)
    for blur, scaling in ((0.01, 0.5), (0.001, 0.9)):
        workload = f"{len(a)}x{a.shape[1]} EMD at the error of blur {blur}"
        try:
            seconds, values = best_time(partial(sinkhorn, a, b, blur, scaling), budget)
        except ImportError as error:
            yield Row(workload, "GeomLoss", note=f"not installed: {error.name}")
            return
        gap = float((values / exact - 1).abs().mean())
        ours = best_time(partial(ops.emd, a, b, tolerance=gap), budget)[0]
        yield Row(workload, OURS, ours)
        yield Row(workload, "GeomLoss", seconds, seconds / ours, f"off by {gap:.2%}")


def rows(
    device: torch.device, sizes: Sequence[tuple[int, int, bool]] = SIZES, budget: float = 0.5
) -> Iterator[Row]:
    for batch, size, backward in sizes:
        yield from _races(batch, size, backward, device, budget)
