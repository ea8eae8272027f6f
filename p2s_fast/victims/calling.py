"""Calling someone else's model, and leaving it as it was found."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from p2s_fast.errors import InputError
from p2s_fast.victims.precision import full_precision

# [B, N, 3] to logits [B, classes], or to a tuple that starts with them.
Victim = Callable[[Tensor], Any]


def logits_of(victim: Victim, points: Tensor) -> Tensor:
    output = victim(points)
    logits = output[0] if isinstance(output, tuple | list) and output else output
    if not isinstance(logits, Tensor):
        raise InputError(f"the victim must return a tensor of logits, got {type(logits).__name__}")
    if logits.ndim != 2 or len(logits) != len(points) or logits.shape[1] < 2:
        raise InputError(
            f"the victim must return logits of shape [{len(points)}, classes], with at least two "
            f"classes, got {list(logits.shape)}"
        )
    if not logits.is_floating_point():
        raise InputError(f"the victim must return floating-point logits, got {logits.dtype}")
    return logits


@contextmanager
def borrowed(victim: Victim, sample: Tensor) -> Iterator[None]:
    """Puts the victim in eval mode and full precision; afterwards, restores modes and buffers.

    A function may hide modules, so it is called once on `sample` to find them.
    """
    if not callable(victim):
        raise InputError(f"the victim must be callable, got {type(victim).__name__}")
    with ExitStack() as undo:
        undo.enter_context(full_precision(sample.device))
        seen: set[int] = set()
        thread = threading.get_ident()

        def borrow(module: nn.Module, *_: Any) -> None:
            if threading.get_ident() != thread or id(module) in seen:
                return
            for part in module.modules():
                if id(part) not in seen:
                    seen.add(id(part))
                    buffers = {n: (b, b.clone()) for n, b in part.named_buffers(recurse=False)}
                    undo.callback(_restore, part, part.training, buffers)
            module.eval()

        owner = getattr(victim, "__self__", victim)
        if isinstance(owner, nn.Module):
            _check_weights(owner, sample)
            borrow(owner)
        if not isinstance(victim, nn.Module):
            with register_module_forward_pre_hook(borrow), torch.no_grad():
                victim(sample)
        yield


@contextmanager
def seeded(device: torch.device, *numbers: int) -> Iterator[None]:
    """Makes a victim's own draws from torch's generator repeat, and puts that generator back."""
    seed = int(np.random.default_rng([*numbers, 2]).integers(2**62))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def _restore(module: nn.Module, training: bool, buffers: dict[str, tuple[Tensor, Tensor]]) -> None:
    module.training = training
    for name, (buffer, values) in buffers.items():
        setattr(module, name, buffer)
        # Writing to an unchanged buffer would break a backward pass that the caller has pending.
        if not torch.equal(buffer, values):
            buffer.detach().copy_(values)


def _check_weights(model: nn.Module, points: Tensor) -> None:
    weights = [weight for weight in model.parameters() if weight.is_floating_point()]
    if weights and all(weight.device != points.device for weight in weights):
        raise InputError(
            f"points must be on the victim's device, {weights[0].device}, got {points.device}"
        )
    if weights and all(weight.dtype != points.dtype for weight in weights):
        raise InputError(
            f"the victim's weights and the points must have one dtype, float32 or float64, got "
            f"{weights[0].dtype} and {points.dtype}"
        )
