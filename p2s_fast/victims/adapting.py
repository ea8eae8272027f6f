"""Victims that want their points another way round, and those that users name by their code."""

import inspect
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from p2s_fast.errors import InputError
from p2s_fast.victims.calling import Victim


class Adapted(nn.Module):
    """Takes [B, N, 3] for a victim that wants [B, 3, N], or another axis up."""

    def __init__(
        self, victim: Victim, *, channels_first: bool = False, swap_yz: bool = False
    ) -> None:
        super().__init__()
        self.victim = victim
        self.settings = {"channels_first": channels_first, "swap_yz": swap_yz}

    def forward(self, points: Tensor) -> Any:
        if self.settings["swap_yz"]:
            points = points.flip(2).roll(1, 2)  # (x, z, y), with no list of axes to send to a GPU
        return self.victim(points.mT.contiguous() if self.settings["channels_first"] else points)


def names_code(source: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", source)) and not Path(source).exists()


def imported(source: str) -> Victim:
    """The victim that `module:name` is, or that it makes when it is called with no arguments."""
    if "" not in sys.path:  # As `python -m` has it, and an installed command does not.
        sys.path.insert(0, "")
    try:
        found = pkgutil.resolve_name(source)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"the victim {source} could not be imported: {error}") from error
    if callable(found) and not isinstance(found, nn.Module) and _needs_no_arguments(found):
        found = found()
    if not callable(found) or isinstance(found, type):
        raise InputError(
            f"{source} must be a model, or make one if called with no arguments, got {found!r:.60}"
        )
    victim: Victim = found
    return victim


def _needs_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True
