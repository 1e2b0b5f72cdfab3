"""The tests' Trino. Its list of queries tells what the benchmark's user has sent."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import Request, urlopen

from benches.engines.base import MEMORY_LIMIT, Engine, ServerWork
from benches.tools import setting

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    number, unit, _ = re.split("([a-z]+)", duration)
    return float(number) * SECONDS_IN[unit]


class Trino(Engine):
    name = "trino"
    # A sequence has at most 10,000 entries.
    numbers = """select id from (
        select high * 10000 + low as id
        from unnest(sequence(0, {rows} / 10000)) as h(high), unnest(sequence(0, 9999)) as l(low)
    ) where id < {rows}"""

    def login(self) -> dict[str, Any]:
        address = {"host": "127.0.0.1", "port": int(setting("TRINO_PORT"))}
        return {**address, "user": f"bench{os.getpid()}", "catalog": "iceberg", "timezone": "UTC"}

    def connect(self) -> Any:
        from trino.dbapi import connect

        return connect(**self.login())

    def target(self) -> dict[str, Any]:
        limits = {"query_max_memory_per_node": MEMORY_LIMIT} if self.is_limited else {}
        return {"type": "trino", **self.login(), "session_properties": limits}

    def row_hashes(self, query: str) -> str:
        columns = self.run(f"prepare q from {query}", "describe output q")
        return f"checksum(row({', '.join(name for name, *_ in columns)}))"

    def queries(self) -> dict[str, Any]:
        """The server keeps each for at least 30 seconds."""
        login = self.login()
        address = f"http://{login['host']}:{login['port']}/v1/query"
        with urlopen(Request(address, headers={"X-Trino-User": login["user"]})) as reply:
            listed = json.load(reply)
        return {it["queryId"]: it for it in listed if it["session"]["user"] == login["user"]}

    @contextmanager
    def watched(self) -> Iterator[ServerWork]:
        earlier, work = self.queries(), ServerWork()
        yield work
        sent = [query for id, query in sorted(self.queries().items()) if id not in earlier]
        work.cpu = sum(seconds(query["queryStats"]["totalCpuTime"]) for query in sent)
        work.rows_read = sum(query["queryStats"]["rawInputPositions"] for query in sent)
        work.statements = [(seconds(it["queryStats"]["elapsedTime"]), it["query"]) for it in sent]
