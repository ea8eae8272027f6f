"""Score two clouds, two datasets or two folders: pair by pair, or as two sets."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from p2s_fast.cli.options import add_device
from p2s_fast.errors import InputError

_FOR_PAIRS = ("threshold", "mesh", "clean_points", "normalise_clean", "all")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "examples: p2s metrics clean.npz adversarial.npz; p2s metrics made real --sets"
    add = parser.add_argument
    add("a", metavar="A", type=Path, help="the clean clouds: a file, a folder or a stored run")
    add("b", metavar="B", type=Path, help="the adversarial clouds")
    add("--json", action="store_true", help="print one object of unscaled means, not the table")
    add("--out", type=Path, metavar="FILE", help="a new .csv or .json file for all the values")
    add("--limit", type=int, metavar="N", help="take only the first N clouds")
    add(
        "--tolerance",
        type=float,
        default=0,
        metavar="GAP",
        help="of EMD, such as 0.01 (default: exact)",
    )
    add_device(parser)
    add = parser.add_argument_group("pairs").add_argument
    add("--threshold", type=float, metavar="DISTANCE", help="add the F-score at this distance")
    add(
        "--mesh", type=Path, help="A's surface: a mesh, or a folder of them named as A's clouds are"
    )
    add("--clean-points", type=int, metavar="N", help="keep the first N points of A's clouds")
    add("--normalise-clean", action="store_true", help="then centre them, and scale to radius 1")
    add("--all", action="store_true", help="of a stored run, score the failures too")
    add = parser.add_argument_group("sets").add_argument
    add(
        "--sets",
        action="store_true",
        help="MMD, coverage and 1-NNA of generated A against reference B",
    )
    add(
        "--distance",
        type=str.lower,
        choices=("chamfer", "hausdorff", "emd"),
        help="default: chamfer",
    )


def run(options: Namespace) -> int:
    for name in _FOR_PAIRS if options.sets else ("distance",):
        if (value := getattr(options, name)) is not None and value is not False:
            relation = "does not go with" if options.sets else "needs"
            raise InputError(f"--{name.replace('_', '-')} {relation} --sets")

    from p2s_fast.experiments import score_files, score_tables, scoring, sources
    from p2s_fast.runs import choose_device

    settings = scoring.Options(
        choose_device(options.device),
        limit=options.limit,
        tolerance=options.tolerance,
        threshold=options.threshold,
        mesh=options.mesh,
        clean_points=options.clean_points,
        normalise_clean=options.normalise_clean,
        failures_too=options.all,
        progress=sys.stderr.isatty(),
    )
    notes, paths = sources.Notes(), (options.a, options.b)
    try:
        with score_files.new_file(options.out) as file:
            if options.sets:
                sets = scoring.score_sets(*paths, options.distance or "chamfer", settings, notes)
                means, table = json.dumps(sets.values), score_tables.sets_table(sets)
                if file:
                    score_files.write_sets(sets, notes, file)
            else:
                scores = scoring.score_pairs(*paths, settings, notes)
                means, table = json.dumps(scores.means), score_tables.pairs_table(scores)
                if file:
                    score_files.write_pairs(scores, notes, file)
        print(means if options.json else table, flush=True)
    finally:
        for line in notes.lines():
            print(line, file=sys.stderr)
    return 0
