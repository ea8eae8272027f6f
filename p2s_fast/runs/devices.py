"""Where a run takes place."""

import os
import re

import torch

from p2s_fast import ops
from p2s_fast.errors import InputError


def choose_device(name: str | None = None) -> torch.device:
    """The named device; by default the GPU when there is one, and under torchrun its own."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name.lower()):
        raise InputError(f"the device must be cpu, cuda or cuda:N, got {name!r}")
    device = torch.device(name.lower())
    if device.type == "cuda":
        if device.index is None and "LOCAL_RANK" in os.environ and torch.cuda.device_count():
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"the device must be one that torch sees, got {name} with "
                f"{torch.cuda.device_count()} GPUs visible"
            )
        if not ops.build_info().cuda_architectures:
            raise InputError(
                "there is a GPU, but p2s_fast was built without CUDA: put nvcc on PATH or set "
                "CUDA_HOME and install it again, or pass --device cpu"
            )
    return device
