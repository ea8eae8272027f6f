"""Input filters, and victims behind them. docs/defences.md has the methods."""

from p2s_fast.defenses.defended import Defended
from p2s_fast.defenses.filters import NAMES, SOR, SRS, Defense, Filtered, named

__all__ = ["NAMES", "SOR", "SRS", "Defended", "Defense", "Filtered", "named"]
