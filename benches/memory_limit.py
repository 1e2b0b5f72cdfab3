"""Builds three ordinary models under a memory limit, on DuckDB and Trino.

    tests/run --exec python3 -m benches.memory_limit

It fails unless `dbt run --full-refresh` runs out of memory, and Backstitch, with no flags, gives
the rows of the same query run with no limit.
"""

import json
import subprocess
from collections.abc import Iterator

from benches.bench import Bench, loaded
from benches.engines.base import Engine, Size
from benches.markdown import table
from benches.options import plain_bench
from benches.project import Model, Project
from benches.tools import Failure

SIZE = Size(4_000_000)
SESSIONS = """\
with gaps as (
    select *, lag(created_at) over (partition by user_id order by created_at, id) as previous_at
    from $orders
),
numbered as (
    select *, sum(case when created_at <= previous_at + interval '30' minute then 0 else 1 end)
        over (partition by user_id order by created_at, id) as session_number
    from gaps
)
select user_id, session_number, min(created_at) as started_at, sum(amount) as amount
from numbered group by 1, 2"""
LATEST_ROW = """\
select id, user_id, store_id, amount, created_at
from (
    select *, row_number() over (partition by basket order by created_at desc, id) as newness
    from (select *, id - id % 2 as basket from $orders) as versions
) as ranked
where newness = 1"""
OVER_A_VIEW = "select id, user_id, created_at, amount * 2 as points from $stg_latest as latest"
MODELS = {"sessions": SESSIONS, "latest_row": LATEST_ROW, "over_a_view": OVER_A_VIEW}


def outcomes(bench: Bench, engine: Engine) -> Iterator[list[object]]:
    models = [Model(name, sql, {"materialized": "incremental"}) for name, sql in MODELS.items()]
    for name in filter(bench.wants_job, MODELS):
        engine.limit_memory(True)
        project = Project(engine, "limited", [Model("stg_latest", LATEST_ROW), *models], threads=1)
        by_dbt = ["dbt", "run", "--full-refresh", "--select", f"+{name}"]
        failed = subprocess.run(by_dbt, cwd=project.root, capture_output=True, text=True)
        if failed.returncode == 0 or "memory" not in failed.stdout.lower():
            raise Failure(f"dbt did not run out of memory on {name}:\n{failed.stdout[-2000:]}")
        summary = json.loads(project.run(*bench.backstitch("backfill", name, "--yes", "--json")))
        engine.limit_memory(False)
        project.require_right(name)
        yield [engine.name, name, "out of memory", summary["method"], summary["chunks"]]


def main() -> None:
    bench, rows = plain_bench(__doc__), []
    for name in filter(bench.wants_setting, ["duckdb", "trino"]):
        with loaded(name, SIZE) as engine:
            rows += [*outcomes(bench, engine)]
    print(table(["engine", "model", "dbt", "Backstitch's method", "chunks"], rows))


if __name__ == "__main__":
    main()
