"""Attacks by their names on the command line."""

from typing import Any

from p2s_fast.attacks.base import Attack
from p2s_fast.attacks.ifgm import IFGM
from p2s_fast.attacks.p2s import P2S
from p2s_fast.errors import check_choice

_BY_NAME: dict[str, type[Attack]] = {"p2s": P2S, "ifgm": IFGM}


def named(name: str, **settings: Any) -> Attack:
    return _BY_NAME[check_choice("the attack", name, _BY_NAME)](**settings)
