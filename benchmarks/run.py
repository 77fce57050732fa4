"""Time likely beside its peers, and check that both reach the same maximum.

usage: python benchmarks/run.py [--slow] [PART_OF_A_JOB_NAME ...]
Each job runs alone in a fresh process. The output is a Markdown table.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

from harness import JOBS, measure


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def row(name: str, found: dict) -> tuple[str, bool]:
    job = JOBS[name]
    if "text" in found:
        return f"| {job.title} | {found['text']} | | | | | |", True
    fastest, peer = min(found["peers"].items(), key=lambda item: item[1]["seconds"])
    ratio = peer["seconds"] / found["seconds"]
    apart = [
        f"{other} is {each['gap']:.2g} away" for other, each in found["peers"].items() if not each["agrees"]
    ]
    met = job.target is None or ratio >= job.target
    target = "" if job.target is None else f"{job.target:.3g}x" + ("" if met else " (missed)")
    cells = [
        job.title,
        seconds(found["seconds"]),
        seconds(found["first"]),
        f"{fastest}, {seconds(peer['seconds'])}",
    ]
    cells += [f"{ratio:.3g}x", target, "; ".join(apart) or "yes"]
    return f"| {' | '.join(cells)} |", met and not apart


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*")
    parser.add_argument("--slow", action="store_true", help="include the jobs that take minutes")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for path in sorted((Path(__file__).parent / "jobs").glob("*.py")):
        importlib.import_module(f"jobs.{path.stem}")
    if options.child:
        warnings.simplefilter("ignore")
        print("\n" + json.dumps(measure(options.child)))
        return 0
    # These pin OpenBLAS to older kernels, for us and for the peers.
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    print(
        "| job | likely | first call | fastest peer | ratio | target | same maximum "
        "|\n|---|---|---|---|---|---|---|"
    )
    good = True
    for name, job in JOBS.items():
        if any(part in name for part in options.only or [""]) and (
            options.slow or not job.slow or name in options.only
        ):
            done = subprocess.run(
                [sys.executable, __file__, "--child", name], capture_output=True, text=True, env=environment
            )
            if done.returncode:
                line, is_fixed = (
                    f"| {job.title} | did not run: {done.stderr.strip().splitlines()[-1:]} | | | | | |",
                    False,
                )
            else:
                line, is_fixed = row(name, json.loads(done.stdout.splitlines()[-1]))
            print(line, flush=True)
            good &= is_fixed
    return int(not good)


if __name__ == "__main__":
    sys.exit(main())
