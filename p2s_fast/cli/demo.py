"""Attack procedural shapes on a small bundled PointNet, and draw them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from p2s_fast.cli.options import add_device


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="the picture to write (default: p2s_demo.png)")
    add_device(parser)


def run(options: Namespace) -> int:
    from p2s_fast import runs
    from p2s_fast.cli.progress import Bar
    from p2s_fast.experiments import demo, tables

    with Bar() as bar:
        finished, picture = demo.run_demo(options.out, runs.choose_device(options.device), bar)
    print(tables.outcome(finished.summary))
    print(f"\nPicture saved as {picture}")
    return 0
