"""Recognises a checkpoint by its keys and shapes, and loads it strictly."""

import json
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from p2s_fast.errors import InputError
from p2s_fast.victims.checkpoints.files import State, read
from p2s_fast.victims.checkpoints.layouts import LAYOUTS, Layout
from p2s_fast.victims.models import Classifier, from_description

_BUNDLED = Path(str(resources.files("p2s_fast.victims"))) / "weights"
_DESCRIPTION = "_extra_state"
# Checkpoints from before torch 0.4.1 lack it, and eval mode does not use it.
_COUNTER = "num_batches_tracked"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.safetensors"))


def load(source: str | os.PathLike[str], *, neighbours: int | None = None) -> Classifier:
    """A bundled victim, or one from a safetensors or torch file: on the CPU, in eval mode.

    Public DGCNN checkpoints do not hold their number of `neighbours`, which is taken to be 20.
    """
    bundled = isinstance(source, str) and source in bundled_names()
    path = _BUNDLED / f"{source}.safetensors" if bundled else Path(source)
    if not path.is_file():
        raise InputError(
            f"the victim must be a checkpoint file or a bundled name "
            f"({', '.join(bundled_names())}), but there is no file {path}"
        )
    state, class_names = read(path)
    fit = _as_described(path, state) if _DESCRIPTION in state else _nearest(state)
    if fit.problems:
        raise InputError(f"{path} does not fit the nearest known layout, {fit.name}: {fit}")
    description = fit.empty.description
    if neighbours is not None:
        if "neighbours" not in description:
            raise InputError(f"neighbours is a setting of DGCNN, but {path} is a {fit.name}")
        description = {**description, "neighbours": neighbours}
    model = _empty(description).to_empty(device="cpu").float()
    model.load_state_dict(fit.weights(), strict=False)
    model.class_names = class_names
    return model.eval()


class _Fit:
    """How a checkpoint compares with one layout. `keys` has its key for each of our own."""

    def __init__(
        self, name: str, empty: Classifier, keys: dict[str, str | None], state: State
    ) -> None:
        self.name, self.empty, self._keys, self._state = name, empty, keys, state
        self._wanted = empty.state_dict()
        shapes = {theirs: list(self._wanted[ours].shape) for ours, theirs in keys.items() if theirs}
        found = {
            "missing": [key for key in shapes if key not in state and not key.endswith(_COUNTER)],
            "unexpected": [key for key in state if key not in shapes],
            "wrong shape for": [
                f"{key} (wanted {shape}, got {list(state[key].shape)})"
                for key, shape in shapes.items()
                if key in state and _as_matrix(state[key].shape) != shape
            ],
        }
        if not any(found.values()):
            found["NaN or infinity in"] = [k for k, v in state.items() if not v.isfinite().all()]
        self.problems = {kind: keys for kind, keys in found.items() if keys}

    def __str__(self) -> str:
        return "; ".join(
            f"{kind} {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if names[3:] else "")
            for kind, names in self.problems.items()
        )

    def weights(self) -> State:
        """With zeros for what the layout does without."""
        return {
            ours: self._state[theirs].reshape(self._wanted[ours].shape)
            if theirs in self._state
            else torch.zeros_like(self._wanted[ours], device="cpu")
            for ours, theirs in self._keys.items()
        }


def _as_matrix(shape: torch.Size) -> list[int]:
    """A convolution's weights are those of a linear map."""
    return [shape[0], shape[1:].numel()] if len(shape) > 2 else list(shape)


def _empty(description: Mapping[str, Any]) -> Classifier:
    with torch.device("meta"):
        return from_description(description)


def _own_keys(model: Classifier) -> list[str]:
    return [key for key in model.state_dict() if key != _DESCRIPTION]


def _as_described(path: Path, state: State) -> _Fit:
    try:
        model = _empty(json.loads(bytes(state.pop(_DESCRIPTION).tolist())))
    except (ValueError, TypeError, LookupError, RuntimeError) as error:
        raise InputError(f"{path} describes no model that this p2s_fast has: {error!r}") from error
    return _Fit(f"p2s_fast {type(model).__name__}", model, {k: k for k in _own_keys(model)}, state)


def _nearest(state: State) -> _Fit:
    modules = {key.rpartition(".")[0] for key in state}

    def distance(layout: Layout) -> int:
        theirs = {module for part in layout.parts for module in part[1:] if module}
        return len((modules - layout.copies.keys()) ^ theirs)

    least = min(map(distance, LAYOUTS))
    fits = [_as_laid_out(layout, state) for layout in LAYOUTS if distance(layout) == least]
    return min(fits, key=lambda fit: sum(map(len, fit.problems.values())))


def _as_laid_out(layout: Layout, state: State) -> _Fit:
    modules: dict[str, str | None] = {}
    for ours, linear, norm in layout.parts:
        modules |= {f"{ours}.linear": linear, f"{ours}.norm": norm} if norm else {ours: linear}
    output = state.get(f"{modules['output']}.weight", torch.empty(1))
    model = _empty({**layout.description, "classes": max([1, *output.shape[:1]])})
    keys: dict[str, str | None] = {}
    for key in _own_keys(model):
        module, _, leaf = key.rpartition(".")
        absent = leaf == "bias" and modules[module] in layout.unbiased
        keys[key] = None if absent else f"{modules[module]}.{leaf}"

    def is_copy(key: str) -> bool:
        module, _, leaf = key.rpartition(".")
        original = state.get(f"{layout.copies.get(module)}.{leaf}")
        return original is not None and torch.equal(original, state[key])

    return _Fit(layout.name, model, keys, {k: v for k, v in state.items() if not is_copy(k)})
