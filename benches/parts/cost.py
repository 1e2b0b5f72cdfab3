"""What a backfill with no flags costs Postgres, beside dbt's full refresh.

`dbt run` runs no tests, so these models have none.
"""

from benches.bench import Bench, loaded
from benches.engines.base import Size
from benches.project import Model, Project, incremental
from benches.results import BACKSTITCH, DBT
from benches.shop import STG_ORDERS

ROWS = [2_000_000, 20_000_000]
# More would take the run past a quarter of an hour.
MOST_ROWS_OF_A_FIRST_BUILD = 2_000_000
REBUILD, FIRST_BUILD = "rebuild", "first build"


def fact(name: str, columns: str, source: str, key: str, time: str) -> Model:
    recent = f"where {time} > (select max({time}) from {{{{ this }}}})"
    return incremental(name, f"select {columns}\nfrom {source}\n$recent", [key], recent)


def aggregate(name: str, source: str, amount: str, time: str) -> Model:
    sql = f"""select cast({time} as date) as order_date, store_id,
    count(*) as orders, sum({amount}) as revenue_cents
from {source}
$recent
group by 1, 2"""
    recent = f"where {time} >= (select max(order_date) from {{{{ this }}}})"
    return incremental(name, sql, ["order_date", "store_id"], recent)


RAW_COLUMNS = "id, user_id, store_id, status, amount - discount as net_cents, created_at"
STAGED_COLUMNS = """order_id, customer_id, store_id, order_status,
    amount_cents - discount_cents as net_cents, ordered_at"""
MODELS = {
    "fact": fact("fact", RAW_COLUMNS, "$orders", "id", "created_at"),
    "fact through a view": fact(
        "staged_fact", STAGED_COLUMNS, "$stg_orders", "order_id", "ordered_at"
    ),
    "aggregate": aggregate("sums", "$orders", "amount", "created_at"),
    "aggregate through a view": aggregate(
        "staged_sums", "$stg_orders", "amount_cents", "ordered_at"
    ),
}


def run(bench: Bench) -> None:
    models = {job: model for job, model in MODELS.items() if bench.wants_job(job)}
    for size in map(bench.size, ROWS):
        if not bench.wants_setting(str(size.rows)):
            continue
        with loaded("postgres", size) as engine:
            project = Project(engine, "cost", [STG_ORDERS, *models.values()])
            project.run("dbt", "run")
            project.run(*bench.backstitch("explain"))
            for job, model in models.items():
                compare(bench, project, size, job, model.name)


def compare(bench: Bench, project: Project, size: Size, job: str, name: str) -> None:
    engine, table = project.engine, project.relation(name)
    expected = engine.digest(project.query(name))
    commands = {
        DBT: ["dbt", "run", "--full-refresh", "--select", name],
        BACKSTITCH: bench.backstitch("backfill", name, "--yes"),
    }
    for build in [REBUILD, FIRST_BUILD] if size.rows <= MOST_ROWS_OF_A_FIRST_BUILD else [REBUILD]:
        for tool, command in commands.items():
            if build == FIRST_BUILD:
                engine.run(f"drop table if exists {table}, {table}_replaced")
            bench.record((str(size.rows), f"{job}, {build}", tool), engine, project.root, command)
            engine.require_digest(table, expected)
