"""Each op, through its public call, beside its peers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks import inputs, peers
from benchmarks.timing import Row, compare
from p2s_fast import ops

Peers = dict[str, Callable[[], Tensor]]
K, SIGMA, NOISE = 16, 0.05, 0.01
EMD_PAIRS = 4


def _searches(device: torch.device, slow_peers: bool) -> dict[str, peers.Search]:
    searches: dict[str, peers.Search] = {}
    if device.type == "cpu":
        for name, search in (("pykdtree", peers.pykdtree), ("napf", peers.napf)):
            searches[name] = peers.tree_search(search, pooled=False)
            if torch.get_num_threads() > 1:
                searches[f"{name}, a thread per cloud"] = peers.tree_search(search, pooled=True)
    if slow_peers:
        searches["pykeops"] = peers.keops_search
    return {**searches, "torch.cdist": peers.cdist_search}


def _gradient(loss: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    a = a.detach().requires_grad_()
    return torch.autograd.grad(loss(a, b).sum(), a)[0]


def _on_reference(call: Callable[[], Tensor]) -> Tensor:
    with ops.use_reference():
        return call()


def rows(
    device: torch.device, batch: int, size: int, slow_peers: bool = True, budget: float = 0.7
) -> Iterator[Row]:
    """`slow_peers` adds pykeops, which compiles each formula on first use."""
    source, dataset = inputs.clouds(2 * batch, size)
    clean, other = dataset.points.to(device).split(batch)
    generator = torch.Generator().manual_seed(0)
    noisy = clean + NOISE * torch.randn(clean.shape, generator=generator).to(device)
    searches = _searches(device, slow_peers)
    race = partial(compare, budget=budget, note=f"{batch} x {size}, {source}")

    def by_search(call: Callable[[peers.Search], Tensor]) -> Peers:
        return {name: partial(call, search) for name, search in searches.items()}

    yield from race(
        f"kNN, k = {K}",
        lambda: ops.knn(clean, clean, K).distances,
        by_search(lambda search: search(clean, clean, K)[0]),
    )
    for name, cloud in (("near", noisy), ("far", other)):
        yield from race(
            f"Chamfer, {name}",
            partial(ops.chamfer, cloud, clean),
            by_search(partial(peers.chamfer, a=cloud, b=clean)),
        )
    yield from race(
        "Chamfer, with backward",
        partial(_gradient, ops.chamfer, noisy, clean),
        by_search(lambda s: _gradient(partial(peers.differentiable_chamfer, s), noisy, clean)),
    )
    yield from race(
        "Hausdorff",
        partial(ops.hausdorff, noisy, clean),
        by_search(partial(peers.hausdorff, a=noisy, b=clean)),
    )
    yield from race(
        f"normals, k = {K}",
        lambda: ops.normals(clean, K).abs(),
        by_search(lambda search: peers.normals(search, clean, K).abs()),
    )

    fields: Peers = {"torch attention": partial(peers.attention_field, noisy, clean, SIGMA)}
    if slow_peers:
        fields["pykeops"] = partial(peers.keops_field, noisy, clean, SIGMA)
    yield from race(f"field, sigma = {SIGMA}", partial(ops.mean_shift, noisy, clean, SIGMA), fields)

    zeros = clean.new_zeros(batch)
    fit = ops.Fit(clean.new_zeros((batch, size, 2)), zeros + 1, zeros.long())

    def step() -> Tensor:
        return ops.p2s_step(noisy, clean, other, rate=0.15, sigma=SIGMA, fit=fit).points.sub(noisy)

    yield from race("p2s_step", step, {"plain torch": partial(_on_reference, step)})

    solvers = {"lapx": peers.lapx, "SciPy": peers.scipy_assignment, "POT": peers.pot}
    for name, cloud in (("near", noisy), ("far", other)):
        pairs = cloud[:EMD_PAIRS], clean[:EMD_PAIRS]
        yield from race(
            f"EMD, {name}",
            partial(ops.emd, *pairs),
            {peer: partial(peers.emd, solver, *pairs) for peer, solver in solvers.items()},
            note=f"{len(pairs[0])} x {size}, {source}",
        )
