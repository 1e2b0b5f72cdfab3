"""A Postgres server of the benchmark's own, so that all of its work is the measured command's."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from benches.engines.base import MEMORY_LIMIT, Engine, ServerWork, Size
from benches.tools import with_test_setup

START = 'scratch=$1; start_postgres; echo "$BACKSTITCH_TEST_POSTGRES_PORT"'
STOP = "scratch=$1 BACKSTITCH_TEST_POSTGRES_PORT=$2; find_postgres; stop_postgres"
SETTINGS = {"autovacuum": "off", "log_min_duration_statement": "0", "max_wal_size": "'8GB'"}
# A statement's later lines start with a tab.
LOGGED = re.compile(r"duration: ([\d.]+) ms  (?:statement|execute [^:]*): (.*(?:\n\t.*)*)")


class Postgres(Engine):
    name = "postgres"
    numbers = "select generate_series(0, cast({rows} as bigint) - 1) as id"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        # As root, the server runs as another user.
        folder.chmod(0o755)
        self.port = with_test_setup(START, folder)
        self.home = folder / "postgres"
        self.pid = (self.home / "data/postmaster.pid").read_text().split()[0]
        # The processes that serve no session.
        self.background: set[str] = set()
        changes = (f"alter system set {name} = {value}" for name, value in SETTINGS.items())
        self.run(*changes, "select pg_reload_conf()")

    def login(self) -> dict[str, Any]:
        password = (self.home / "password").read_text().strip()
        address = {"host": "127.0.0.1", "port": int(self.port), "database": "postgres"}
        return {**address, "user": "backstitch", "password": password}

    def connect(self) -> Any:
        import psycopg2

        connection = psycopg2.connect(**self.login())
        connection.autocommit = True
        return connection

    def target(self) -> dict[str, Any]:
        return {"type": "postgres", **self.login()}

    def row_hashes(self, query: str) -> str:
        return "sum(hash_record_extended(r, 0))"

    def load(self, size: Size) -> None:
        super().load(size)
        self.run(f"create index on {self.raw}.orders (created_at)", "vacuum analyze")

    def processes(self) -> list[str]:
        return Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()

    def wait_for_sessions_to_end(self) -> None:
        """Only then are a session's rows in the counters, and its CPU time in its parent's."""
        while set(self.processes()) - self.background:
            time.sleep(0.005)

    def cpu_seconds(self) -> float:
        ticks = 0
        for pid in [self.pid, *self.processes()]:
            with suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def rows_read(self) -> int:
        self.wait_for_sessions_to_end()
        counter = "select tup_returned from pg_stat_database where datname = current_database()"
        return int(self.run(counter)[0][0])

    def settle(self) -> None:
        """Does what autovacuum and the checkpointer would have done overnight."""
        written = self.run(
            """select format('vacuum analyze %I.%I', schemaname, relname) from pg_stat_user_tables
            where n_ins_since_vacuum + n_dead_tup > 0"""
        )
        self.run(*(statement for (statement,) in written), "checkpoint")

    @contextmanager
    def watched(self) -> Iterator[ServerWork]:
        others = "select pid from pg_stat_activity where backend_type <> 'client backend'"
        self.background = {str(pid) for (pid,) in self.run(others)}
        self.wait_for_sessions_to_end()
        self.settle()
        rows, work = self.rows_read(), ServerWork()
        self.wait_for_sessions_to_end()
        cpu = self.cpu_seconds()
        with (self.home / "log").open(encoding="utf-8", errors="replace") as log:
            log.seek(0, os.SEEK_END)
            yield work
            self.wait_for_sessions_to_end()
            work.cpu = self.cpu_seconds() - cpu
            work.statements = [(float(ms) / 1000, sql) for ms, sql in LOGGED.findall(log.read())]
        work.rows_read = self.rows_read() - rows

    def limit_memory(self, is_limited: bool) -> None:
        for name, limit in {"work_mem": f"'{MEMORY_LIMIT}'", "temp_file_limit": "0"}.items():
            self.run(f"alter database postgres set {name} = {limit if is_limited else 'default'}")

    def close(self) -> None:
        with_test_setup(STOP, self.folder, self.port)
