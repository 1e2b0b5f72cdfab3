"""The speed that Backstitch aims at, and whether the results meet it."""

from collections.abc import Iterator
from dataclasses import dataclass

from benches.markdown import cell, table
from benches.parts.growth import BASE
from benches.results import BACKSTITCH, BARE_SQL, DBT, Result, pairs, select

TIMES_THE_INSERTS = {"postgres": 1.3, "duckdb": 1.5}
# The server's clock ticks a hundred times a second, so a ratio to less than this is noise.
LEAST_CPU_TO_COMPARE = 0.05


@dataclass(frozen=True)
class Target:
    name: str
    limit: float
    # Each measured value, with what it is of.
    values: list[tuple[float, str]]

    def row(self) -> list[object]:
        worst, where = max(self.values)
        measured = cell(worst) + (f" ({where})" if len(self.values) > 1 else "")
        return [self.name, f"{self.limit:g}", measured, "met" if worst <= self.limit else "not met"]


def cpu_ratio(ours: Result, theirs: Result) -> float:
    return (ours.server_cpu or 0) / max(theirs.server_cpu or 0, LEAST_CPU_TO_COMPARE)


def growth(results: list[Result], setting: str) -> list[tuple[float, str]]:
    return [
        (max(larger.seconds / base.seconds, cpu_ratio(larger, base)), larger.job)
        for larger in select(results, part="growth", setting=setting)
        for base in select(results, part="growth", setting=BASE, job=larger.job)
    ]


def targets(results: list[Result]) -> Iterator[Target]:
    rebuilds = pairs(results, "cost", DBT)
    ratios = [(cpu_ratio(us, dbt), f"{us.job}, {int(us.setting):,} rows") for us, dbt in rebuilds]
    yield Target("Server CPU of a default backfill, in times dbt's", 1.5, ratios)

    for ours, dbt in pairs(results, "trino", DBT):
        yield Target("Statements for a small model on Trino", 20, [(ours.statements or 0, "")])
        yield Target("Its seconds, in times dbt's", 1, [(ours.seconds / dbt.seconds, "")])

    all_ours = select(results, tool=BACKSTITCH)
    starts = [(it.dbt_starts, it.job) for it in all_ours if "audit" not in it.job]
    yield Target("Starts of dbt by any command but `audit`", 2, [max(starts)] if starts else [])

    for ours, bare in pairs(results, "chunks", BARE_SQL):
        name = f"365 chunks on `{ours.setting}`, in times the bare inserts"
        yield Target(name, TIMES_THE_INSERTS[ours.setting], [(ours.seconds / bare.seconds, "")])
    yield Target("Peak MB of any command", 50, [(it.megabytes, it.job) for it in all_ours])

    for setting in ["rows", "days", "models"]:
        name = f"Seconds or server CPU at ten times the {setting}, in times"
        yield Target(name, 10, growth(results, setting))


def as_table(results: list[Result]) -> str:
    rows = [target.row() for target in targets(results) if target.values]
    return table(["target", "at most", "worst measured", ""], rows)
