"""What each engine must offer, and the rows that all models read."""

import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from benches.tools import Failure

START = date(2023, 1, 1)
MEMORY_LIMIT = "64MB"
STORES = 40


@dataclass(frozen=True)
class Size:
    rows: int
    days: int = 365

    @property
    def until(self) -> date:
        return START + timedelta(self.days)


@dataclass
class ServerWork:
    """None where the engine does not tell."""

    cpu: float | None = None
    rows_read: int | None = None
    # Each with its seconds.
    statements: list[tuple[float, str]] | None = None

    def slowest(self) -> list[tuple[float, int, str]]:
        """The seconds, count and start of each statement. Those that differ in numbers are one."""
        alike = defaultdict(list)
        for seconds, sql in self.statements or []:
            alike[re.sub(r"\d+", "0", " ".join(sql.split()))].append(seconds)
        totals = ((sum(times), len(times), sql[:600]) for sql, times in alike.items())
        return sorted(totals, reverse=True)


class Engine(ABC):
    """A database of the benchmark's own. The sources are in `raw`, and models go to `out`."""

    name: str
    # A query whose column `id` counts from 0 up to {rows}.
    numbers: str
    whole_division = "/"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.raw, self.out = f"bench{os.getpid()}_raw", f"bench{os.getpid()}_out"
        self.is_limited = False

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def target(self) -> dict[str, Any]:
        """The keys of a dbt target."""

    @abstractmethod
    def row_hashes(self, query: str) -> str:
        """An aggregate over the rows `r` of `query` that does not depend on their order."""

    @contextmanager
    def watched(self) -> Iterator[ServerWork]:
        """What it gives is filled in as the block ends."""
        yield ServerWork()

    def run(self, *statements: str) -> list[tuple[Any, ...]]:
        """Sends statements over one new connection, and gives the last one's rows."""
        rows: list[Any] = []
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                rows = cursor.fetchall() if cursor.description else []
        return [tuple(row) for row in rows]

    def load(self, size: Size) -> None:
        """Orders in time order. New customers come every day, and most orders are by old ones."""
        self.clear()
        self.drop(self.raw)
        over = self.whole_division
        self.run(
            f"create schema {self.raw}",
            f"""create table {self.raw}.orders as select
                id,
                id * 7919 % 1000003 % (id {over} 10 + 1) as user_id,
                id * 31 % {STORES} as store_id,
                cast(case id % 13 when 0 then 'returned' when 1 then 'placed' else 'completed' end
                    as varchar) as status,
                id * 37 % 5000 as amount,
                id * 11 % 7 * 10 as discount,
                timestamp '{START} 00:00:00.000000'
                    + interval '1' second * (id * {size.days * 86400} {over} {size.rows})
                    as created_at
            from ({self.numbers.format(rows=size.rows)}) as numbers""",
            f"""create table {self.raw}.stores as
            select id, 'region ' || cast(id % 5 as varchar) as region
            from ({self.numbers.format(rows=STORES)}) as numbers""",
        )

    def column_types(self, table: str) -> dict[str, str]:
        return dict(
            self.run(f"""select column_name, data_type from information_schema.columns
                where table_schema || '.' || table_name = '{table}' order by ordinal_position""")
        )

    def digest(self, query: str) -> tuple[Any, ...]:
        return self.run(f"select count(*), {self.row_hashes(query)} from ({query}) as r")[0]

    def require_digest(self, table: str, expected: tuple[Any, ...]) -> None:
        if not expected[0] or self.digest(f"select * from {table}") != expected:
            raise Failure(f"{table} on {self.name} differs from one query over all days")

    def require_rows(self, table: str, query: str) -> None:
        self.require_digest(table, self.digest(query))

    def clear(self) -> None:
        """Takes away every tool's tables and state."""
        schemas = self.run("select schema_name from information_schema.schemata")
        self.drop(*(name for (name,) in schemas if self.out in name))
        self.run(f"create schema {self.out}")

    def drop(self, *schemas: str) -> None:
        self.run(*(f"drop schema if exists {schema} cascade" for schema in schemas))

    def limit_memory(self, is_limited: bool) -> None:
        self.is_limited = is_limited

    def close(self) -> None:
        self.drop(self.out, self.raw)
