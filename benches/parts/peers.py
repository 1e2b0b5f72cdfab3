"""The first build of an aggregate in 365 daily batches on Postgres, by each tool."""

from benches.batches import DAILY_SALES, TOOLS
from benches.bench import Bench, loaded
from benches.engines.base import START
from benches.parts.chunks import JOB, ROWS


def run(bench: Bench) -> None:
    size = bench.size(ROWS)
    with loaded("postgres", size) as engine:
        for tool, prepare in TOOLS.items():
            engine.clear()
            contender = prepare(bench, engine, DAILY_SALES, size)
            bench.record((engine.name, JOB, tool), engine, contender.root, contender.build)
            engine.require_rows(contender.table, DAILY_SALES.query(engine, START, size.until))
