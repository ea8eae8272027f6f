"""A field's network in a safetensors file."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from p2s_fast.errors import InputError
from p2s_fast.fields.patch_net import PatchNet
from p2s_fast.fields.shapegf_net import ShapeGFNet

FORMAT_VERSION = 1
_KEY = "p2s_fast_field"
Network = PatchNet | ShapeGFNet
NETWORKS: dict[str, type[Network]] = {"learned": PatchNet, "shapegf": ShapeGFNet}


def bundled(architecture: str) -> Path:
    return Path(__file__).with_name("weights") / f"{architecture}.safetensors"


def save(network: Network, path: Path, notes: Mapping[str, Any]) -> None:
    """ShapeGF's matrices are stored in float16."""
    architecture = next(name for name, kind in NETWORKS.items() if isinstance(network, kind))
    state = {
        key: tensor.half() if tensor.ndim == 2 and architecture == "shapegf" else tensor
        for key, tensor in network.state_dict().items()
    }
    record = {"format": FORMAT_VERSION, "architecture": architecture, "size": network.settings}
    path.write_bytes(safetensors.torch.save(state, {_KEY: json.dumps({**notes, **record})}))


def load(path: Path, device: torch.device, dtype: torch.dtype) -> Network:
    """In eval mode, and shared between callers."""
    if not path.is_file():
        raise InputError(f"a field's weights must be a file, but there is no {path}")
    return _load(path.resolve(), path.stat().st_mtime_ns, device, dtype)


@lru_cache(8)
def _load(path: Path, _changed: int, device: torch.device, dtype: torch.dtype) -> Network:
    try:
        with torch.inference_mode(False), safetensors.safe_open(path, "pt") as file:
            record = json.loads(file.metadata()[_KEY])
            if record["format"] != FORMAT_VERSION:
                raise ValueError(f"format {record['format']}, where we read {FORMAT_VERSION}")
            with torch.device("meta"):
                network = NETWORKS[record["architecture"]](**record["size"])
            state = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            network.load_state_dict(state, assign=True)
            return network.to(device, dtype).eval().requires_grad_(False)
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} must be a field from `p2s train field`, but reading it gave: {error!r:.200}"
        ) from error
