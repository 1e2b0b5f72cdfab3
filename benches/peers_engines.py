"""The engines, reached by their own Python drivers, and the rows that the models read."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from measure import setting, write_files

START = date(2013, 1, 1)
POSTGRES_LOGIN = {"host": "127.0.0.1", "user": "backstitch", "password": "pg-Secret-4f9a1c"}
MEMORY_LIMIT = "64MB"


@dataclass(frozen=True)
class Size:
    rows: int
    days: int

    @property
    def until(self) -> date:
        return START + timedelta(self.days)

    def __str__(self) -> str:
        return f"{self.rows:,} rows, {self.days:,} days"


class Engine(ABC):
    """A database of the benchmark's own. Purchases are in `raw`, and results go to `out`."""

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

    def sqlmesh_connection(self) -> dict[str, Any]:
        raise NotImplementedError

    def for_sqlmesh(self, size: Size) -> "Engine":
        return self

    def run(self, statements: Iterable[str]) -> list[tuple[Any, ...]]:
        """Sends statements over one new connection, and gives the last one's rows."""
        rows: list[Any] = []
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                rows = cursor.fetchall() if cursor.description else []
        return [tuple(row) for row in rows]

    def load(self, size: Size) -> None:
        """Purchases in time order. New users come every day, and most purchases are by old ones."""
        self.drop(self.raw)
        over = self.whole_division
        self.run(
            [
                f"create schema {self.raw}",
                f"""create table {self.raw}.purchases as select
                    id,
                    id * 7919 % 1000003 % (id {over} 10 + 1) as user_id,
                    id * 31 % 20 as category,
                    id * 37 % 5000 as amount,
                    timestamp '{START} 00:00:00.000000'
                        + interval '1' second * (id * {size.days * 86400} {over} {size.rows})
                        as purchased_at
                from ({self.numbers.format(rows=size.rows)}) as numbers""",
            ]
        )

    def dbt_project(self, label: str, models: dict[str, str], threads: int = 1) -> Path:
        root = self.folder / label
        target = {**self.target(), "schema": self.out, "threads": threads}
        table = {"name": "purchases", "config": {"event_time": "purchased_at"}}
        source = {"name": "raw", "schema": self.raw, "tables": [table]}
        files = {
            "dbt_project.yml": "name: bench\nversion: '1.0'\nprofile: bench\n",
            "profiles.yml": json.dumps({"bench": {"target": "dev", "outputs": {"dev": target}}}),
            "models/sources.yml": json.dumps({"version": 2, "sources": [source]}),
            **{f"models/{name}.sql": f"{sql}\n" for name, sql in models.items()},
        }
        write_files(root, files)
        return root

    def require_rows(self, name: str, query: str) -> None:
        """Ends the benchmark unless the table has rows, and just those of `query`."""
        table, query = f"select * from {self.out}.{name}", f"select * from ({query}) as q"
        parts = [table, f"({table}) except all ({query})", f"({query}) except all ({table})"]
        rows, *differences = (self.run([f"select count(*) from ({p}) as r"])[0][0] for p in parts)
        if not rows or any(differences):
            sys.exit(f"{name} on {self.name} differs from one query over all days")

    def clear(self) -> None:
        """Takes away every contender's tables and state."""
        self.drop(self.out, f"sqlmesh__{self.out}", f"{self.out}_state")
        self.run([f"create schema {self.out}"])

    def drop(self, *schemas: str) -> None:
        self.run(f"drop schema if exists {schema} cascade" for schema in schemas)

    def limit_memory(self, is_limited: bool) -> None:
        self.is_limited = is_limited

    def close(self) -> None:
        self.drop(self.out, self.raw)


class DuckDb(Engine):
    name = "duckdb"
    numbers = "select range as id from range({rows})"
    whole_division = "//"

    def settings(self) -> dict[str, str]:
        return {"memory_limit": MEMORY_LIMIT, "temp_directory": ""} if self.is_limited else {}

    def connect(self) -> Any:
        import duckdb

        return duckdb.connect(self.target()["path"], config={**self.settings()})

    def target(self) -> dict[str, Any]:
        path = str(self.folder / "bench.duckdb")
        return {"type": "duckdb", "path": path, "config_options": self.settings()}

    def sqlmesh_connection(self) -> dict[str, Any]:
        return {"type": "duckdb", "database": self.target()["path"]}

    def for_sqlmesh(self, size: Size) -> Engine:
        """SQLMesh brings an older DuckDB, so it gets the same rows in a file that it can read."""
        twin = OlderDuckDb(self.folder / "older")
        if not twin.folder.exists():
            twin.folder.mkdir()
            twin.load(size)
        return twin


class OlderDuckDb(DuckDb):
    def settings(self) -> dict[str, str]:
        return {"storage_compatibility_version": "v1.4.0"}


class Postgres(Engine):
    name = "postgres"
    numbers = "select generate_series(0, cast({rows} as bigint) - 1) as id"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.database = "postgres"
        self.run([f"create database bench{os.getpid()}"])
        self.database = f"bench{os.getpid()}"

    def login(self) -> dict[str, Any]:
        return {**POSTGRES_LOGIN, "port": int(setting("POSTGRES_PORT")), "database": self.database}

    def connect(self) -> Any:
        import psycopg2

        connection = psycopg2.connect(**self.login())
        connection.autocommit = True
        return connection

    def target(self) -> dict[str, Any]:
        return {"type": "postgres", **self.login()}

    def sqlmesh_connection(self) -> dict[str, Any]:
        return self.target()

    def load(self, size: Size) -> None:
        super().load(size)
        table = f"{self.raw}.purchases"
        self.run([f"create index on {table} (purchased_at)", f"vacuum analyze {table}"])

    def limit_memory(self, is_limited: bool) -> None:
        limits = {"work_mem": f"'{MEMORY_LIMIT}'", "temp_file_limit": "0"}
        self.run(
            f"alter database {self.database} set {name} = {value if is_limited else 'default'}"
            for name, value in limits.items()
        )

    def close(self) -> None:
        own, self.database = self.database, "postgres"
        self.run([f"drop database {own} with (force)"])


class Trino(Engine):
    name = "trino"
    # A sequence has at most 10,000 entries.
    numbers = """select id from (
        select high * 10000 + low as id
        from unnest(sequence(0, {rows} / 10000)) as h(high), unnest(sequence(0, 9999)) as l(low)
    ) where id < {rows}"""

    def login(self) -> dict[str, Any]:
        port = int(setting("TRINO_PORT"))
        return {"host": "127.0.0.1", "port": port, "user": "bench", "catalog": "iceberg"}

    def connect(self) -> Any:
        from trino.dbapi import connect

        return connect(**self.login(), timezone="UTC")

    def target(self) -> dict[str, Any]:
        limits = {"query_max_memory_per_node": MEMORY_LIMIT} if self.is_limited else {}
        return {"type": "trino", **self.login(), "timezone": "UTC", "session_properties": limits}

    def require_rows(self, name: str, query: str) -> None:
        """By count and checksum, as `except all` of millions of rows exhausts the small server."""
        described = self.run([f"describe {self.out}.{name}"])
        columns = ", ".join(f'"{column[0]}"' for column in described)
        found, expected = (
            self.run([f"select count(*), checksum(row({columns})) from {rows} as r"])[0]
            for rows in [f"{self.out}.{name}", f"({query})"]
        )
        if not found[0] or found != expected:
            sys.exit(f"{name} on {self.name} differs from one query over all days")
