"""Attacks by their names on the command line."""

from typing import Any

from p2s_fast.attacks.base import Attack
from p2s_fast.attacks.ifgm import IFGM
from p2s_fast.attacks.p2s import P2S
from p2s_fast.errors import InputError

_BY_NAME: dict[str, type[Attack]] = {"p2s": P2S, "ifgm": IFGM}


def named(name: str, **settings: Any) -> Attack:
    if name not in _BY_NAME:
        raise InputError(f"the attack must be one of {', '.join(_BY_NAME)}, got {name!r}")
    return _BY_NAME[name](**settings)
