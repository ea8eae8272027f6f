"""Times each op, the attack and the command line beside their peers."""

import argparse
import json
import os
from pathlib import Path

PARTS = (
    "ops",
    "scaling",
    "emd",
    "metrics",
    "victims",
    "accuracy",
    "fields",
    "attack",
    "passes",
    "lasting",
    "files",
    "command",
    "scale",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
    parser.add_argument("--threads", type=int, help="for us and for peers (default: all cores)")
    parser.add_argument("--inputs", nargs="+", help="for ops, such as 32x1024 1M igea features")
    parser.add_argument(
        "--op", default="", help="only the ops, victims or attacks whose name holds this"
    )
    parser.add_argument("--without", nargs="+", default=(), metavar="PEER", help="peers to skip")
    parser.add_argument("--batch", type=int, default=16, help="clouds in an attack")
    parser.add_argument("--steps", type=int, default=50, help="of each attack in its race")
    parser.add_argument("--plot", type=Path, help="also draw the ops or the passes there")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}, got {', '.join(unknown)}")
    if options.threads:  # Libraries read these as they load.
        for library in ("OMP", "MKL", "OPENBLAS"):
            os.environ[f"{library}_NUM_THREADS"] = str(options.threads)
        if hasattr(os, "sched_setaffinity"):  # Open3D sizes its pool from this alone.
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])

    from benchmarks import (
        attack,
        command,
        distortion,
        emd,
        fields,
        files,
        kernels,
        metrics,
        scaling,
        summary,
        victims,
    )
    from p2s_fast import diagnostics, runs

    if unknown := set(options.inputs or ()) - set(kernels.NAMES):
        parser.error(f"the inputs are {', '.join(kernels.NAMES)}, got {', '.join(unknown)}")
    device, machine = runs.choose_device(options.device), diagnostics.describe_build()
    print("; ".join(f"{name} {value}" for name, value in machine.items()))
    print(f"\n{'workload':44}{'':40}{'ms':>11}{'/ ours':>9}")
    parts = {
        "ops": kernels.rows(
            device, options.inputs or kernels.NAMES, options.op, left_out=options.without
        ),
        "scaling": scaling.rows(device),
        "emd": emd.rows(device),
        "metrics": metrics.rows(device),
        "victims": victims.rows(device, options.op),
        "accuracy": victims.accuracy_rows(device, options.op),
        "fields": fields.rows(device),
        "attack": attack.rows(device, options.batch, options.steps, options.op),
        "passes": distortion.rows(device, options.batch, options.plot),
        "lasting": distortion.lasting_rows(device, options.batch, options.op),
        "files": files.rows(),
        "scale": command.scale_rows(device),
        "command": command.rows(device),
    }
    rows = []
    for part in options.parts or PARTS:
        for row in parts[part]:
            print(row, flush=True)
            rows.append(row)
            if options.json:  # After every row, so that a run cut short leaves its results.
                record = {
                    "machine": machine,
                    "device": str(device),
                    "rows": [vars(r) for r in rows],
                }
                options.json.write_text(json.dumps(record, indent=2), encoding="utf-8")
    if summary.fastest_peers(rows):
        print(f"\n{summary.table(rows)}")
        if options.plot:
            summary.draw(rows, options.plot)
    return any(row.note.startswith("DISAGREES") for row in rows)


raise SystemExit(main())
