"""Measures Backstitch's commands beside its peers'. docs/performance.md has the method."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from benches import report, results, targets
from benches.options import add_flags, bench_of
from benches.parts import chunks, commands, cost, growth, peers, starts, trino
from benches.tools import CHECKOUT

PARTS = {
    "cost": cost.run,
    "trino": trino.run,
    "starts": starts.run,
    "chunks": chunks.run,
    "commands": commands.run,
    "growth": growth.run,
    "peers": peers.run,
}
# The peers' 365 batches take minutes, and do not change with Backstitch.
DEFAULT_PARTS = [part for part in PARTS if part != "peers"]


def run(options: argparse.Namespace) -> None:
    shared = replace(
        bench_of(options),
        scale=options.scale,
        repeats=options.repeats,
        peers_on=options.peers_on,
        profile=options.profile,
    )
    for part in options.parts:
        bench = replace(shared, part=part, results=[])
        with bench.noting_failure(part):
            PARTS[part](bench)
        results.save(options.results, bench.results)
        print(f"## {part}\n\n{report.every_figure(bench.results)}", flush=True)
    print(targets.as_table(results.load(options.results)))
    if shared.failed:
        sys.exit(f"these failed: {'; '.join(shared.failed)}")


def write_report(options: argparse.Namespace) -> None:
    tables = report.tables(results.load(options.results))
    if options.into:
        report.fill(options.into, tables)
    else:
        print(*(f"## {name}\n\n{text}" for name, text in tables.items()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m benches", description=__doc__)
    actions = parser.add_subparsers(required=True)
    runner = actions.add_parser("run", help="measure; start it with `tests/run --exec`")
    runner.set_defaults(action=run)
    flag = runner.add_argument
    flag("parts", nargs="*", default=DEFAULT_PARTS, help=f"of {', '.join(PARTS)}")
    add_flags(runner)
    flag("--scale", type=float, default=1, help="multiply every number of rows by this")
    flag("--repeats", type=int, default=3, help="in `trino` and `chunks`; the median run counts")
    flag("--peers-on", nargs="*", default=["large"], help="the projects of `commands` for peers")
    flag("--profile", type=int, default=0, metavar="N", help="print the N slowest statements")
    reporter = actions.add_parser("report", help="turn the results into Markdown tables")
    reporter.set_defaults(action=write_report)
    reporter.add_argument("--into", type=Path, help="replace the marked tables of this page")
    for action in (runner, reporter):
        default = CHECKOUT / "target/benchmark.json"
        action.add_argument("--results", type=Path, default=default, help="the JSON file")
    options = parser.parse_args()
    if unknown := set(vars(options).get("parts", [])) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    options.action(options)


main()
