"""Options that several commands share."""

from argparse import ArgumentParser


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
