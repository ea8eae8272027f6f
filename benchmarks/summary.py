"""Each op's lead over its fastest peer, as a table and as a picture."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.timing import Row

# For each op and input, the row of the fastest peer.
Fastest = dict[str, dict[str, Row]]


def fastest_peers(rows: Sequence[Row]) -> Fastest:
    fastest: Fastest = defaultdict(dict)
    for row in sorted(rows, key=lambda row: -(row.ratio or 0)):
        if row.points and row.ratio:
            fastest[row.workload][row.inputs] = row
    return {
        row.workload: fastest[row.workload]
        for row in rows
        if row.points and row.workload in fastest
    }


def table(rows: Sequence[Row]) -> str:
    fastest = fastest_peers(rows)
    leads = [row.ratio or 0 for by_inputs in fastest.values() for row in by_inputs.values()]
    columns = list(dict.fromkeys(row.inputs for row in rows if row.points))
    lines = [["the fastest peer's time over ours", *columns], ["---"] + ["--:"] * len(columns)]
    for op, by_inputs in fastest.items():
        lines.append(
            [op, *(f"{by_inputs[c].ratio:.1f}" if c in by_inputs else "" for c in columns)]
        )
    verdict = (
        f"{len(leads)} rows: least {min(leads):.1f}x, geometric mean {geometric_mean(leads):.1f}x"
    )
    return "\n".join([*("| " + " | ".join(line) + " |" for line in lines), "", verdict])


def draw(rows: Sequence[Row], path: Path) -> None:
    fastest = fastest_peers(rows)
    height = (len(fastest) + 3) // 4
    figure = Figure((14, 3 * height), layout="constrained")
    for place, (op, by_inputs) in enumerate(fastest.items(), 1):
        axes = figure.add_subplot(height, 4, place, title=op, xscale="log", yscale="log")
        peers = [
            (row.points, 1e3 * (row.seconds or 0), row.ratio or 1) for row in by_inputs.values()
        ]
        sizes = [size for size, _, _ in peers]
        axes.scatter(sizes, [ms for _, ms, _ in peers], marker="x", c="grey", label="fastest peer")
        axes.scatter(sizes, [ms / ratio for _, ms, ratio in peers], label="p2s_fast")
        axes.set(xlabel="points in the batch", ylabel="ms")
    figure.axes[0].legend()
    figure.savefig(path)
