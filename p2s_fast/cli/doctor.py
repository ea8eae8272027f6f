"""Show what was built, and check every op against its reference on each device."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if a check fails."


def run(options: Namespace) -> int:
    from p2s_fast import diagnostics

    for name, value in diagnostics.describe_build().items():
        print(f"{name:14}{value}")
    print(f"\n{'back end':14}{'op':22}largest float32 error, values and gradients")
    failed = 0
    for backend, op, problem, error in diagnostics.check_ops():
        print(f"{backend:14}{op:22}{f'FAILED: {problem}' if problem else f'ok  {error:.1e}'}")
        failed += problem is not None
    print(f"\n{failed} checks failed." if failed else "\nAll checks passed.")
    return 1 if failed else 0
