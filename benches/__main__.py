"""Measures Backstitch's commands beside its peers'.

tests/run --exec python3 -m benches run [PART...]
"""

import argparse
from pathlib import Path

from benches import report, results
from benches.bench import Bench
from benches.parts import cost
from benches.tools import CHECKOUT, backstitch_binary, use_dbts_python, use_plain_dbt

PARTS = {"cost": cost.run}


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m benches", description=__doc__)
    parser.add_argument("action", choices=["run"])
    parser.add_argument("parts", nargs="*", default=[*PARTS])
    parser.add_argument("--binary", type=Path, help="default: a new release build")
    parser.add_argument("--results", type=Path, default=CHECKOUT / "target/benchmark.json")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--jobs", nargs="+", default=[])
    parser.add_argument("--settings", nargs="+", default=[])
    parser.add_argument("--profile", type=int, default=0)
    options = parser.parse_args()
    use_dbts_python()
    use_plain_dbt()
    binary = backstitch_binary(options.binary)
    for part in options.parts:
        bench = Bench(
            binary,
            options.scale,
            options.repeats,
            options.jobs,
            options.settings,
            True,
            options.profile,
            part,
        )
        PARTS[part](bench)
        print(report.every_figure(bench.results))
        results.save(options.results, bench.results)


main()
