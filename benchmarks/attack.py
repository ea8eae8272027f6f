"""P2S, beside the very same attack on the reference ops and the plain victim."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from benchmarks import inputs
from benchmarks.timing import OURS, Row, best_time, timed
from p2s_fast import attacks, ops, victims


def rows(device: torch.device, clouds: int, steps: int = 150) -> Iterator[Row]:
    source, dataset = inputs.clouds(clouds)
    points, labels = dataset.points.to(device), dataset.labels.to(device)
    if files := inputs.modelnet_files():
        victim = victims.load(files[1]).to(device)
    else:  # Untrained weights cost the same time.
        torch.manual_seed(0)
        victim = victims.PointNet(40).eval().to(device)
        with torch.no_grad():
            labels = victim(points).argmax(1)
    plain = nn.Sequential(victim)  # A wrapper hides the victim from its fast form.

    def run(model: nn.Module, count: int, steps: int, batch_size: int | None) -> attacks.Result:
        attack = attacks.P2S(steps=steps, patience=1)
        return attack(model, points[:count], labels[:count], seed=0, batch_size=batch_size)

    def best_batch_size() -> int | None:
        if device.type == "cuda":
            return None
        trials = {size: partial(run, plain, 16, 2, size) for size in (1, 2, 4, 8, 16)}
        return min(trials, key=lambda size: best_time(trials[size], 0)[0])

    def outcome(result: attacks.Result) -> str:
        l2 = (result.points - points).norm(dim=(1, 2))[result.success].mean()
        return f"{int(result.success.sum())} of {int(result.attacked.sum())} fooled, l2 {l2:.3f}"

    workload = f"P2S, {steps} steps"
    run(victim, clouds, 2, None)
    our_time, result = timed(partial(run, victim, clouds, steps, None))
    yield Row(workload, OURS, our_time, note=f"{outcome(result)}; {clouds} x 1024, {source}")
    for name, reference in (("our ops, plain victim", False), ("plain torch", True)):
        with ops.use_reference(reference):
            batch_size = best_batch_size()
            seconds, result = timed(partial(run, plain, clouds, steps, batch_size))
        note = outcome(result) + (f"; best batch size, {batch_size}" if batch_size else "")
        yield Row(workload, name, seconds, seconds / our_time, note)
