"""An attack's settings, in a form that can be stored and compared."""

import dataclasses
import hashlib
import inspect
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from p2s_fast import attacks, fields


def describe(value: Any) -> Any:
    """Settings as JSON can hold them, with digests of any weights and users' code."""
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, tuple | list):
        return [describe(part) for part in value]
    if isinstance(value, Tensor):
        return _digest(repr(value.tolist()).encode())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist())
    if isinstance(value, dict):
        return {str(key): describe(part) for key, part in value.items()}
    kind, settings = type(value), getattr(value, "__dict__", {})
    if isinstance(value, torch.nn.Module):
        settings = value.state_dict()
    elif dataclasses.is_dataclass(value):
        settings = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    record = {"name": kind.__name__, **{key: describe(part) for key, part in settings.items()}}
    if isinstance(value, fields.Learned | fields.ShapeGF) and value.weights is not None:
        record["weights"] = _digest(Path(value.weights).read_bytes())
    if isinstance(value, attacks.Attack) and kind not in attacks.BY_NAME.values():
        with suppress(OSError, TypeError):  # A class typed at a prompt has no source.
            record["code"] = _digest(inspect.getsource(kind).encode())
    return record


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
