"""The models, and each contender's way of filling one of them, a day at a time on one thread."""

import json
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any, TypeVar

from measure import Command, Cost, run, setting, timed, write_files
from peers_engines import START, Engine, Size
from peers_sqlbuild import sqlbuild_program, sqlbuild_project
from peers_sqlmesh import sqlmesh_program, sqlmesh_project

Result = TypeVar("Result")


@dataclass(frozen=True)
class Model:
    name: str
    # With {purchases}, {in_window} and, if it reads itself, {is_new}.
    sql: str
    columns: str
    time_column: str
    key: list[str]

    def query(self, purchases: str, in_window: str, is_new: str = "") -> str:
        return self.sql.format(purchases=purchases, in_window=in_window, is_new=is_new)

    def bare(self, engine: Engine, start: date, until: date, is_new: str = "") -> str:
        in_window = f"purchased_at >= {midnight(start)} and purchased_at < {midnight(until)}"
        return self.query(f"{engine.raw}.purchases", in_window, is_new)


DAILY = Model(
    "daily_sales",
    "select cast(purchased_at as date) as day, category, count(*) as purchases,\n"
    "    cast(sum(amount) as bigint) as amount\n"
    "from {purchases} where {in_window} group by 1, 2",
    "day date, category bigint, purchases bigint, amount bigint",
    "day",
    ["day", "category"],
)
# Postgres keeps a distinct count to one core.
BUYERS = Model(
    "daily_buyers",
    "select cast(purchased_at as date) as day, count(distinct user_id) as buyers\n"
    "from {purchases} where {in_window} group by 1",
    "day date, buyers bigint",
    "day",
    ["day"],
)
FIRST_PURCHASE = Model(
    "first_purchase",
    "select user_id, min(purchased_at) as first_at\n"
    "from (select * from {purchases}) as p where {in_window} {is_new} group by 1",
    "user_id bigint, first_at timestamp",
    "first_at",
    ["user_id"],
)


def midnight(day: date) -> str:
    return f"timestamp '{day} 00:00:00'"


def not_in(earlier: str) -> str:
    return f"and not exists (select 1 from {earlier} as known where known.user_id = p.user_id)"


def not_before(table: str, start: str) -> str:
    return not_in(f"(select * from {table} where first_at < {start})")


@dataclass(frozen=True)
class Contender:
    """A tool's project, with its parse cached, and the commands that build and rebuild."""

    root: Path
    build: Command
    rebuild: Command


