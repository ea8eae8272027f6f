"""Each victim's forward pass and input gradient, beside the model as it is usually written."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import inputs
from benchmarks.peers.victims import MODELS, Weights
from benchmarks.timing import OURS, Row, best_time
from p2s_fast import data, victims
from p2s_fast.victims.checkpoints.layouts import LAYOUTS

# Each one's layout, and its trained weights. Untrained ones stand in where there are none.
_VICTIMS: dict[str, tuple[str, str | Path | None]] = {
    "pointnet": ("fxia22 or yanx27 PointNet with both T-Nets", "pointnet"),
    "dgcnn": ("WangYueFt DGCNN", "dgcnn"),
    "pointconv": (
        "IF-Defense PointConv",
        Path(__file__).parents[1] / "weights/pointconv.safetensors",
    ),
    "pointnet2": ("yanx27 PointNet++", None),
}
_BATCH_SIZES = {"cpu": (1, 2, 4, 16), "cuda": (16, 64, 256)}
_CLOUDS_FOR_MEMORY = 4

Form = Callable[[Tensor], Tensor]


def _usual_form(model: victims.Classifier, name: str, sample: Tensor) -> Form:
    """The same weights, in that public layout."""
    layout, weights = next(layout for layout in LAYOUTS if layout.name == name), Weights()
    MODELS[name](weights, sample.mT)
    for part, linear, norm in layout.parts:
        ours = model.get_submodule(part).state_dict()
        if linear in layout.unbiased:
            ours["norm.running_mean"] = ours["norm.running_mean"] - ours.pop("linear.bias")
        for key, value in ours.items():
            theirs = f"{norm if key.startswith('norm.') else linear}.{key.rpartition('.')[2]}"
            weights[theirs] = value.view_as(weights[theirs])
    return lambda points: MODELS[name](weights, points.mT.contiguous())


def _gradient(form: Form, points: Tensor) -> Tensor:
    points = points.detach().requires_grad_()
    return torch.autograd.grad(form(points).logsumexp(1).sum(), points)[0]


def _peak_bytes(form: Form, points: Tensor) -> int:
    """Of tensors, besides the weights."""
    if points.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        _gradient(form, points)
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as record:
        _gradient(form, points)
    events = [event for event in record.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(torch.tensor([event.nbytes() for event in events]).cumsum(0).max())


def _per_cloud(form: Form, points: Tensor) -> tuple[float, int]:
    """Seconds, at the best batch size."""
    times = []
    for size in _BATCH_SIZES[points.device.type]:
        try:
            times.append((best_time(partial(_gradient, form, points[:size]), 0.5)[0] / size, size))
        except torch.OutOfMemoryError:
            break
    return min(times)


def rows(device: torch.device, only: str = "") -> Iterator[Row]:
    points = inputs.clouds(_BATCH_SIZES[device.type][-1])[1].points.to(device)
    few = points[:_CLOUDS_FOR_MEMORY]
    for name, (layout, source) in _VICTIMS.items():
        if only.lower() not in name:
            continue
        model = (victims.load(source) if source else victims.build(name, 40).eval()).to(device)
        with victims.borrowed(model, few):
            fast, usual = victims.fast_form(model), _usual_form(model, layout, few[:1])
            peers: dict[str, Form] = {
                "as usually written": usual,
                "our plain form": model.requires_grad_(False),
            }
            if device.type == "cuda":
                peers["torch.compile"] = torch.compile(usual, dynamic=False)
            (ours, size), peak = _per_cloud(fast, points), _peak_bytes(fast, few)
            workload = f"{name}, with backward, per cloud"
            yield Row(workload, OURS, ours, note=f"batch {size}; {peak / len(few) / 1e6:.1f} MB")
            for title, form in peers.items():
                (seconds, size), used = _per_cloud(form, points), _peak_bytes(form, few)
                note = f"batch {size}; {used / len(few) / 1e6:.1f} MB, {used / peak:.1f}x ours"
                # A near tie between neighbours may fall either way, which moves a logit a little.
                if (gap := float((form(few) - fast(few)).abs().median())) > 1e-2:
                    note = f"DISAGREES by {gap:.1e}"
                yield Row(workload, title, seconds, seconds / ours, note)


@torch.no_grad()
def accuracy_rows(device: torch.device, only: str = "") -> Iterator[Row]:
    """On ModelNet40's test set: the plain form's accuracy, and how often the fast form agrees."""
    files = inputs.modelnet_files()
    if files is None:
        yield Row("accuracy", OURS, note="skipped: ModelNet40 is absent; set P2S_DATA")
        return
    dataset = data.read_dataset(files[0])
    points, labels = dataset.points.to(device), dataset.labels.to(device)
    for name, (_, source) in _VICTIMS.items():
        if source is None or only.lower() not in name:
            continue
        model = victims.load(source).to(device)
        with victims.borrowed(model, points):
            plain, fast = (
                torch.cat([form(batch).argmax(1) for batch in points.split(size)])
                for form, size in ((model, 1), (victims.fast_form(model), 16))
            )
        right, alike = (int((plain == other).sum()) for other in (labels, fast))
        note = f"{right / len(labels):.2%}; the fast form agrees on {alike} of {len(labels)}"
        yield Row(f"{name}, accuracy", OURS, note=note)
