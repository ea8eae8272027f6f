"""Train a victim on a labelled dataset."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from p2s_fast.cli.options import add_device


def add_arguments(parser: ArgumentParser) -> None:
    victim = parser.add_subparsers(metavar="WHAT", required=True).add_parser(
        "victim",
        help="a classifier",
        description=f"{__doc__} After an interruption, the same command resumes.",
        epilog="example: p2s train victim train.npz --architecture dgcnn --recipe quick "
        "--test test.npz --out dgcnn.safetensors",
    )
    add = victim.add_argument
    add("data", type=Path, help="a labelled dataset")
    add(
        "--architecture",
        type=str.lower,
        default="pointnet",
        help="pointnet (the default), pointnet-vanilla, pointnet-small, dgcnn, pointconv or "
        "pointnet2",
    )
    add("--out", type=Path, required=True, help="a new .safetensors file")
    add("--recipe", type=str.lower, default="published", help="published (the default) or quick")
    add("--epochs", type=int, metavar="N", help="in place of the recipe's")
    add("--batch-size", type=int, metavar="N", help="in place of the recipe's")
    add("--rate", type=float, help="the learning rate, in place of the recipe's")
    add("--test", type=Path, metavar="DATA", help="a dataset to measure the final weights on")
    add(
        "--holdout",
        type=float,
        default=0.04,
        help="the share that chooses the epoch (default: 0.04)",
    )
    add("--precision", default="float32", help="to store: float32 (the default), float16 or int8")
    add("--credit", help="a note on the data's origin and terms, to store with the weights")
    add("--seed", type=int, default=0, help="(default: 0)")
    add_device(victim)


def run(options: Namespace) -> int:
    from dataclasses import replace

    from p2s_fast import data, runs, training
    from p2s_fast.cli.progress import logging_to_terminal

    changes = {name: getattr(options, name) for name in ("epochs", "batch_size", "rate")}
    recipe = training.recipe_for(options.architecture, options.recipe)
    recipe = replace(recipe, **{name: v for name, v in changes.items() if v is not None})
    with logging_to_terminal(training.__name__):
        outcome = training.train_victim(
            options.architecture,
            data.read_dataset(options.data, training=True),
            options.out,
            recipe=recipe,
            test=options.test and data.read_dataset(options.test),
            holdout=options.holdout,
            precision=options.precision,
            seed=options.seed,
            device=runs.choose_device(options.device),
            notes={"data": options.data.name, "credit": options.credit},
        )
    print(f"Held-out accuracy  {outcome.held_out_accuracy:6.1%}  (epoch {outcome.epoch})")
    if outcome.test_accuracy is not None:
        print(f"Test accuracy      {outcome.test_accuracy:6.1%}")
    print(f"\nWeights saved as {options.out}")
    return 0
