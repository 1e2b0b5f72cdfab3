"""What the staging overrides add to `dbt compile`, in CPU seconds.

    python benches/overrides.py [--models 1000] [--rounds 3] [--dbt PATH] [--backstitch PATH]

Two copies of one project are compiled, one of them after `backstitch vendor staging`. They run at
the same time, so that the machine's changes of pace reach both. Each figure is the rounds' mean.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from subprocess import DEVNULL

from big_project import write_project

CASES = {
    "stg, parse cached": ["--target", "stg"],
    "dev, parse cached": ["--target", "dev"],
    "dev, full parse": ["--target", "dev", "--no-partial-parse"],
}


def cpu_seconds(command: list[str], folders: list[Path]) -> list[float]:
    env = {**os.environ, "DO_NOT_TRACK": "1"}
    children = [subprocess.Popen(command, cwd=at, env=env, stdout=DEVNULL) for at in folders]
    ends = [os.wait4(child.pid, 0) for child in children]
    if any(status for _, status, _ in ends):
        sys.exit(f"{' '.join(command)} failed")
    return [usage.ru_utime + usage.ru_stime for _, _, usage in ends]


def program(name: str) -> str:
    """A path must still hold from inside the project's folder."""
    return os.path.abspath(name) if os.sep in name else name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dbt", type=program, default="dbt")
    parser.add_argument("--backstitch", type=program, default="target/release/backstitch")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, "without"), Path(temporary, "with")]
        for folder in folders:
            write_project(folder, options.models)
        cpu_seconds([options.backstitch, "vendor", "staging"], folders[1:])

        print(f"{'dbt compile':20} {'without':>8} {'with':>8} {'added':>7}")
        for case, flags in CASES.items():
            cpu_seconds([options.dbt, "parse", *flags], folders)
            compile_all = [options.dbt, "compile", *flags]
            rounds = [cpu_seconds(compile_all, folders) for _ in range(options.rounds)]
            plain, overridden = (fmean(times) for times in zip(*rounds, strict=True))
            added = overridden / plain - 1
            print(f"{case:20} {plain:8.1f} {overridden:8.1f} {added:7.1%}", flush=True)


if __name__ == "__main__":
    main()
