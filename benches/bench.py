"""One run of the benchmark: its options, its engines and its results."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benches.engines.base import Engine, Size
from benches.engines.duckdb import DuckDb
from benches.engines.postgres import Postgres
from benches.engines.trino import Trino
from benches.meter import Step, measure
from benches.results import Result
from benches.tools import Command, Failure

STATEMENTS_KEPT = 5
ENGINES: dict[str, Callable[[Path], Engine]] = {
    "postgres": Postgres,
    "duckdb": DuckDb,
    "trino": Trino,
}


@contextmanager
def loaded(name: str, size: Size) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory() as folder, closing(ENGINES[name](Path(folder))) as engine:
        engine.load(size)
        yield engine


@dataclass
class Bench:
    binary: Path
    # If there are any, only the jobs whose names hold one of these words, and only these settings.
    jobs: list[str]
    settings: list[str]
    # Every number of rows is multiplied by it.
    scale: float = 1
    repeats: int = 1
    # The projects of `commands` on which the peers run too.
    peers_on: Sequence[str] = ()
    # How many of a command's slowest statements to print.
    profile: int = 0
    part: str = ""
    results: list[Result] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        """The run goes on, without the last result, which may be of a wrong table."""
        earlier = len(self.results)
        try:
            yield
        except Failure as failure:
            print(failure, file=sys.stderr)
            self.failed.append(name)
            del self.results[max(earlier, len(self.results) - 1) :]

    def size(self, rows: int, days: int = 365) -> Size:
        return Size(max(round(rows * self.scale), days), days)

    def wants_job(self, job: str) -> bool:
        return not self.jobs or any(word in job for word in self.jobs)

    def wants_setting(self, setting: str) -> bool:
        return not self.settings or setting in self.settings

    def backstitch(self, *arguments: str) -> Command:
        return [self.binary, *arguments]

    def record(
        self, key: tuple[str, str, str], engine: Engine, cwd: Path, *steps: Step, repeats: int = 1
    ) -> None:
        """`key` is the setting, the job and the tool. Of repeats it keeps the median run."""
        costs = [measure(engine, steps, cwd) for _ in range(repeats)]
        middle = statistics.median_low(cost.seconds for cost in costs)
        cost = next(cost for cost in costs if cost.seconds == middle)
        statements, slowest = cost.server.statements, cost.server.slowest()
        self.results.append(
            Result(
                self.part,
                *key,
                seconds=cost.seconds,
                server_cpu=cost.server.cpu,
                rows_read=cost.server.rows_read,
                statements=None if statements is None else len(statements),
                dbt_starts=cost.dbt_starts,
                megabytes=cost.megabytes,
                slowest=slowest[:STATEMENTS_KEPT],
            )
        )
        print(f"{', '.join(key)}: {cost.seconds:.2f} s", file=sys.stderr)
        for seconds, times, sql in slowest[: self.profile]:
            print(f"{seconds:9.3f} s {times:5} x  {sql}", file=sys.stderr)
