"""A run's summary as text."""

import math

from p2s_fast.metrics import PAPER_UNITS
from p2s_fast.runs import Summary

_TITLES = {
    "cd": "CD",
    "hd": "HD",
    "l2": "l2",
    "gr": "GR",
    "clean_gr": "clean GR",
    "curv": "Curv",
    "emd": "EMD",
}


def accuracy_line(correct: int, clouds: int) -> str:
    return f"Clean accuracy  {correct / clouds:6.1%}  ({correct} of {clouds} clouds)"


def outcome(summary: Summary) -> str:
    """The success rate, and the mean metrics in the paper's units."""
    if summary.success_rate is None:
        return "No cloud was attacked: each was misclassified already, or was of the target class."
    lines = [
        f"Success rate    {summary.success_rate:6.1%}  "
        f"({summary.succeeded} of {summary.attacked} attacked, in {summary.seconds:.1f} s)"
    ]
    titles, cells = [], []
    for name, title in _TITLES.items():
        unit, mean = PAPER_UNITS.get(name, 1.0), summary.means[name]
        titles.append(title if unit == 1 else f"{title} (1e{round(math.log10(unit))})")
        cells.append("-" if mean is None else f"{mean / unit:.3f}")
    widths = [max(len(title), len(cell)) for title, cell in zip(titles, cells, strict=True)]
    rows = ("   ".join(map(str.rjust, row, widths)) for row in (titles, cells))
    return "\n".join([*lines, "", "Means over the successes:", *rows])
