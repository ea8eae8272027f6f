"""Attack procedural shapes on a small bundled PointNet, and draw them."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from p2s_fast.cli.options import add_common
from p2s_fast.cli.output import Bar, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="the picture to write (default: p2s_demo.png)")
    add_common(parser, "--out demo.pdf")


def run(options: Namespace) -> int:
    from p2s_fast import runs
    from p2s_fast.experiments import demo, summaries

    with Bar() as bar:
        summary, picture = demo.run_demo(options.out, runs.choose_device(options.device), bar)
    text = f"{summaries.outcome(summary)}\n\nPicture saved as {picture}"
    say(options, text, asdict(summary) | {"picture": str(picture)})
    return 0
