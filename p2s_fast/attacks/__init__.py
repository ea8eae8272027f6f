"""Attacks: `attack(victim, points, labels)` gives a `Result`. docs/attacks.md has the methods."""

from p2s_fast.attacks.base import Attack
from p2s_fast.attacks.catalogue import named
from p2s_fast.attacks.driver import Progress, Result
from p2s_fast.attacks.goal import SUCCESS_MARGIN
from p2s_fast.attacks.ifgm import IFGM
from p2s_fast.attacks.p2s import P2S

__all__ = ["IFGM", "P2S", "SUCCESS_MARGIN", "Attack", "Progress", "Result", "named"]
