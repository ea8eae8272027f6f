"""Compare attacks on victims under equal budgets, as tables and a report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from p2s_fast.cli import options as shared
from p2s_fast.cli.output import Bar, remark_on, say


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_data(parser)
    add("--victim", nargs="+", action="extend", required=True, help=f"any of {shared.VICTIMS}")
    shared.add_handling(parser)
    add(
        "--attack",
        nargs="+",
        action="extend",
        help=f"any of {shared.ATTACKS}, each with any ,name=value (default: all built in)",
    )
    shared.add_attacking(parser)
    shared.add_target(parser)
    add(
        "--passes",
        type=int,
        default=200,
        metavar="N",
        help="of the victim, for each cloud (default: 200)",
    )
    add("--seeds", type=int, default=3, metavar="N", help="runs of each attack (default: 3)")
    add("--out", type=Path, required=True, help="a new folder, or one to resume or add to")
    shared.add_common(
        parser,
        "test.npz --victim pointnet dgcnn --limit 100 --out comparison",
        "test.npz --victim model:load --attack mine:Attack ifgm,step_size=0.02 --out comparison",
    )


def run(options: Namespace) -> int:
    from p2s_fast import attacks, runs
    from p2s_fast.experiments import compare, tables
    from p2s_fast.experiments.study import Study

    rivals = {
        text: shared.attack_named(text, options) for text in options.attack or attacks.BY_NAME
    }
    specs = [shared.victim_spec(name, options, len(options.victim) > 1) for name in options.victim]
    with runs.team() as team, Bar(team.leads) as bar:
        study = Study(
            options.out,
            options.passes,
            options.seeds,
            options.target,
            options.batch_size,
            team,
            bar,
        )
        collection = shared.opened(options)
        subjects = [shared.subject_of(spec, collection, options, team.leads) for spec in specs]
        made, outcomes = compare.compare(study, compare.blocks_of(subjects, rivals))
    if not team.leads:
        return 0
    text = f"{tables.as_plain(made)}\n\nTables and report saved in {options.out}"
    say(options, text, tables.as_records(made))
    return remark_on([run for rows in outcomes for row in rows for run in row.runs])
