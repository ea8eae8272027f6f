"""Each attack, beside the very same attack on the reference ops and the plain victim."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks import inputs
from benchmarks.timing import OURS, Row, best_time, timed
from p2s_fast import attacks, ops, victims
from p2s_fast.experiments.reproduce import default_victims


def rows(device: torch.device, clouds: int, steps: int = 50, only: str = "") -> Iterator[Row]:
    """Every attack on the first victim, and P2S on the others."""
    points = inputs.clouds(clouds)[1].points.to(device)
    files = inputs.modelnet_files()
    for place, source in enumerate([*(files or ())[1:], *default_victims()]):
        victim = victims.load(source).to(device)
        name = "learning3d's PointNet" if files and not place else type(victim).__name__
        for title in ["p2s"] if place else attacks.BY_NAME:
            attack = attacks.named(title, steps=steps, patience=1)
            # A graph network is ten times as slow, and gains nothing from a batch on a CPU.
            few = points.is_cpu and not isinstance(victim, victims.PointNet)
            if only.lower() in (workload := f"{title} on {name}").lower():
                yield from _raced(workload, attack, victim, points[: 1 if few else None])
        if not place and only in "overhead":
            yield from _overheads(victim, points)


def _raced(
    workload: str, attack: attacks.Attack, victim: nn.Module, points: Tensor
) -> Iterator[Row]:
    plain = nn.Sequential(victim)  # This hides the victim from its fast form.
    brief = replace(attack, steps=2, field=None)

    def best_batch_size() -> int | None:
        sizes = [size for size in (1, 2, 4) if size <= len(points)]
        trials = {size: partial(brief, plain, points[:4], batch_size=size) for size in sizes}
        return None if points.is_cuda else min(trials, key=lambda size: timed(trials[size])[0])

    def outcome(result: attacks.Result) -> str:
        l2 = (result.points - points).norm(dim=(1, 2))[result.success].mean()
        return f"{int(result.success.sum())} of {len(points)} fooled, l2 {l2:.3f}"

    replace(attack, steps=2)(victim, points[:1])
    our_time, result = timed(partial(attack, victim, points, seed=0))
    yield Row(
        workload, OURS, our_time, note=f"{outcome(result)}, {int(result.passes.sum())} passes"
    )
    with ops.use_reference():
        batch_size = best_batch_size()
        seconds, result = timed(partial(attack, plain, points, seed=0, batch_size=batch_size))
    yield Row(workload, "plain torch", seconds, seconds / our_time, outcome(result))


def _overheads(victim: nn.Module, points: Tensor) -> Iterator[Row]:
    """What is spent besides the victim's own passes."""

    def next_to_nothing(clouds: Tensor) -> Tensor:
        return nn.functional.pad(clouds.flatten(1)[:, :39].tanh(), (1, 0), value=1.01)

    for title in ("p2s-min", "p2s"):
        short, long = (
            best_time(
                partial(attacks.named(title, steps=n, patience=1), next_to_nothing, points), 0
            )
            for n in (1, 51)
        )
        note = "for each cloud, without the victim"
        yield Row(f"a step of {title}", OURS, (long[0] - short[0]) / 50 / len(points), note=note)

    guided, bare = (
        best_time(partial(attacks.named("p2s", patience=1, field=field), victim, points), 0)[0]
        for field in ("learned", "none")
    )
    yield Row("p2s, with the learned field", OURS, guided, note=f"{guided / bare - 1:+.1%}")

    batch = points[torch.arange(32) % len(points)]
    labels = torch.zeros(32, dtype=torch.int64, device=points.device)
    pgd = attacks.PGD(budget=0.02, norm="linf", steps=7)
    whole = best_time(partial(pgd.perturb, victim, batch, labels), 1)[0]
    # On one tiny cloud, a call of one step is all fixed cost, and a little more.
    fixed = best_time(partial(replace(pgd, steps=1).perturb, victim, batch[:1, :8], labels[:1]), 1)[
        0
    ]
    note = f"fixed cost at most {fixed / whole:.1%}"
    yield Row("perturb, 7 steps on 32 clouds", OURS, whole, note=note)
