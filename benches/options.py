"""The flags of the benchmarks that need the engines."""

import argparse
from pathlib import Path

from benches.bench import Bench
from benches.tools import backstitch_binary, use_dbts_python, use_plain_dbt


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--binary", type=Path, help="default: a new release build")
    flag("--jobs", nargs="+", default=[], help="only the jobs whose names hold one of these")
    flag("--settings", nargs="+", default=[], help="only these, as `small`, `duckdb` or `2000000`")


def bench_of(options: argparse.Namespace) -> Bench:
    use_dbts_python()
    use_plain_dbt()
    return Bench(backstitch_binary(options.binary), options.jobs, options.settings)


def plain_bench(description: str) -> Bench:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=formatter)
    add_flags(parser)
    return bench_of(parser.parse_args())
