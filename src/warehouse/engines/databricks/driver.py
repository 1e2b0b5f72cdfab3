"""One session on Databricks, with dbt-databricks's connection.

The adapter gives no counts of rows, and its cancel closes the session but does not reach a running
statement. So this uses the SQL connector beneath it.
"""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator
from typing import Any

import pyarrow
from databricks.sdk.errors import NotFound, PermissionDenied
from databricks.sql.exc import DatabaseError, ServerOperationError

ERROR_CLASS = re.compile(r"\[([A-Z][A-Z0-9_.]+)\]")
ROWS_AT_ONCE = 10_000

# The connector's own way to join a result's parts fails if two columns have one name.
if results := sys.modules.get("databricks.sql.result_set"):
    vars(results)["concat_table_chunks"] = pyarrow.concat_tables


class Verdict(Exception):
    """Databricks has refused a statement, or it has failed."""

    def __init__(self, message: str) -> None:
        super().__init__(re.split(r"\n+JVM stacktrace:|\n\tat ", message)[0])
        found = ERROR_CLASS.search(message)
        self.error_name = found[1] if found else "UNCLASSIFIED"


def rows_of(cursor: Any) -> Iterator[Any]:
    """Arrow's own values, as the connector's would be NumPy's for an array."""
    while len(table := cursor.fetchmany_arrow(ROWS_AT_ONCE)):
        yield from zip(*(column.to_pylist() for column in table.columns))


class Driver:
    def __init__(self, connection: Any) -> None:
        self.session = connection.handle._conn
        self.profile = connection.credentials
        self.cursor = self.session.cursor()
        self.is_running = False
        self.tag = ""

    def run(self, sql: str) -> tuple[list[tuple[str, str]], Any, int | None]:
        self.cursor.close()
        self.cursor = cursor = self.session.cursor()
        self.is_running = True
        try:
            cursor.execute(f"/* backstitch {self.tag} */ {sql}" if self.tag else sql)
        except DatabaseError as error:
            if isinstance(error, ServerOperationError) or ERROR_CLASS.match(str(error)):
                raise Verdict(str(error)) from None
            raise
        finally:
            self.is_running = False
        # The connector raises nothing for a statement that was cancelled or has timed out.
        state = getattr(getattr(cursor.active_result_set, "status", None), "name", "SUCCEEDED")
        if state not in ("SUCCEEDED", "CLOSED"):
            raise Verdict(f"the statement has ended as {state}")
        columns = [(column[0], str(column[1])) for column in cursor.description or ()]
        if columns and columns[0][0] == "num_affected_rows":
            rows = list(rows_of(cursor))
            return columns, rows, rows[0][0] if rows and rows[0][0] >= 0 else None
        return columns, rows_of(cursor) if columns else [], None

    def cancel(self) -> None:
        """A statement can be named only once the server has answered for it."""
        cursor = self.cursor
        while self.is_running and cursor is self.cursor and cursor.query_id is None:
            time.sleep(0.05)
        cursor.cancel()

    def ask_history(self, **query: Any) -> Any:
        """None for a cluster, whose statements are not listed."""
        if not re.search("/(warehouses|endpoints)/", self.profile.http_path):
            return None
        return self.call("GET", "/api/2.0/sql/history/queries", query=query)

    def ask_cancel(self, statement: str) -> None:
        self.call("POST", f"/api/2.0/sql/statements/{statement}/cancel")

    def call(self, method: str, path: str, **arguments: Any) -> Any:
        try:
            return self.profile.authenticate().api_client.api_client.do(method, path, **arguments)
        except (NotFound, PermissionDenied) as error:
            raise Verdict(f"[PERMISSION_DENIED] {error}") from None
