"""The main job in small: procedural shapes against the bundled PointNet."""

from itertools import count
from pathlib import Path

import torch
from matplotlib.backend_bases import FigureCanvasBase

from p2s_fast import attacks, data, runs, victims
from p2s_fast.errors import InputError
from p2s_fast.experiments.figures import before_and_after


def run_demo(
    picture: Path | None, device: torch.device, progress: attacks.Progress
) -> tuple[runs.Run, Path]:
    """Attacks 32 shapes and draws some, by default in the first free p2s_demo*.png."""
    if picture is None:
        names = (Path(f"p2s_demo{f'_{n}' if n > 1 else ''}.png") for n in count(1))
        picture = next(name for name in names if not name.exists())
    image_format = picture.suffix.lower().lstrip(".")
    if image_format not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"the picture must end in a format such as .png or .pdf, got {picture}")
    if picture.exists():
        raise InputError(f"the picture must be a new file, but {picture} exists")
    picture.parent.mkdir(parents=True, exist_ok=True)
    victim, shapes = victims.load("demo").to(device), data.procedural_shapes(32)
    run = runs.attack_dataset(attacks.P2S(), victim, shapes, device, progress=progress)
    with picture.open("xb") as file:
        before_and_after(run, file, image_format)
    return run, picture
