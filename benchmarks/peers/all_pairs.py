"""torch and KeOps, which compare all pairs of points on either device."""

from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from benchmarks.peers.base import Field, Peer, Search


def _least(matrix: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values, indices = matrix.min(-1, keepdim=True) if k == 1 else matrix.topk(k, largest=False)
    return values, indices


def _cdist(queries: Tensor, points: Tensor, k: int, radius: float) -> tuple[Tensor, Tensor]:
    distances, indices = _least(torch.cdist(queries, points), k)
    return distances.square(), indices


def _addmm(queries: Tensor, points: Tensor, k: int, radius: float) -> tuple[Tensor, Tensor]:
    """A cloud at a time, so that its matrix stays in cache."""
    pairs = zip(queries, points, strict=True)
    found = [_least(torch.addmm(p.square().sum(1), q, p.T, alpha=-2), k) for q, p in pairs]
    scores, indices = map(torch.stack, zip(*found, strict=True))
    return scores + queries.square().sum(2, keepdim=True), indices


def _differences(queries: Tensor, points: Tensor, k: int, radius: float) -> tuple[Tensor, Tensor]:
    return _least((queries[:, :, None] - points[:, None]).square().sum(3), k)


def _softmax_field(queries: Tensor, points: Tensor, sigma: float) -> Tensor:
    offsets = points.mT[:, None] - queries[..., None]
    weights = (offsets.square().sum(2, keepdim=True) * (-0.5 / sigma**2)).softmax(3)
    return (weights * offsets).sum(3)


@cache
def _compiler(function: Callable[..., Any], shapes: tuple[Any, ...]) -> Callable[..., Any]:
    torch.compiler.reset()  # After a few shapes, torch would fall back to eager mode.
    return torch.compile(function, dynamic=False)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(a: Tensor, b: Tensor, *options: float) -> Any:
        return _compiler(function, tuple(sorted([a.shape, b.shape])) + options)(a, b, *options)

    return call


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


def keops_search(queries: Tensor, points: Tensor, k: int, radius: float) -> tuple[Tensor, Tensor]:
    matrix = _keops_distances(queries, points)
    distances, indices = matrix.min_argmin(dim=2) if k == 1 else matrix.Kmin_argKmin(k, dim=2)
    return distances, indices


def keops_field(queries: Tensor, points: Tensor, sigma: float) -> Tensor:
    weights = (_keops_distances(queries, points) * (-0.5 / sigma**2)).exp()
    homogeneous = pad(points, (0, 1), value=1).unsqueeze(1)
    sums: Tensor = (weights * _lazy_tensor(points.is_cuda)(homogeneous)).sum(dim=2)
    return sums[..., :3] / sums[..., 3:] - queries


def _attention(queries: Tensor, points: Tensor, sigma: float) -> Tensor:
    """-|q - p|²/2 is q·p - |p|²/2 plus a term that the softmax cancels: attention in four axes."""
    keys = torch.cat([points, points.square().sum(2, keepdim=True) / -2], 2).unsqueeze(1)
    extended = pad(queries, (0, 1), value=1).unsqueeze(1)
    means = scaled_dot_product_attention(extended, keys, keys, scale=sigma**-2)
    return means.squeeze(1)[..., :3] - queries


def searches(on_gpu: bool) -> list[Peer[Search]]:
    if on_gpu:
        return [
            Peer("torch.cdist", _cdist, most_pairs=2**32),
            Peer("torch.compile", _compiled(_differences), most_pairs=2**32, dimensions=(3, 3)),
            Peer("pykeops", keops_search, most_pairs=2**41),
        ]
    return [
        Peer("torch.cdist", _cdist, most_pairs=2**23),
        Peer("torch.addmm", _addmm, most_pairs=2**25),
        Peer("pykeops", keops_search, most_pairs=2**25, least_clouds=32, dimensions=(3, 3)),
    ]


def fields(on_gpu: bool) -> list[Peer[Field]]:
    peers: list[Peer[Field]] = [
        Peer(
            "torch attention", _attention, most_pairs=2**36 if on_gpu else 2**27, most_points=2**14
        ),
        Peer(
            "pykeops",
            keops_field,
            most_pairs=2**41 if on_gpu else 2**25,
            least_clouds=1 if on_gpu else 32,
        ),
    ]
    if on_gpu:
        peers.append(Peer("torch.compile", _compiled(_softmax_field), most_pairs=2**32))
    return peers
