"""EMD by exact solvers on a cost matrix, whose time counts, and by Sinkhorn's method."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.cpu import Array, each_cloud

# Two batches of clouds to a distance [B].
Distance = Callable[[Tensor, Tensor], Tensor]


def _cost(a: Array, b: Array) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(a, b))


def _lapx(a: Array, b: Array, cost: Callable[[Array, Array], Array] = _cost) -> Array:
    from lap import lapjvh

    return np.asarray(lapjvh(cost(a, b), return_cost=False)[1])


def _rough_cost(a: Array, b: Array) -> Array:
    """By a matrix product in float32: quicker, and off by about 1e-5."""
    return torch.cdist(torch.from_numpy(a), torch.from_numpy(b)).numpy()


def by_scipy(a: Array, b: Array) -> Array:
    from scipy.optimize import linear_sum_assignment

    return np.asarray(linear_sum_assignment(_cost(a, b))[1])


def _pot(a: Array, b: Array) -> Array:
    from ot import emd

    return np.asarray(emd([], [], _cost(a, b), numItermax=10**9).argmax(1))


def _matched(a: Tensor, b: Tensor, matching: Tensor) -> Tensor:
    distances: Tensor = (a - b.gather(1, matching[..., None].expand_as(b))).norm(dim=2)
    return distances.mean(1)


def _on_cpu(match: Callable[[Array, Array], Array], a: Tensor, b: Tensor) -> Tensor:
    """These solvers release the interpreter's lock, so the pairs are shared among threads."""
    matchings = each_cloud(match, torch.get_num_threads() > 1, a, b)
    return _matched(a, b, torch.from_numpy(np.stack(matchings)).long())


def _torch_linear_assignment(a: Tensor, b: Tensor) -> Tensor:
    from torch_linear_assignment import batch_linear_assignment

    return _matched(a, b, batch_linear_assignment(torch.cdist(a.detach(), b.detach())))


def sinkhorn(a: Tensor, b: Tensor, blur: float, scaling: float) -> Tensor:
    from geomloss import SamplesLoss

    loss = SamplesLoss("sinkhorn", p=1, blur=blur, scaling=scaling, backend="tensorized")
    values: Tensor = loss(a, b)
    return values


EXACT: dict[str, dict[str, Distance]] = {
    "cpu": {
        "lapx": partial(_on_cpu, _lapx),
        "lapx, float32 costs": partial(_on_cpu, partial(_lapx, cost=_rough_cost)),
        "POT": partial(_on_cpu, _pot),
        "SciPy": partial(_on_cpu, by_scipy),
    },
    "cuda": {"torch-linear-assignment": _torch_linear_assignment},
}
