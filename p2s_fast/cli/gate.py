"""Measure robust accuracy within a budget, and fail if it is too low."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from p2s_fast.cli import options as shared
from p2s_fast.cli.output import Bar, Status, remark_on, say
from p2s_fast.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_data(parser)
    add("--victim", required=True, help=shared.VICTIMS)
    shared.add_handling(parser)
    add("--budget", type=float, required=True, help="the largest distance that an attack may use")
    add(
        "--distance",
        type=str.lower,
        choices=("l2", "chamfer", "hausdorff"),
        default="l2",
        help="l2 (the default), or the tables' CD or HD, which are squared",
    )
    add(
        "--fail-under",
        type=float,
        metavar="SHARE",
        help="exit with status 4 below this, from 0 to 1",
    )
    add(
        "--attack", nargs="+", action="extend", help=f"in place of the usual ones: {shared.ATTACKS}"
    )
    shared.add_attacking(parser)
    add("--out", type=Path, help="a folder to keep the runs in, and to resume from")
    shared.add_common(
        parser,
        "test.npz --victim model.pth --budget 0.2 --fail-under 0.4",
        "test.npz --victim model:load --distance hausdorff --budget 0.002 --json",
    )


def run(options: Namespace) -> int:
    from p2s_fast import runs
    from p2s_fast.experiments import gate, tables
    from p2s_fast.experiments.study import Study

    if not 0 <= (least := options.fail_under or 0) <= 1:
        raise InputError(f"--fail-under must be a share from 0 to 1, got {least}")
    usual = gate.usual_attacks(options.distance, options.budget)
    rivals = {text.partition(",")[0]: shared.attack_named(text, options) for text in usual}
    rivals = {text: shared.attack_named(text, options) for text in options.attack or ()} or rivals
    with runs.team() as team, Bar(team.leads) as bar, TemporaryDirectory() as scratch:
        folder = options.out or team.led(lambda: Path(scratch))
        study = Study(folder, None, batch_size=options.batch_size, team=team, watch=bar)
        spec = shared.victim_spec(options.victim, options)
        subject = shared.subject_of(spec, shared.opened(options), options, team.leads)
        verdict = gate.gate(study, subject, rivals, options.distance, options.budget)
        team.gather(None)  # All have read the runs before a temporary folder goes.
    if not team.leads:
        return 0
    passed = verdict.robust_accuracy >= least
    record = {name: vars(verdict)[name] for name in ("clouds", "clean_accuracy", "robust_accuracy")}
    record |= {"distance": options.distance, "budget": options.budget, "passed": passed}
    text = f"{tables.as_plain([verdict.table])}\n\nRobust accuracy {verdict.robust_accuracy:.1%}"
    text += "" if passed else f", which is under {least:.1%}"
    say(options, text, record | {"attacks": tables.as_records([verdict.table])})
    status = remark_on(verdict.runs)
    return status if passed else Status.BELOW_THRESHOLD
