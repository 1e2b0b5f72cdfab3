"""Times a backfill by Backstitch, dbt microbatch, SQLMesh, SQLBuild and bare inserts, in Markdown.

    tests/run --exec python3 benches/peers.py

Every table that is built must hold the rows of one query over all days. Times include each
program's start, but for the floor's and the single query's. CPU seconds are the whole machine's,
engine included, so keep it idle. The peers run with their parse caches warm.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import (
    Cost,
    backstitch_binary,
    median,
    peak_megabytes,
    print_table,
    run,
    setting,
    timed,
    use_dbts_python,
)
from peers_contenders import BUYERS, DAILY, FIRST_PURCHASE, Job, Model
from peers_engines import DuckDb, Engine, Postgres, Size, Trino

ENGINES: dict[str, Callable[[Path], Engine]] = {
    "postgres": Postgres,
    "duckdb": DuckDb,
    "trino": Trino,
}
MODELS = {model.name: model for model in [DAILY, FIRST_PURCHASE]}
CONTENDERS = ["floor", "cold", "warm", "microbatch", "sqlmesh", "sqlbuild"]
PARTS = ["chunks", "unchanged", "memory"]
Rows = Iterator[list[object]]


class Bench:
    def __init__(self, engine: Engine, size: Size, options: argparse.Namespace) -> None:
        self.engine, self.size, self.options = engine, size, options
        self.binary = options.binary
        # Trino takes about a second for each write.
        self.repeats = 1 if engine.name == "trino" else options.repeats

    def repeated(self, measure: Callable[[], Cost]) -> Cost:
        return median(measure() for _ in range(self.repeats))

    def chunks(self) -> Rows:
        for name in self.options.models:
            if self.engine.name != "trino" or name == DAILY.name:
                yield from self.contest(Job(self.engine, MODELS[name], self.size, self.binary))

    def contest(self, job: Job) -> Rows:
        wanted = self.options.contenders
        costs: dict[str, Cost] = {}

        def row(label: str, cost: Cost) -> list[object]:
            costs[label] = cost
            ratio = cost.wall / costs["floor"].wall if "floor" in costs else ""
            return [job.model.name, label, cost.wall, cost.cpu, ratio]

        def ours(has_tests: bool = False) -> Cost:
            return job.timed_build(job.backstitch(has_tests=has_tests))

        # The first run has no cache, and warms the engine for the floor.
        cold = ours() if {"cold", "warm"} & set(wanted) else None
        if "floor" in wanted:
            yield row("floor", self.repeated(job.floor))
        if "warm" in wanted:
            yield row("Backstitch, warm", self.repeated(ours))
        if "warm" in wanted and job.model is DAILY:
            ours(has_tests=True)
            yield row("Backstitch, warm, two tests", self.repeated(lambda: ours(has_tests=True)))
        if "cold" in wanted and cold:
            yield row("Backstitch, cold", cold)
            root = job.backstitch().root
            shutil.rmtree(root / "target")
            yield row("one dbt compile", timed(lambda: run([setting("DBT"), "compile"], root)))
        if self.engine.name == "trino":
            return
        if "microbatch" in wanted:
            yield row("dbt microbatch", job.timed_build(job.microbatch()))
        if "sqlmesh" in wanted:
            twin = replace(job, engine=self.engine.for_sqlmesh(self.size))
            yield row("SQLMesh", twin.timed_build(twin.sqlmesh()))
        if "sqlbuild" in wanted and job.model is DAILY:
            yield row("SQLBuild", job.timed_build(job.sqlbuild()))

    def unchanged(self, model: Model, size: Size) -> list[object]:
        """Each run replaces the table that the one before it left."""
        job = Job(self.engine, model, size, self.binary)
        walls: list[object] = [model.name, size, self.repeated(job.single_query).wall]
        for contender in [*job.unchanged(threads=1), job.unchanged(threads=2)[0]]:
            job.timed_build(contender)
            walls.append(self.repeated(partial(job.timed_build, contender)).wall)
        return walls

    def memory(self, size: Size) -> list[object]:
        job = Job(self.engine, DAILY, size, self.binary)
        contender = job.backstitch()
        return [size, job.checked(peak_megabytes(contender.build, contender.root))]

    def report(self, parts: list[str]) -> None:
        self.engine.load(self.size)
        where = f"{self.engine.name}, {self.size}"
        if "chunks" in parts:
            head = ["model", "contender", "wall s", "CPU s", "× floor"]
            print_table(f"Daily chunks: {where}", head, self.chunks())
        rows, days = self.size.rows, self.size.days
        models = [DAILY, BUYERS] if self.engine.name == "postgres" else [DAILY]
        unchanged, memory = [], []
        for size in (
            [self.size, Size(rows * 10, days)] if {"unchanged", "memory"} & {*parts} else []
        ):
            if size != self.size:
                self.engine.load(size)
            if "unchanged" in parts:
                unchanged += [self.unchanged(model, size) for model in models]
            memory += [self.memory(size)] if "memory" in parts else []
        if unchanged:
            head = ["model", "size", "one query", "one thread", "dbt", "two threads"]
            print_table(f"An unchanged model, in seconds: {self.engine.name}", head, unchanged)
        if memory:
            self.engine.load(Size(rows, days * 10))
            memory.append(self.memory(Size(rows, days * 10)))
            print_table(f"Our own memory: {self.engine.name}", ["size", "peak MB"], memory)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, help="default: a new release build")
    parser.add_argument("--small", action="store_true", help="a quick trial of this script")
    parser.add_argument("--repeats", type=int, default=3, help="quick runs give their median")
    parser.add_argument("--trino-days", type=int, default=30, help="of the 365; a day takes 0.2 s")
    lists = {"engines": [*ENGINES], "models": [*MODELS], "contenders": CONTENDERS, "parts": PARTS}
    for name, choices in lists.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    options = parser.parse_args()

    use_dbts_python()
    options.binary = backstitch_binary(options.binary)

    size = Size(100_000, 20) if options.small else Size(2_000_000, 365)
    trino_days = 3 if options.small else options.trino_days
    trino_size = Size(size.rows * trino_days // size.days, trino_days)
    parts = list(options.parts)
    for name in (name for name in ENGINES if name in options.engines):
        with tempfile.TemporaryDirectory() as at, closing(ENGINES[name](Path(at))) as engine:
            Bench(engine, trino_size if name == "trino" else size, options).report(parts)
        # Our own memory is the same on each engine.
        parts = [part for part in parts if part != "memory"]


if __name__ == "__main__":
    main()
