"""State dicts in files: ours as safetensors, and others' from `torch.save` too."""

import json
import os
import pickle
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from p2s_fast.errors import InputError, check_choice
from p2s_fast.victims.models import Classifier

FORMAT_VERSION = 1
PRECISIONS = ("float32", "float16", "int8")
_VERSION_KEY, _CLASSES_KEY, _SCALE = "p2s_fast_format", "classes", ".scale"
_WRAPPERS = ("model_state_dict", "state_dict", "model_state", "model")


class _PassedOver:
    def __init__(self, *_: Any) -> None:
        pass

    __setstate__ = __init__


# Training scripts store their accuracy beside the weights, as a NumPy scalar that we do not need.
_NUMPY_SCALARS: list[Any] = [
    (_PassedOver, f"numpy.{name}")
    for name in ("core.multiarray.scalar", "_core.multiarray.scalar", "dtype")
]

State = dict[str, Tensor]


class Checkpoint(NamedTuple):
    state: State
    class_names: list[str] | None


def save(
    model: Classifier,
    path: str | os.PathLike[str],
    notes: Mapping[str, Any] = {},
    precision: str = "float32",
) -> None:
    """Writes safetensors that `load` reads, with `notes` among their metadata, as JSON.

    `precision` is that of the matrices; int8 has a scale for each row. Vectors stay float32.
    """
    check_choice("precision", precision, PRECISIONS)
    state: State = {}
    for key, tensor in model.state_dict().items():
        if tensor.ndim == 2 and precision == "int8":
            state[key + _SCALE] = scale = tensor.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
            tensor = (tensor / scale).round()
        state[key] = tensor.to(getattr(torch, precision)) if tensor.ndim == 2 else tensor
    record = {
        **notes,
        "architecture": model.description,
        _CLASSES_KEY: model.class_names,
        _VERSION_KEY: FORMAT_VERSION,
    }
    metadata = {key: json.dumps(value) for key, value in record.items()}
    Path(path).write_bytes(safetensors.torch.save(state, metadata))


def read(path: Path) -> Checkpoint:
    content, notes = _content(path)
    version = notes.get(_VERSION_KEY, FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this p2s_fast reads {FORMAT_VERSION}")
    for wrapper in _WRAPPERS:
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict) or not all(isinstance(v, Tensor) for v in content.values()):
        raise InputError(
            f"{path} must hold a state dict of tensors, alone or under one of "
            f"{', '.join(_WRAPPERS)}, got a {type(content).__name__} of other things"
        )
    # DataParallel and torch.compile each put a name in front.
    state = {re.sub(r"^(module\.|_orig_mod\.)+", "", str(k)): v for k, v in content.items()}
    for key in [key for key in state if key + _SCALE in state]:
        if state[key + _SCALE].shape == (*state[key].shape[:1], 1):
            state[key] = state[key] * state.pop(key + _SCALE)
    return Checkpoint(state, notes.get(_CLASSES_KEY))


def _content(path: Path) -> tuple[Any, dict[str, Any]]:
    try:
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                ours = (
                    metadata.keys() & {_VERSION_KEY, _CLASSES_KEY}
                    if _VERSION_KEY in metadata
                    else ()
                )
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
                return tensors, {key: json.loads(metadata[key]) for key in ours}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the pickle protocol of a file that fails
            with torch.serialization.safe_globals(_NUMPY_SCALARS):
                return torch.load(path, map_location="cpu", weights_only=True), {}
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