@dataclass
class Job:
    """One model on one engine. Each contender starts with no table, and ends with a right one."""

    engine: Engine
    model: Model
    size: Size
    binary: Path

    def __post_init__(self) -> None:
        self.table = f"{self.engine.out}.{self.model.name}"
        self.one_shot = self.model.bare(self.engine, START, self.size.until)
        self.expected = sorted(self.engine.run([self.one_shot]))

    def rows(self) -> list[tuple[Any, ...]]:
        return sorted(self.engine.run([f"select * from {self.table}"]))

    def checked(self, result: Result) -> Result:
        found = self.rows()
        if not found or found != self.expected:
            sys.exit(f"{self.table} on {self.engine.name} differs from one query over all days")
        return result

    def single_query(self) -> Cost:
        self.engine.clear()
        statement = f"create table {self.table} as {self.one_shot}"
        return self.checked(timed(lambda: self.engine.run([statement])))

    def floor(self) -> Cost:
        self.engine.clear()
        self.engine.run([f"create table {self.table} ({self.model.columns})"])
        inserts = [
            f"insert into {self.table} "
            + self.model.bare(
                self.engine, day, day + timedelta(1), not_before(self.table, midnight(day))
            )
            for day in (START + timedelta(days) for days in range(self.size.days))
        ]
        return self.checked(timed(lambda: self.engine.run(inserts)))

    def dbt_project(self, name: str, config: dict[str, object], sql: str) -> Path:
        config = {"event_time": self.model.time_column, "begin": str(START), **config}
        arguments = ", ".join(f"{key}={value!r}" for key, value in config.items())
        models = {self.model.name: f"{{{{ config({arguments}) }}}}\n{sql}"}
        return self.engine.dbt_project(f"{name}-{self.model.name}", models)

    def timed_build(self, contender: Contender) -> Cost:
        return self.checked(timed(lambda: run(contender.build, contender.root)))

    def backstitch(self, period: str = "1d", has_tests: bool = False) -> Contender:
        self.engine.clear()
        is_new = not_in("{{ append_diff_existing() }}")
        sql = self.model.query(
            "{{ source('raw', 'purchases') }}",
            "{{ append_diff_window('purchased_at') }}",
            f"{{% if not append_diff_first_run() %}} {is_new} {{% endif %}}",
        )
        root = self.dbt_project(f"backstitch-{has_tests}", {"materialized": "append_diff"}, sql)
        names = [column.split()[0] for column in self.model.columns.split(", ")]
        columns = [{"name": name, "data_tests": ["not_null"]} for name in names[:2] if has_tests]
        tests = {"models": [{"name": self.model.name, "columns": columns}]}
        write_files(root, {"models/tests.yml": json.dumps(tests)})
        run([self.binary, "vendor"], root)
        days = ["--from", str(START), "--until", str(self.size.until), "--period", period]
        more = ["--threads", "1", "--yes", "--dbt", setting("DBT")]
        command: Command = [self.binary, "backfill", self.model.name, *days, *more]
        return Contender(root, command, command)

    def unchanged(self, threads: int) -> tuple[Contender, Contender]:
        """Backstitch and dbt, on one project with an ordinary incremental model."""
        self.engine.clear()
        newest = f"(select max({self.model.time_column}) from {{{{ this }}}})"
        newer = f"true {{% if is_incremental() %}} and purchased_at > {newest} {{% endif %}}"
        sql = self.model.query("{{ source('raw', 'purchases') }}", newer)
        models = {self.model.name: f"{{{{ config(materialized='incremental') }}}}\n{sql}"}
        root = self.engine.dbt_project(f"unchanged-{self.model.name}", models)
        ours: Command = [self.binary, "backfill", self.model.name, "--threads", str(threads)]
        ours = [*ours, "--yes", "--dbt", setting("DBT")]
        theirs = [setting("DBT"), "run", "--full-refresh"]
        return Contender(root, ours, ours), Contender(root, theirs, theirs)

    def microbatch(self) -> Contender:
        self.engine.clear()
        config: dict[str, object] = {
            "materialized": "incremental",
            "incremental_strategy": "microbatch",
            "batch_size": "day",
        }
        # dbt-postgres merges each batch, and so demands a key; dbt-duckdb forbids one.
        if self.engine.name == "postgres":
            config["unique_key"] = self.model.key
        start = "timestamp '{{ model.batch.event_time_start.date() }} 00:00:00'"
        is_new = not_before("{{ this }}", start)
        is_new = f"{{% if is_incremental() %}} {is_new} {{% endif %}}"
        sql = self.model.query("{{ source('raw', 'purchases') }}", "true", is_new)
        root = self.dbt_project("microbatch", config, sql)
        run([setting("DBT"), "parse"], root)
        days = ["--event-time-start", str(START), "--event-time-end", str(self.size.until)]
        build = [setting("DBT"), "run", *days]
        return Contender(root, build, [*build, "--full-refresh"])

    def sqlmesh(self) -> Contender:
        self.engine.clear()
        engine, model = self.engine, self.model
        in_window = "purchased_at between @start_ts and @end_ts"
        sql = model.query(f"{engine.raw}.purchases", in_window, not_before(self.table, "@start_ts"))
        kind = f"kind INCREMENTAL_BY_TIME_RANGE (time_column {model.time_column}, batch_size 1)"
        models = {model.name: (f"{kind}, columns ({model.columns})", sql)}
        root = sqlmesh_project(engine, model.name, models, self.size)
        plan = [sqlmesh_program(), "plan", "--auto-apply", "--no-prompts", "--no-diff"]
        return Contender(root, plan, [*plan, "--restate-model", self.table, "--start", str(START)])

    def sqlbuild(self) -> Contender:
        self.engine.clear()
        model = self.model
        sql = model.query('__source("purchases") as p', "true")
        grain = "hour" if model.time_column == "hour" else "day"
        root = sqlbuild_project(self.engine, model.name, model.time_column, grain, sql)
        run([sqlbuild_program(), "compile"], root)
        build = [sqlbuild_program(), "build"]
        return Contender(root, build, [*build, "--full-refresh"])
