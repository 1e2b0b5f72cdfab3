"""A rebuild of a model of 90 rows on Trino, where each statement costs more than its rows."""

from benches.bench import Bench, loaded
from benches.engines.base import Size
from benches.project import Project, incremental
from benches.results import BACKSTITCH, DBT

MODEL = incremental(
    "daily_orders",
    """select cast(created_at as date) as order_date, count(*) as orders
from $orders $recent group by 1""",
    ["order_date"],
    "where created_at >= (select max(order_date) from {{ this }})",
)


def run(bench: Bench) -> None:
    with loaded("trino", Size(9_000, days=90)) as engine:
        project = Project(engine, "small", [MODEL])
        for tool, command in [
            (DBT, ["dbt", "run", "--full-refresh"]),
            (BACKSTITCH, bench.backstitch("backfill", MODEL.name, "--yes")),
        ]:
            project.run(*command)
            key = (engine.name, "90 rows", tool)
            bench.record(key, engine, project.root, command, repeats=bench.repeats)
            project.require_right(MODEL.name)
