"""One model in each tool's own form for batches of a day, on one thread."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from benches.bench import Bench
from benches.engines.base import START, Engine, Size
from benches.project import Model, Project
from benches.results import BACKSTITCH, SQLMESH
from benches.sqlmesh import SqlMeshProject
from benches.tools import Command, run, sqlbuild_program, write_files


@dataclass(frozen=True)
class Batched:
    name: str
    # It reads `$orders`, and has the batch's filter at `$recent`.
    sql: str
    # Its time column comes first.
    key: list[str]

    def query(self, engine: Engine, start: date, until: date) -> str:
        window = f"where created_at >= timestamp '{start}' and created_at < timestamp '{until}'"
        return Model(self.name, self.sql).query(lambda name: f"{engine.raw}.{name}", window)


DAILY_SALES = Batched(
    "daily_sales",
    """select cast(created_at as date) as day, store_id, count(*) as orders,
    cast(sum(amount) as bigint) as amount
from $orders $recent group by 1, 2""",
    ["day", "store_id"],
)


@dataclass(frozen=True)
class Contender:
    """A tool's project, with its parse cached."""

    root: Path
    table: str
    build: Command
    rebuild: Command


def backstitch(bench: Bench, engine: Engine, model: Batched, size: Size) -> Contender:
    config = {"materialized": "append_diff", "event_time": model.key[0], "begin": str(START)}
    window = "where {{ append_diff_window('created_at') }}"
    project = Project(engine, "ours", [Model(model.name, model.sql, config, window)], threads=1)
    project.run(*bench.backstitch("vendor"))
    flags = ["--until", str(size.until), "--period", "1d", "--yes"]
    build = bench.backstitch("backfill", model.name, *flags)
    return Contender(project.root, project.relation(model.name), build, build)


def microbatch(_: Bench, engine: Engine, model: Batched, size: Size) -> Contender:
    config = {
        "materialized": "incremental",
        "incremental_strategy": "microbatch",
        "batch_size": "day",
        "event_time": model.key[0],
        "begin": str(START),
        "unique_key": model.key,
    }
    project = Project(engine, "microbatch", [Model(model.name, model.sql, config)], threads=1)
    project.run("dbt", "parse")
    build = ["dbt", "run", "--event-time-start", str(START), "--event-time-end", str(size.until)]
    return Contender(project.root, project.relation(model.name), build, [*build, "--full-refresh"])


def sqlmesh(_: Bench, engine: Engine, model: Batched, size: Size) -> Contender:
    kind = f"INCREMENTAL_BY_TIME_RANGE (time_column {model.key[0]}, batch_size 1)"
    window = "where created_at between @start_ts and @end_ts"
    twin = Model(model.name, model.sql, sqlmesh=(kind, window))
    project = SqlMeshProject(engine, [twin], size, threads=1)
    table = project.relation(model.name)
    project.run(*project.command("render", table))
    return Contender(project.root, table, project.plan(), project.restate(model.name))


def sqlbuild(_: Bench, engine: Engine, model: Batched, size: Size) -> Contender:
    """SQLBuild filters its input itself, and finds the days in it."""
    root, target = engine.folder / "sqlbuild", engine.target()
    login = {key: target[key] for key in ["host", "port", "user", "password"]}
    sections = {
        "": {"name": "bench", "adapter": engine.name, "default_target": "dev"},
        "[connections.bench]": {**login, "dbname": target["database"]},
        "[targets.dev]": {
            "connection": "bench",
            "database": target["database"],
            "schema": engine.out,
        },
    }
    settings = "".join(
        f"{title}\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for title, keys in sections.items()
    )
    source = {"name": "orders", "description": "Orders", "schema": engine.raw}
    grain = "hour" if model.key[0] == "hour" else "day"
    header = f"""MODEL (
        description "The benchmark's model",
        materialized incremental, incremental_strategy delete_insert,
        cursor {model.key[0]}, cursor_type timestamp, cursor_grain {grain},
        incremental_mode microbatch, microbatch_strategy watermark, cursor_watermark_mode all,
        cursor_inputs (orders (column created_at, roles [filter, watermark])),
        batch_size 1d,
    );\n"""
    query = Model(model.name, model.sql).query('__source("{}") as o'.format)
    files = {
        "sqlbuild_project.toml": settings,
        "sources/raw.yml": json.dumps({"sources": [source]}),
        f"models/{model.name}.sql": header + query,
    }
    write_files(root, files)
    run([sqlbuild_program(), "compile"], root)
    build = [sqlbuild_program(), "build"]
    return Contender(root, f"{engine.out}.{model.name}", build, [*build, "--full-refresh"])


TOOLS: dict[str, Callable[[Bench, Engine, Batched, Size], Contender]] = {
    BACKSTITCH: backstitch,
    "dbt microbatch": microbatch,
    SQLMESH: sqlmesh,
    "SQLBuild": sqlbuild,
}


def bare_inserts(engine: Engine, model: Batched, size: Size) -> list[str]:
    table = f"{engine.out}.bare"
    days = (START + timedelta(days) for days in range(size.days))
    return [
        f"drop table if exists {table}",
        f"create table {table} as {model.query(engine, START, START)}",
        *(f"insert into {table} {model.query(engine, day, day + timedelta(1))}" for day in days),
    ]
