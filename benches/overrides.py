"""What the staging overrides add to `dbt compile`, in CPU seconds.

    python benches/overrides.py [--models 1000] [--rounds 3] [--dbt PATH] [--backstitch PATH]

Two copies of one project are compiled in turn, one of them after `backstitch vendor staging`.
Each figure is the least of the rounds, since a busy machine only ever adds time.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path

from big_project import write_project

CASES = {
    "stg, parse cached": ["--target", "stg"],
    "dev, parse cached": ["--target", "dev"],
    "dev, full parse": ["--target", "dev", "--no-partial-parse"],
}


def cpu_seconds(command: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = {**os.environ, "DO_NOT_TRACK": "1"}
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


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
        cpu_seconds([options.backstitch, "vendor", "staging"], folders[1])

        print(f"{'dbt compile':20} {'without':>8} {'with':>8} {'added':>7}")
        for case, flags in CASES.items():
            for folder in folders:
                if "--no-partial-parse" not in flags:
                    cpu_seconds([options.dbt, "parse", *flags], folder)
            rounds = [
                [cpu_seconds([options.dbt, "compile", *flags], folder) for folder in folders]
                for _ in range(options.rounds)
            ]
            plain, overridden = (min(times) for times in zip(*rounds, strict=True))
            added = overridden / plain - 1
            print(f"{case:20} {plain:8.1f} {overridden:8.1f} {added:7.1%}", flush=True)


if __name__ == "__main__":
    main()
