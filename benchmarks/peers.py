"""Other libraries' ways to the same results. Tree builds, cost matrices and conversions count."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
# (queries, points, k) to squared distances and indices [B, N, k].
Search = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]
OneSearch = Callable[[Array, Array, int], tuple[Array, Array]]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())


def _each_pair(
    solve: Callable[[Array, Array], Any], a: Tensor, b: Tensor, pooled: bool
) -> list[Any]:
    pairs = a.detach().cpu().numpy(), b.detach().cpu().numpy()
    return list(_pool().map(solve, *pairs) if pooled else map(solve, *pairs))


def pykdtree(queries: Array, points: Array, k: int) -> tuple[Array, Array]:
    from pykdtree.kdtree import KDTree

    distances, indices = KDTree(points).query(queries, k=k, sqr_dists=True)
    return distances, indices


def napf(queries: Array, points: Array, k: int) -> tuple[Array, Array]:
    from napf import KDT

    distances, indices = KDT(points).knn_search(queries, k, 1)
    return distances, indices


def tree_search(search: OneSearch, pooled: bool) -> Search:
    """A tree per cloud; `pooled` shares the clouds among threads."""

    def batched(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
        found = _each_pair(lambda q, p: search(q, p, k), queries, points, pooled)
        distances, indices = (np.stack(part) for part in zip(*found, strict=True))
        shape = (*queries.shape[:2], k)
        return torch.from_numpy(distances).view(shape), torch.from_numpy(indices).view(shape)

    return batched


def cdist_search(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    matrix = torch.cdist(queries, points)
    found = matrix.min(2, keepdim=True) if k == 1 else matrix.topk(k, largest=False)
    return found.values.square(), found.indices


@cache
def _lazy_tensor(on_gpu: bool) -> Any:
    with redirect_stdout(StringIO()):
        import pykeops
        from pykeops.torch import LazyTensor

    pykeops.set_verbose(False)
    if on_gpu and not pykeops.config.gpu_available:  # It would fall back to the CPU in silence.
        raise ImportError(name="pykeops with CUDA")
    return LazyTensor


def _keops_distances(queries: Tensor, points: Tensor) -> Any:
    lazy = _lazy_tensor(queries.is_cuda)
    return lazy(queries.unsqueeze(2)).sqdist(lazy(points.unsqueeze(1)))


def keops_search(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    matrix = _keops_distances(queries.detach(), points.detach())
    distances, indices = matrix.min_argmin(dim=2) if k == 1 else matrix.Kmin_argKmin(k, dim=2)
    return distances, indices


def chamfer(search: Search, a: Tensor, b: Tensor) -> Tensor:
    return search(a, b, 1)[0].mean((1, 2)) + search(b, a, 1)[0].mean((1, 2))


def hausdorff(search: Search, a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([search(a, b, 1)[0], search(b, a, 1)[0]], 1).amax((1, 2)).sqrt()


def differentiable_chamfer(search: Search, a: Tensor, b: Tensor) -> Tensor:
    def one_way(queries: Tensor, points: Tensor) -> Tensor:
        nearest = search(queries.detach(), points.detach(), 1)[1].long().expand(-1, -1, 3)
        return (points.gather(1, nearest) - queries).square().mean((1, 2)) * 3

    return one_way(a, b) + one_way(b, a)


def normals(search: Search, points: Tensor, k: int) -> Tensor:
    indices = search(points, points, k + 1)[1][..., 1:].long()
    patches = points.gather(1, indices.flatten(1)[..., None].expand(-1, -1, 3)).unflatten(
        1, (-1, k)
    )
    patches -= patches.mean(2, keepdim=True)
    least: Tensor = torch.linalg.eigh(patches.mT @ patches).eigenvectors[..., 0]
    return least


def attention_field(queries: Tensor, points: Tensor, sigma: float) -> Tensor:
    """-|q - p|²/2 is q·p - |p|²/2 plus a term that the softmax cancels: attention in four axes."""
    keys = torch.cat([points, points.square().sum(2, keepdim=True) / -2], 2).unsqueeze(1)
    extended = torch.nn.functional.pad(queries, (0, 1), value=1).unsqueeze(1)
    means = torch.nn.functional.scaled_dot_product_attention(extended, keys, keys, scale=sigma**-2)
    return means.squeeze(1)[..., :3] - queries


def keops_field(queries: Tensor, points: Tensor, sigma: float) -> Tensor:
    weights = (_keops_distances(queries, points) * (-0.5 / sigma**2)).exp()
    homogeneous = torch.nn.functional.pad(points, (0, 1), value=1).unsqueeze(1)
    sums: Tensor = (weights * _lazy_tensor(points.is_cuda)(homogeneous)).sum(dim=2)
    return sums[..., :3] / sums[..., 3:] - queries


def lapx(cost: Array) -> float:
    from lap import lapjvh

    return float(np.take_along_axis(cost, lapjvh(cost, return_cost=False)[1][:, None], 1).mean())


def scipy_assignment(cost: Array) -> float:
    from scipy.optimize import linear_sum_assignment

    return float(cost[linear_sum_assignment(cost)].mean())


def pot(cost: Array) -> float:
    from ot import emd2

    return float(emd2([], [], cost, numItermax=10**9))


def emd(solver: Callable[[Array], float], a: Tensor, b: Tensor) -> Tensor:
    from scipy.spatial.distance import cdist

    pooled = torch.get_num_threads() > 1
    return torch.tensor(_each_pair(lambda p, q: solver(cdist(p, q)), a, b, pooled))
