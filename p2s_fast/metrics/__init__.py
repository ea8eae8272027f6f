"""How visible a perturbation is. docs/metrics.md gives the formulas."""

from p2s_fast.metrics.paper import NEIGHBOURS, PAPER_UNITS, imperceptibility

__all__ = ["NEIGHBOURS", "PAPER_UNITS", "imperceptibility"]
