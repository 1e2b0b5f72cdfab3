"""Turns results into the tables of docs/performance.md."""

import re
from dataclasses import astuple
from pathlib import Path

from benches import targets
from benches.markdown import cell, table
from benches.parts.cost import REBUILD
from benches.results import BACKSTITCH, BARE_SQL, DBT, SQLMESH, Result, pairs, select

FIGURES = ["seconds", "server CPU", "rows read", "statements", "starts of dbt", "MB"]


def every_figure(results: list[Result]) -> str:
    return table(["setting", "job", "tool", *FIGURES], (astuple(it)[1:-1] for it in results))


def rebuilds(results: list[Result]) -> str:
    head = ["model", "rows", "Backstitch", "dbt", "ratio"]
    rows = (
        [ours.job, int(ours.setting), ours.server_cpu, dbt.server_cpu, targets.cpu_ratio(ours, dbt)]
        for ours, dbt in pairs(results, "cost", DBT)
    )
    return table(head, rows)


def profile(results: list[Result]) -> str:
    """Of the largest rebuild of the fact."""

    def shortened(sql: str) -> str:
        sql = re.sub(r'"postgres"\."\w+"\.|"', "", sql)
        return f"`{sql}`" if len(sql) < 70 else f"`{sql[:30]} … {sql[-36:]}`"

    found = select(results, part="cost", job=f"fact, {REBUILD}", tool=BACKSTITCH)
    largest = sorted(found, key=lambda it: int(it.setting))[-1:]
    rows = ([shortened(sql), times, took] for it in largest for took, times, sql in it.slowest)
    return table(["statement", "times", "seconds"], rows)


def commands(results: list[Result]) -> str:
    def seconds(setting: str, job: str, *tools: str) -> str:
        found = select(results, part="commands", setting=setting, job=job)
        costs = (f"{cell(it.seconds)} ({cell(it.server_cpu)})" for it in found if it.tool in tools)
        return "".join(costs)

    jobs = [it.job for it in select(results, part="commands", setting="large", tool=BACKSTITCH)]
    rows = (
        [
            job,
            seconds("small", job, BACKSTITCH),
            seconds("large", job, BACKSTITCH),
            seconds("large", job, DBT, BARE_SQL),
            seconds("large", job, SQLMESH),
        ]
        for job in jobs
    )
    return table(["job", "small", "large", "large, by dbt", "large, by SQLMesh"], rows)


def batches(results: list[Result]) -> str:
    found = [*select(results, part="chunks"), *select(results, part="peers")]
    rows = (
        [it.setting, it.tool, "first build" if it.part == "peers" else "rebuild", it.seconds]
        for it in found
    )
    return table(["engine", "tool", "job", "seconds"], rows)


def tables(results: list[Result]) -> dict[str, str]:
    return {
        "targets": targets.as_table(results),
        "cost": rebuilds(results),
        "profile": profile(results),
        "commands": commands(results),
        "chunks": batches(results),
    }


def fill(page: Path, tables: dict[str, str]) -> None:
    """Replaces what lies between `<!-- table NAME -->` and `<!-- end -->`."""
    marked = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    text = marked.sub(lambda it: f"{it[1]}\n{tables[it[2]]}\n{it[3]}", page.read_text("utf-8"))
    page.write_text(text, encoding="utf-8")
