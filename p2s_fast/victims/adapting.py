"""Victims whose points are prepared for them, and those that users name by their code."""

from __future__ import annotations

import copy
import inspect
from typing import Any

from torch import Tensor, nn

from p2s_fast import ops, plugins
from p2s_fast.errors import InputError
from p2s_fast.victims.calling import Victim
from p2s_fast.victims.models import PointNet


class Wrapper(nn.Module):
    """Does something around a victim, and leaves that victim free to take its fast form."""

    def __init__(self, victim: Victim) -> None:
        super().__init__()
        self.victim = victim

    def around(self, victim: Victim) -> Wrapper:
        other = copy.copy(self)
        other._modules = dict(self._modules)
        other.victim = victim
        return other


class Adapted(Wrapper):
    """Takes [B, N, 3] for a victim that wants [B, 3, N], or another axis up."""

    def __init__(
        self, victim: Victim, *, channels_first: bool = False, swap_yz: bool = False
    ) -> None:
        super().__init__(victim)
        self.settings = {"channels_first": channels_first, "swap_yz": swap_yz}

    def forward(self, points: Tensor) -> Any:
        if self.settings["swap_yz"]:
            points = points.flip(2).roll(1, 2)  # (x, z, y), with no list of axes to send to a GPU
        return self.victim(points.mT.contiguous() if self.settings["channels_first"] else points)


class Normalised(Wrapper):
    """Centres each cloud and scales it to the unit ball, as a loader of files does.

    An attack on this differentiates through that step, so normalising again does not undo it.
    """

    def forward(self, points: Tensor) -> Any:
        centre, radius = ops.unit_ball(points)
        return self.victim((points - centre) / radius)


def is_pointwise(victim: Victim) -> bool:
    """Whether it is known to have no neighbours to jump, and to take no notice of repeats."""
    if isinstance(victim, Adapted):
        return is_pointwise(victim.victim)
    return type(victim) is PointNet and victim.window == 1


def imported(source: str) -> Victim:
    """The victim that `module:name` is, or that it makes when it is called with no arguments."""
    found = plugins.resolve("the victim", source)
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
