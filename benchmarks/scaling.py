"""Our ops against themselves: on ten times the points, on awkward clouds, and on one thread."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import OURS, Row, best_time, peak_memory
from p2s_fast import data, ops

# Each takes a cloud and its perturbed copy, whose spacing is about 1 / sqrt(N).
_OPS: dict[str, Callable[[Tensor, Tensor], object]] = {
    "kNN, k = 16": lambda clean, near: ops.knn(clean, clean, 16),
    "Chamfer, near": ops.chamfer,
    "ball query": lambda clean, near: ops.ball_query(clean, clean, 4 / len(clean) ** 0.5, 16),
    "field, narrow": lambda clean, near: ops.mean_shift(near, clean, 0.6 / len(clean) ** 0.5),
    "sampling": lambda clean, near: ops.farthest_points(clean, 4096),
    "normals": lambda clean, near: ops.normals(clean),
}

_AWKWARD: dict[str, Callable[[Tensor], Tensor]] = {
    "all points equal": lambda points: points[:1].repeat(len(points), 1),
    "a line": lambda points: torch.rand_like(points[:, :1]) * points.new_tensor([1, 2, -1]),
    "a plane": lambda points: (
        torch.rand_like(points[:, :2]) @ points.new_tensor([[1, 1, 0], [0, 1, 1]])
    ),
    "one far outlier": lambda points: torch.cat([points[1:], points[:1] + 1e9]),
}

_LARGE_CHAMFER = """
import torch
from p2s_fast import ops
a, b = (torch.rand(10_000_000, 3) for _ in range(2))
ops.chamfer(a.requires_grad_(), b).backward()
"""


def _peak_of_chamfer(device: torch.device) -> int:
    """On the CPU, that of the whole process."""
    if device.type == "cpu":
        return peak_memory("-c", _LARGE_CHAMFER)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with device:
        exec(_LARGE_CHAMFER, {})
    return torch.cuda.max_memory_allocated() - before


def _time(op: Callable[[Tensor, Tensor], object], clean: Tensor) -> float:
    near = clean + torch.randn_like(clean) * (0.3 / len(clean) ** 0.5)
    return best_time(partial(op, clean, near), 1)[0]


def _on_one_thread(op: Callable[[Tensor, Tensor], object], clean: Tensor) -> float:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return _time(op, clean)
    finally:
        torch.set_num_threads(threads)


def rows(device: torch.device) -> Iterator[Row]:
    torch.manual_seed(0)
    largest = data.procedural_shapes(2, 10_000_000).points[1].to(device)
    for name, op in _OPS.items():
        seconds = _time(op, largest[:100_000])
        yield Row(name, OURS, seconds, note="a torus", inputs="100k")
        for kind, make in _AWKWARD.items():
            awkward = _time(op, make(largest[:100_000]))
            yield Row(name, f"on {kind}", awkward, awkward / seconds)
        for label, size in (("1M", 1_000_000), ("10M", 10_000_000)):
            smaller, seconds = seconds, _time(op, largest[:size])
            yield Row(name, f"on {label}", seconds, seconds / smaller, "over a tenth of the points")
            if label == "1M" and device.type == "cpu" and torch.get_num_threads() > 1:
                alone = _on_one_thread(op, largest[:size])
                yield Row(name, "on 1M, one thread", alone, alone / seconds, "over all threads")
    peak = _peak_of_chamfer(device)
    yield Row("Chamfer, with backward", OURS, note=f"peak memory {peak / 1e6:.0f} MB", inputs="10M")
    if device.type == "cuda":
        a, b = torch.rand(2, 256, 2048, 3, device=device)
        seconds = best_time(partial(ops.chamfer, a, b), 1)[0]
        rate = f"{2 * 256 * 2048**2 / seconds:.2e} pairs/s, counting both directions"
        yield Row("Chamfer", OURS, seconds, note=rate, inputs="256x2048")
