"""Each geometry op, through its public call, beside its peers."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks import workloads
from benchmarks.peers import all_pairs, cpu, formulas, gpu
from benchmarks.peers.base import Peer, Search
from benchmarks.timing import OURS, Check, Row, compare, mean_difference
from benchmarks.workloads import Workload
from p2s_fast import ops

K = 16
WIDE_SIGMA = 0.05
# Above this, a tree takes minutes on two different shapes, and torch gigabytes for a backward pass.
_MOST_POINTS_FOR_SLOW_RACES = 200_000


@dataclass(frozen=True)
class Race:
    """`ours` and each peer are called with `arguments`."""

    name: str
    arguments: tuple[Any, ...]
    ours: Callable[..., Tensor]
    peers: list[Peer[Any]]
    check: Check = mean_difference

    def with_backward(self) -> "Race":
        def gradient(call: Callable[..., Tensor], first: Tensor, *others: Any) -> Tensor:
            first = first.detach().requires_grad_()
            return torch.autograd.grad(call(first, *others).sum(), first)[0]

        peers = [replace(peer, call=partial(gradient, peer.call)) for peer in self.peers]
        ours = partial(gradient, self.ours)
        return Race(f"{self.name}, with backward", self.arguments, ours, peers, _most_agree)


def _most_agree(ours: Tensor, theirs: Tensor) -> float:
    """For results that a tie between neighbours changes wholly, at a few points."""
    errors = (ours - theirs).abs().flatten()
    return float(errors.kthvalue(max(1, len(errors) * 3 // 4)).values / ours.abs().mean())


def _same_axes(ours: Tensor, theirs: Tensor) -> float:
    """Loose enough for Open3D, whose patches differ by a point: half are within 8 degrees."""
    return float(1 - (ours * theirs).sum(2).abs().median()) / 10


def _same_cover(points: Tensor, ours: Tensor, theirs: Tensor) -> float:
    """A peer may start elsewhere, so it is held to our samples from its own start."""
    chosen = ops.gather(points, theirs.long())
    restarted = torch.cat([chosen[:, :1], points], 1)
    expected = ops.gather(restarted, ops.farthest_points(restarted, ours.shape[1]))
    covers = (ops.chamfer(points, samples, directed=True) for samples in (expected, chosen))
    return mean_difference(*covers) / 10


def _searches(device: torch.device) -> list[Peer[Search]]:
    on_gpu = device.type == "cuda"
    return [*(gpu if on_gpu else cpu).searches(), *all_pairs.searches(on_gpu)]


def _by(
    formula: Callable[..., Tensor], searches: list[Peer[Any]], note: str = ""
) -> list[Peer[Any]]:
    return [replace(s, name=s.name + note, call=partial(formula, s.call)) for s in searches]


def _knn(query: Tensor, points: Tensor, k: int) -> Tensor:
    return ops.knn(query, points, k).distances


def _step(
    field: Callable[..., Tensor] | None, points: Tensor, clean: Tensor, sigma: float, *state: Any
) -> Tensor:
    """Ours, or the plain-torch step on a peer's field."""
    gradient, fit = state
    source: dict[str, Any] = {"field": field(points, clean, sigma)} if field else {"sigma": sigma}
    with ops.use_reference(field is not None):
        return ops.p2s_step(points, clean, gradient, rate=0.15, fit=fit, **source).points


