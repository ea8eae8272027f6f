"""Clean clouds above their adversarial versions."""

from typing import BinaryIO

from matplotlib.figure import Figure

from p2s_fast.runs import Run


def before_and_after(run: Run, file: BinaryIO, image_format: str = "png", columns: int = 6) -> None:
    """Draws the run's first attacked clouds, each point coloured by how far it moved."""
    shown = run.result.attacked.nonzero().flatten()[:columns].tolist()
    moved = (run.result.points - run.dataset.points).norm(dim=2)
    figure = Figure(figsize=(2.3 * len(shown) + 1, 5.2), layout="constrained")
    axes = figure.subplots(2, len(shown), squeeze=False, subplot_kw={"projection": "3d"})
    rows = [
        ("clean", run.dataset.points, run.result.clean_predicted, 0 * moved),
        ("attacked", run.result.points, run.result.predicted, moved),
    ]
    for row, (title, clouds, predicted, colours) in zip(axes, rows, strict=True):
        for panel, cloud in zip(row, shown, strict=True):
            x, up, z = clouds[cloud].T
            scale = {"cmap": "plasma", "vmin": 0, "vmax": float(moved[shown].max())}
            dots = panel.scatter(x, -z, up, c=colours[cloud], s=3, linewidths=0, **scale)
            name = run.dataset.class_name(int(predicted[cloud]))
            panel.set_title(f"{title}: {name}", parse_math=False)
            panel.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1))
            panel.set_box_aspect((1, 1, 1), zoom=1.6)
            panel.set_axis_off()
    figure.colorbar(dots, ax=axes, shrink=0.6, label="distance moved")
    figure.savefig(file, format=image_format, dpi=130)
