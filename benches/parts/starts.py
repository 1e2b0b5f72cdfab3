"""Commands on a project whose models, hooks and tests only dbt can render, with nothing cached."""

import shutil
from dataclasses import replace

from benches import shop
from benches.bench import Bench, loaded
from benches.project import Model, Project
from benches.results import BACKSTITCH
from benches.tools import write_files

ONLY_FOR_DBT = "{% do toyaml([]) %}"
TEST = ONLY_FOR_DBT + "select * from {{ ref('report_000') }} where revenue_cents < 0"
JOBS = {
    "`backfill` of a group": "backfill daily_revenue+ --period 3M --yes",
    "`check --repair`": "check daily_revenue+ --repair --yes",
    "`simulate`": "simulate daily_revenue --runs 2",
    "`convert`": "convert store_days --dry-run",
}
TABLE = Model(
    "store_days",
    "select cast(created_at as date) as day, count(*) as orders from $orders group by 1",
    {"materialized": "table"},
)


def for_dbt(model: Model) -> Model:
    config = {**model.config, "post_hook": ONLY_FOR_DBT + "analyze {{ this }}"}
    return replace(model, config=config, recent=ONLY_FOR_DBT + model.recent)


def run(bench: Bench) -> None:
    models = [*map(for_dbt, [shop.DAILY_REVENUE, *shop.reports(1)])]
    with loaded("postgres", bench.size(20_000)) as engine:
        project = Project(engine, "starts", [shop.STG_ORDERS, TABLE, *models])
        write_files(project.root, {"tests/no_negative_revenue.sql": TEST})
        project.run("dbt", "run")
        for job in filter(bench.wants_job, JOBS):
            if "--repair" in JOBS[job]:
                engine.run(f"update {project.relation('orders')} set amount = 1 where id = 100")
            shutil.rmtree(project.root / "target")
            command = bench.backstitch(*JOBS[job].split())
            bench.record((engine.name, job, BACKSTITCH), engine, project.root, command)
            project.require_right(*(model.name for model in models))
