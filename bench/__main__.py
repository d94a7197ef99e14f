"""Builds models with random weights, checks each contender against PyTorch, and times them in turn."""

import argparse
import datetime
import fnmatch
import itertools
import os
import sys
from collections.abc import Collection
from pathlib import Path

import torch

from bench import report
from bench.contenders import CONTENDERS
from bench.measure import Settings
from bench.suite import GROUP_OF_ROW, GROUPS
from bench.workers import run_together


def make_parser() -> argparse.ArgumentParser:
    listing = [f"{group}: {' '.join(rows)}." for group, rows in GROUPS.items()]
    epilog = f"Rows, by group. {' '.join(listing)} Contenders: {' '.join(CONTENDERS)}."
    parser = argparse.ArgumentParser("python -m bench", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add("--rows", nargs="+", default=["*"], help="groups, names or patterns (default: all)")
    add("--contenders", nargs="+", default=["*"], help="names or patterns (default: all that are installed)")
    add("--output", type=Path, default=Path("build/bench.json"), help="results are merged into this file")
    add("--profiles", type=Path, help="a folder for the time of each of Pumice's kernels")
    add("--warmup", type=float, default=1.0, help="seconds of untimed runs (default: %(default)s)")
    add("--seconds", type=float, default=0.5, help="seconds of timed runs (default: %(default)s)")
    add("--jobs", type=int, default=os.cpu_count(), help="how many compile at once (default: %(default)s)")
    add("--timeout", type=float, default=300, help="seconds allowed to compile, and again to measure")
    add("--publish", nargs="*", type=Path, metavar="JSON", help="only merge results into docs/performance.md")
    return parser


def select(parser: argparse.ArgumentParser, patterns: list[str], names: Collection[str]) -> list[str]:
    chosen: set[str] = set()
    for pattern in patterns:
        matches = [name for name in GROUPS.get(pattern) or fnmatch.filter(names, pattern) if name in names]
        chosen.update(matches or parser.error(f"nothing is called {pattern!r}; --help lists the names"))
    return [name for name in names if name in chosen]


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.publish is not None:
        report.publish(arguments.publish)
        return 0

    rows = select(parser, arguments.rows, GROUP_OF_ROW)
    jobs = []
    for name in select(parser, arguments.contenders, CONTENDERS):
        if missing := CONTENDERS[name].missing():
            print(f"{name} is skipped: it needs {', '.join(missing)}", file=sys.stderr)
        else:
            jobs += [(row, name) for row in rows if GROUP_OF_ROW[row] in CONTENDERS[name].groups]
    if not jobs or arguments.jobs < 1:
        parser.error("there is nothing to run with these rows, contenders and jobs")

    if arguments.profiles:
        arguments.profiles.mkdir(parents=True, exist_ok=True)
    settings = Settings(
        arguments.warmup, arguments.seconds, arguments.profiles and arguments.profiles.resolve()
    )
    if torch.cuda.is_available():
        torch.zeros(1, device="cuda")  # An idle context keeps the clock up, for every contender alike.
    pumice_is_right = True
    for wave in itertools.batched(jobs, arguments.jobs):
        for result in run_together(wave, settings, arguments.timeout):
            result["date"] = datetime.date.today().isoformat()
            print(report.summary(result), flush=True)
            report.merge(arguments.output, [result])
            pumice_is_right &= result.get("right", False) or not result["contender"].startswith("pumice")
    return 0 if pumice_is_right else 1


if __name__ == "__main__":
    sys.exit(main())
