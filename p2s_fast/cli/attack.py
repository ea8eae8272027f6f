"""Attack a dataset, print the paper's metrics, and store the run."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from p2s_fast.cli.options import add_device


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "example: p2s attack test.npz --victim pointnet --limit 64 --out run"
    add = parser.add_argument
    add("data", type=Path, help="an .npz file with points [S, N, 3] and labels [S]")
    add("--victim", required=True, help="pointnet, dgcnn, demo, a checkpoint, or module:function")
    add("--channels-first", action="store_true", help="your own model takes [B, 3, N]")
    add("--swap-yz", action="store_true", help="the victim expects another up axis than the data")
    add("--neighbours", type=int, metavar="K", help="of a public DGCNN checkpoint (default: 20)")
    add("--attack", type=str.lower, default="p2s", help="p2s (the default) or ifgm")
    add("--out", type=Path, required=True, help="a new or empty folder for the run")
    add("--limit", type=int, metavar="N", help="take only the first N clouds")
    add(
        "--steps", type=int, metavar="N", help="steps per cloud (default: 150 for p2s, 50 for ifgm)"
    )
    add("--target", type=int, metavar="CLASS", help="aim for this class, not for any wrong one")
    add("--seed", type=int, default=0, help="of the random start (default: 0)")
    add("--batch-size", type=int, metavar="N", help="clouds attacked at a time")
    add_device(parser)


def run(options: Namespace) -> int:
    from p2s_fast import attacks, data, runs
    from p2s_fast.cli.progress import Bar
    from p2s_fast.experiments import tables

    settings = {} if options.steps is None else {"steps": options.steps}
    attack = attacks.named(options.attack, **settings)
    device = runs.choose_device(options.device)
    dataset = data.read_dataset(options.data, options.limit)
    handling = {name: vars(options)[name] for name in ("channels_first", "swap_yz", "neighbours")}
    victim = runs.named_victim(options.victim, device, **handling)
    with runs.new_folder(options.out), Bar() as bar:
        if advice := runs.axis_advice(victim, dataset, device):
            print(f"p2s: warning: {advice}", file=sys.stderr)
        finished = runs.attack_dataset(
            attack,
            victim,
            dataset,
            device,
            target=options.target,
            seed=options.seed,
            batch_size=options.batch_size,
            progress=bar,
        )
        sources = {"data": str(options.data), "limit": options.limit, "victim": options.victim}
        runs.write(finished, options.out, sources | handling)
    print(tables.outcome(finished.summary))
    print(f"\nRun saved in {options.out}")
    return 0
