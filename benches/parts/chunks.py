"""An aggregate in 365 daily chunks, beside the same inserts sent bare over one connection."""

from functools import partial

from benches.batches import DAILY_SALES, backstitch, bare_inserts
from benches.bench import Bench, loaded
from benches.engines.base import START
from benches.meter import Step
from benches.results import BACKSTITCH, BARE_SQL
from benches.tools import run as run_command

ROWS = 2_000_000
JOB = "365 chunks"


def run(bench: Bench) -> None:
    size = bench.size(ROWS)
    for name in filter(bench.wants_setting, ["postgres", "duckdb"]):
        with loaded(name, size) as engine:
            ours = backstitch(bench, engine, DAILY_SALES, size)
            run_command(ours.build, ours.root)
            inserts = partial(engine.run, *bare_inserts(engine, DAILY_SALES, size))
            steps: dict[str, Step] = {BARE_SQL: inserts, BACKSTITCH: ours.rebuild}
            for tool, step in steps.items():
                bench.record((name, JOB, tool), engine, ours.root, step, repeats=bench.repeats)
            for table in [ours.table, f"{engine.out}.bare"]:
                engine.require_rows(table, DAILY_SALES.query(engine, START, size.until))
