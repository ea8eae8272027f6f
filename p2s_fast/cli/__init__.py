"""The `p2s` command. Commands import torch only when they run, so that --help is quick."""

import argparse
import sys
from collections.abc import Sequence

import p2s_fast
from p2s_fast.cli import attack, demo, doctor, metrics, train
from p2s_fast.errors import InputError

_BAD_INPUT, _INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="p2s", description=p2s_fast.__doc__)
    parser.add_argument("--version", action="version", version=f"p2s_fast {p2s_fast.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    modules = {"demo": demo, "attack": attack, "metrics": metrics, "train": train, "doctor": doctor}
    for name, module in modules.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except (InputError, OSError, ImportError) as error:
        print(f"p2s: error: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("p2s: interrupted", file=sys.stderr)
        return _INTERRUPTED
