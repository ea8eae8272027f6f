"""Make the paper's Tables I to III and Figures 2 and 3."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from p2s_fast.cli import options as shared
from p2s_fast.cli.output import Bar, remark_on, say


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="the test set of ModelNet40 or ShapeNet Part, in any layout")
    add(
        "--tune-on",
        type=Path,
        metavar="DATA",
        help="the training set (default: DATA's last clouds)",
    )
    add("--label", help="what the tables call the data (default: its file's name)")
    add(
        "--victim",
        nargs="+",
        action="extend",
        help="the first also gets Tables II and III (default: our three)",
    )
    shared.add_handling(parser, defense=False)
    add(
        "--preset",
        type=str.lower,
        choices=("quick", "full"),
        default="quick",
        help="a few clouds and passes (the default), or all clouds",
    )
    add(
        "--clouds",
        "--limit",
        type=int,
        nargs="+",
        metavar="N",
        help="for each victim, in place of the preset's",
    )
    add(
        "--passes",
        type=int,
        metavar="N",
        help="of the victim, for each cloud, in place of the preset's",
    )
    add("--table-1-only", action="store_true", help="leave out Tables II and III, and Figure 3")
    shared.add_preparation(parser)
    add("--out", type=Path, required=True, help="a new folder, or one to resume")
    parser.set_defaults(resumes=True)
    shared.add_common(
        parser,
        "modelnet40_test.npz --out paper",
        "modelnet40_ply_hdf5_2048 --tune-on modelnet40_ply_hdf5_2048 --preset full --out paper",
    )


def run(options: Namespace) -> int:
    from p2s_fast import data, runs
    from p2s_fast.experiments import reproduce, tables
    from p2s_fast.experiments.study import Study

    preset = reproduce.PRESETS[options.preset]
    reported = data.open_dataset(options.data)
    tuning = options.tune_on and data.open_dataset(options.tune_on, split="train")
    sources = options.victim or reproduce.default_victims()
    parts = reproduce.split_up(
        reported, tuning, options.clouds or preset.clouds, len(sources), preset
    )
    passes = preset.passes if options.passes is None else options.passes
    with runs.team() as team, Bar(team.leads) as bar:
        subjects = []
        for source, (shown, tried) in zip(sources, parts, strict=True):
            spec = shared.victim_spec(source, options, len(sources) > 1)
            first = shared.subject_of(spec, shown, options, team.leads)
            subjects.append((first, shared.subject_of(spec, tried, options, False)))
        study = Study(options.out, passes, team=team, watch=bar)
        label = options.label or options.data.stem
        made, finished = reproduce.reproduce(study, subjects, not options.table_1_only, label)
    if not team.leads:
        return 0
    text = f"{tables.as_plain(made)}\n\nTables, figures and report saved in {options.out}"
    say(options, text, tables.as_records(made))
    return remark_on(finished)
