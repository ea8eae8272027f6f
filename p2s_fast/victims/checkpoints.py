"""Reads and writes victims' weights. Nothing in a file is ever run."""

import os
import pickle
import re
import warnings
from collections.abc import Mapping
from importlib import resources
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from p2s_fast.errors import InputError
from p2s_fast.victims.pointnet import PointNet

FORMAT_VERSION = 1
_VERSION_KEY = "p2s_fast_format"
_BUNDLED = Path(str(resources.files("p2s_fast.victims"))) / "weights"
_WRAPPERS = ("model_state_dict", "state_dict", "model_state", "model")

State = dict[str, Tensor]


class Layout(NamedTuple):
    """Where a checkpoint keeps each part of a PointNet; {} is a layer's number."""

    name: str
    first_number: int
    point_linear: str
    point_norm: str
    head_linear: str
    head_norm: str
    output: str


_OURS = Layout(
    "p2s_fast PointNet",
    0,
    *("pointwise.{}.linear", "pointwise.{}.norm", "head.{}.linear", "head.{}.norm", "output"),
)
_LEARNING3D = Layout(
    "learning3d PointNet",
    1,
    *("feature_model.conv{}", "feature_model.bn{}", "linear{}", "bn{}", "linear3"),
)


def bundled_names() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.safetensors"))


def load(source: str | os.PathLike[str]) -> PointNet:
    """A bundled victim, or one from a safetensors or torch file: on the CPU, in eval mode."""
    bundled = isinstance(source, str) and source in bundled_names()
    path = _BUNDLED / f"{source}.safetensors" if bundled else Path(source)
    if not path.is_file():
        raise InputError(
            f"the victim must be a checkpoint file or a bundled name "
            f"({', '.join(bundled_names())}), but there is no file {path}"
        )
    state = _read(path)
    fits = [_fit(layout, state) for layout in (_OURS, _LEARNING3D)]
    layout, model, keys = max(fits, key=lambda fit: len(state.keys() & fit[2].values()))
    if problems := _differences(model.state_dict(), keys, state):
        raise InputError(f"{path} does not fit the nearest known layout, {layout.name}: {problems}")
    model.to_empty(device="cpu").float()
    zero = torch.zeros((), dtype=torch.int64)
    model.load_state_dict({ours: state.get(theirs, zero) for ours, theirs in keys.items()})
    return model.eval()


def save(model: PointNet, path: str | os.PathLike[str], notes: Mapping[str, str] = {}) -> None:
    """Writes safetensors that `load` reads, with `notes` as their metadata."""
    metadata = {**notes, _VERSION_KEY: str(FORMAT_VERSION)}
    safetensors.torch.save_file(model.state_dict(), path, metadata)


def _read(path: Path) -> State:
    try:
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                version = (file.metadata() or {}).get(_VERSION_KEY, str(FORMAT_VERSION))
                content = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        else:
            version = str(FORMAT_VERSION)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the pickle protocol of a file that fails
                content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in either reader.
        pickled = isinstance(error, pickle.UnpicklingError) and re.search(
            r"GLOBAL (\S+)", str(error)
        )
        if pickled:
            raise InputError(
                f"{path} must hold only tensors, but holds a pickled {pickled[1]}, which could run "
                "code; save the model's state_dict() instead"
            ) from error
        raise InputError(
            f"{path} must be a .safetensors file or the output of torch.save, but is damaged or "
            "in another format"
        ) from error
    if version != str(FORMAT_VERSION):
        raise InputError(f"{path} has format {version}, and this p2s_fast reads {FORMAT_VERSION}")
    for wrapper in _WRAPPERS:
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict) or not all(isinstance(v, Tensor) for v in content.values()):
        raise InputError(
            f"{path} must hold a state dict of tensors, alone or under one of "
            f"{', '.join(_WRAPPERS)}, got a {type(content).__name__} of other things"
        )
    return {str(key).removeprefix("module."): value for key, value in content.items()}


def _fit(layout: Layout, state: State) -> tuple[Layout, PointNet, dict[str, str]]:
    """An empty model of the checkpoint's widths, and the checkpoint's key for each of its own."""

    def width(*parts: str) -> int:
        sizes = (state[f"{part}.weight"].shape for part in parts if f"{part}.weight" in state)
        return next((size[0] for size in sizes if size and size[0]), 0)

    def widths(linear: str, norm: str) -> list[int]:
        numbers = takewhile(lambda n: linear.format(n) != layout.output, count(layout.first_number))
        return list(takewhile(bool, (width(linear.format(n), norm.format(n)) for n in numbers)))

    point_widths = widths(layout.point_linear, layout.point_norm) or [1]
    head_widths = widths(layout.head_linear, layout.head_norm)
    with torch.device("meta"):
        model = PointNet(width(layout.output) or 1, point_widths, head_widths)
    prefixes = {
        ours.format(number): theirs.format(number + layout.first_number)
        for ours, theirs in zip(_OURS[2:], layout[2:], strict=True)
        for number in range(max(len(point_widths), len(head_widths)))
    }
    parts = (key.rpartition(".") for key in model.state_dict())
    return layout, model, {f"{part}.{leaf}": f"{prefixes[part]}.{leaf}" for part, _, leaf in parts}


def _differences(wanted: State, keys: dict[str, str], state: State) -> str:
    shapes = {theirs: list(wanted[ours].shape) for ours, theirs in keys.items()}
    found = {
        # Checkpoints from before torch 0.4.1 lack the counter, which eval mode does not use.
        "missing": [k for k in shapes if k not in state and not k.endswith("num_batches_tracked")],
        "unexpected": [key for key in state if key not in shapes],
        "wrong shape for": [
            f"{key} (wanted {shape}, got {list(state[key].shape)})"
            for key, shape in shapes.items()
            if key in state and list(state[key].shape) != shape
        ],
        "NaN or infinity in": [key for key, value in state.items() if not value.isfinite().all()],
    }
    return "; ".join(
        f"{kind} {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if names[3:] else "")
        for kind, names in found.items()
        if names
    )