def _races(load: Workload) -> Iterator[Race]:
    clean, near, on_gpu = load.clean, load.near, load.clean.is_cuda
    batch, size, _ = clean.shape
    equal, moderate = near.shape == clean.shape, on_gpu or size <= _MOST_POINTS_FOR_SLOW_RACES
    searches = _searches(clean.device)
    asking = clean if equal else near

    knn = Race(f"kNN, k = {K}", (asking, clean, K), _knn, _by(formulas.distances, searches))
    yield knn
    chamfer = Race("Chamfer, near", (near, clean), ops.chamfer, _by(formulas.chamfer, searches))
    yield chamfer
    yield chamfer.with_backward()
    if moderate:
        yield replace(chamfer, name="Chamfer, far", arguments=(load.far, clean))
        yield replace(knn, arguments=(near, clean, K)).with_backward()
    yield Race("Hausdorff", (near, clean), ops.hausdorff, _by(formulas.hausdorff, searches))
    yield Race(
        "ball query",
        (asking, clean, load.radius, K),
        lambda *arguments: ops.ball_query(*arguments).distances,
        _by(lambda search, a, b, radius, k: search(a, b, k, radius)[0], searches),
        lambda *found: mean_difference(*(x.clamp(max=load.radius**2) for x in found)),
    )

    fields = all_pairs.fields(on_gpu)
    if size <= 2048:
        yield Race(
            f"field, sigma = {WIDE_SIGMA}", (near, clean, WIDE_SIGMA), ops.mean_shift, fields
        )
    fields = fields + _by(formulas.narrow_field, searches, f", {formulas.FIELD_NEIGHBOURS} nearest")
    field = Race("field, narrow", (near, clean, load.sigma), ops.mean_shift, fields, _most_agree)
    yield field
    if moderate:
        yield field.with_backward()
    if not equal:
        return

    zeros = clean.new_zeros(batch)
    fit = ops.Fit(clean.new_zeros((batch, size, 2)), zeros + 1, zeros.long())
    steps = [replace(peer, call=partial(_step, peer.call)) for peer in fields]
    yield Race(
        "p2s_step",
        (near, clean, load.sigma, load.far, fit),
        partial(_step, None),
        steps,
        lambda ours, theirs: _most_agree(ours - near, theirs - near),
    )
    samplers, count = (gpu if on_gpu else cpu).samplers(), min(size // 2, 4096)
    yield Race(
        "sampling", (clean, count), ops.farthest_points, samplers, partial(_same_cover, clean)
    )
    fitted = _by(formulas.normals, searches) + ([] if on_gpu else cpu.normals())
    yield Race("normals", (clean, K), ops.normals, fitted, _same_axes)
    if moderate:
        yield Race(
            "curvature", (near, K), ops.curvature, _by(formulas.curvature, searches), _most_agree
        )
        yield Race("GR", (near, K), ops.geometric_regularity, _by(formulas.regularity, searches))
        yield Race(
            "GeoA3 curvature",
            (near, K, ops.normals(clean)),
            lambda points, k, normals: ops.curvature(points, k, normals=normals),
            _by(formulas.curvature, searches),
        ).with_backward()


def _feature_races(device: torch.device) -> Iterator[tuple[str, Race]]:
    peers = _by(formulas.distances, _searches(device))
    for dimension in (64, 128, 512):
        points = workloads.features(8, 1024, dimension).to(device)
        yield f"8x1024x{dimension}", Race("kNN of features", (points, points, 20), _knn, peers)


def _run(
    race: Race, inputs: str, source: str, budget: float, left_out: Collection[str]
) -> Iterator[Row]:
    clouds = [x for x in race.arguments[:2] if isinstance(x, Tensor)]
    peers = {
        peer.name: partial(peer.call, *race.arguments)
        for peer in race.peers
        if peer.suits(clouds[0], clouds[-1]) and peer.name.split(",")[0] not in left_out
    }
    ours, points = partial(race.ours, *race.arguments), clouds[-1].shape[:2].numel()
    for row in compare(race.name, ours, peers, budget, source, race.check):
        yield replace(row, inputs=inputs, points=points)


NAMES = [*workloads.WORKLOADS, "features"]


def rows(
    device: torch.device,
    names: Collection[str] = NAMES,
    only: str = "",
    budget: float = 0.3,
    left_out: Collection[str] = (),
) -> Iterator[Row]:
    """Times the ops whose names hold `only` on the named inputs, without the peers `left_out`."""
    for name in names:
        if name == "features":
            source, races = "procedural shapes", _feature_races(device)
        else:
            try:
                load = workloads.WORKLOADS[name](device)
            except FileNotFoundError:
                yield Row("all ops", OURS, note="skipped: it is absent; set P2S_DATA", inputs=name)
                continue
            source, races = load.source, ((name, race) for race in _races(load))
        for inputs, race in races:
            if only.lower() in race.name.lower():
                yield from _run(race, inputs, source, budget, left_out)
