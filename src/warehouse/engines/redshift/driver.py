"""One session on Redshift, with dbt-redshift's connection.

The adapter sends a failed statement again, and gives neither sizes of types nor codes of errors.
"""

from __future__ import annotations

import threading
import time
from typing import Any

from dbt.adapters.redshift.connections import get_connection_method

CHAR, VARCHAR, NUMERIC, VARBYTE = 1042, 1043, 1700, 6551
# As `format_type` spells them. A cast to `text` might cut a value to 256 bytes.
TYPE_NAMES = {
    **dict.fromkeys((18, 19, 25, 705, VARCHAR), "character varying"),
    **{16: "boolean", 20: "bigint", 21: "smallint", 23: "integer", 26: "oid"},
    **{700: "real", 701: "double precision", NUMERIC: "numeric", CHAR: "character"},
    **{1082: "date", 1083: "time without time zone", 1266: "time with time zone"},
    **{1114: "timestamp without time zone", 1184: "timestamp with time zone"},
    **{1186: "interval", 1188: "interval year to month", 1190: "interval day to second"},
    **{2935: "hllsketch", 3000: "geometry", 3999: "geometry", 3001: "geography"},
    **{4000: "super", VARBYTE: "binary varying"},
}
QUERY_CANCELED = "57014"
SECONDS_TO_CANCEL = 5


class Verdict(Exception):
    """Redshift has refused a statement, or it has failed."""

    def __init__(self, code: str, fields: dict[str, str]) -> None:
        super().__init__("\n".join(fields[key].strip() for key in "MD" if key in fields))
        self.error_name = code


def type_name(field: dict[str, int]) -> str:
    oid, size = field["type_oid"], field["type_modifier"] - 4
    name = TYPE_NAMES.get(oid, f"type {oid}")
    if size <= 0 or oid not in (CHAR, VARCHAR, NUMERIC, VARBYTE):
        return name
    return f"{name}({size >> 16},{size & 0xFFFF})" if oid == NUMERIC else f"{name}({size})"


class Driver:
    def __init__(self, connection: Any) -> None:
        self.handle, self.credentials = connection.handle, connection.credentials
        # A statement that is kept would go on naming a table that another session has swapped.
        self.handle.max_prepared_statements = 0
        self.tag = ""
        self.ended = threading.Event()
        settings = self.handle.cursor().execute(
            "select pg_backend_pid(), setting from pg_settings where name = 'statement_timeout'"
        )
        self.pid, timeout = settings.fetchone()
        self.timeout_seconds = int(timeout) / 1000

    def run(self, sql: str) -> tuple[list[tuple[str, str]], Any, int | None]:
        cursor, started = self.handle.cursor(), time.monotonic()
        self.ended = threading.Event()
        try:
            # `query_group` would label it too, but also chooses its queue.
            cursor.execute(f"/* backstitch {self.tag} */ {sql}" if self.tag else sql)
        except Exception as error:
            fields = error.args[0] if error.args else None
            if not isinstance(fields, dict):
                raise
            raise Verdict(self.code_of(fields["C"], sql, started), fields) from None
        finally:
            self.ended.set()
        described = zip(cursor.description or (), cursor.ps["row_desc"])
        columns = [(column[0], type_name(field)) for column, field in described]
        return columns, cursor if columns else [], cursor.rowcount if cursor.rowcount >= 0 else None

    def code_of(self, code: str, sql: str, started: float) -> str:
        """A timeout has the code and the words of a cancel."""
        if code == QUERY_CANCELED and sql.lstrip().startswith("lock table"):
            return "lock_timeout"
        if code == QUERY_CANCELED and 0 < self.timeout_seconds <= time.monotonic() - started:
            return "statement_timeout"
        return code

    def cancel(self) -> None:
        """A statement in a transaction may outlive a cancel. Then its session is ended."""
        ended = self.ended
        with get_connection_method(self.credentials)() as other:
            for function in ("pg_cancel_backend", "pg_terminate_backend"):
                if not ended.is_set():
                    other.cursor().execute(f"select {function}({self.pid})")
                    ended.wait(SECONDS_TO_CANCEL)
