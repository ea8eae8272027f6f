"""Score two clouds, two datasets or two folders: pair by pair, or as two sets."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from p2s_fast.cli.options import add_common
from p2s_fast.cli.output import Status, say
from p2s_fast.errors import InputError

_FOR_PAIRS = ("threshold", "mesh", "clean_points", "normalise_clean", "all")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", type=Path, help="the clean clouds: a file, a folder or a stored run")
    add("b", metavar="B", type=Path, help="the adversarial clouds")
    add("--out", type=Path, metavar="FILE", help="a new .csv or .json file for all the values")
    add("--limit", type=int, metavar="N", help="take only the first N clouds")
    add(
        "--tolerance",
        type=float,
        default=0,
        metavar="GAP",
        help="of EMD, such as 0.01 (default: exact)",
    )
    add_common(parser, "clean.npz adversarial.npz", "generated/ real/ --sets")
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

    from p2s_fast import runs
    from p2s_fast.experiments import score_files, score_tables, scoring, sources

    notes, paths = sources.Notes(), (options.a, options.b)
    with runs.team() as team, ExitStack() as stack:
        settings = scoring.Options(
            runs.choose_device(options.device),
            limit=options.limit,
            tolerance=options.tolerance,
            threshold=options.threshold,
            mesh=options.mesh,
            clean_points=options.clean_points,
            normalise_clean=options.normalise_clean,
            failures_too=options.all,
            progress=sys.stderr.isatty(),
            team=team,
        )
        if not team.leads:  # Pairs are shared out; sets are the leader's alone.
            if not options.sets:
                scoring.score_pairs(*paths, settings, notes)
            return 0
        stack.callback(lambda: sys.stderr.writelines(f"{line}\n" for line in notes.lines()))
        file = stack.enter_context(score_files.new_file(options.out))
        if options.sets:
            sets = scoring.score_sets(*paths, options.distance or "chamfer", settings, notes)
            if file:
                score_files.write_sets(sets, notes, file)
            say(options, score_tables.sets_table(sets), sets.values)
            return Status.SOME_UNREAD if sets.unread else Status.DONE
        scores = scoring.score_pairs(*paths, settings, notes)
        if file:
            score_files.write_pairs(scores, notes, file)
        say(options, score_tables.pairs_table(scores), scores.means)
        return Status.SOME_UNREAD if any(pair.unread for pair in scores.pairs) else Status.DONE
