"""Times each op, the attack and the command line beside their peers."""

import argparse
import json
import os
from pathlib import Path

PARTS = ("ops", "attack", "command")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
    parser.add_argument("--threads", type=int, help="for us and for peers (default: all cores)")
    parser.add_argument("--batch", type=int, default=32, help="clouds per call, or per attack")
    parser.add_argument("--points", type=int, default=1024, help="points per cloud, for ops")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}, got {', '.join(unknown)}")
    if options.threads:  # Libraries read these as they load.
        for library in ("OMP", "MKL", "OPENBLAS"):
            os.environ[f"{library}_NUM_THREADS"] = str(options.threads)

    from benchmarks import attack, command, kernels
    from p2s_fast import diagnostics, runs

    device, machine = runs.choose_device(options.device), diagnostics.describe_build()
    print("; ".join(f"{name} {value}" for name, value in machine.items()))
    print(f"\n{'workload':26}{'':34}{'ms':>11}{'/ ours':>9}")
    parts = {
        "ops": kernels.rows(device, options.batch, options.points),
        "attack": attack.rows(device, options.batch),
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
    return any(row.note.startswith("DISAGREES") for row in rows)


raise SystemExit(main())
