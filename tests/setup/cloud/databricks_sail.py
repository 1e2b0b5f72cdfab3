"""Sail, an engine for Spark's SQL. It only runs queries here, over Parquet files."""

import itertools
import os
import re
import socket
from pathlib import Path
from typing import Any

import adbc_driver_flightsql.dbapi as flight
import pyarrow as pa
import pyarrow.parquet
from pysail.flight import FlightSqlServer

TYPE_NAMES = {
    **{"int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint"},
    **{"bool": "boolean", "date32[day]": "date", "timestamp[us]": "timestamp_ntz", "null": "void"},
    **{"large_string": "string", "string_view": "string", "uint64": "bigint"},
}
# Sail's words, and the class that Databricks gives the same error.
ERROR_CLASSES = {
    "cannot resolve attribute": "UNRESOLVED_COLUMN.WITH_SUGGESTION",
    "Table not found": "TABLE_OR_VIEW_NOT_FOUND",
    "Cannot cast": "CAST_INVALID_INPUT",
    "Execution error": "USER_RAISED_EXCEPTION",
    "invalid argument: found": "PARSE_SYNTAX_ERROR",
}


class Refusal(Exception):
    def __init__(self, error_class: str, words: str) -> None:
        super().__init__(f"[{error_class}] {words}")


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def type_name(kind: Any) -> str:
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind) and kind.tz:
        return "timestamp"
    if pa.types.is_map(kind):
        return f"map<{type_name(kind.key_type)},{type_name(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{type_name(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return "struct<" + ",".join(f"{it.name}:{type_name(it.type)}" for it in kind) + ">"
    return TYPE_NAMES.get(str(kind), str(kind))


class Sail:
    def __init__(self, folder: Path) -> None:
        os.environ["RUST_LOG"] = "off"
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.server = FlightSqlServer("127.0.0.1", port)
        self.server.start(background=True)
        self.connection = flight.connect(f"grpc://127.0.0.1:{port}", autocommit=True)
        self.folder, self.numbers = folder, itertools.count()
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, sql: str) -> Any:
        try:
            with self.connection.cursor() as cursor:
                # Sail has no prepared statements.
                cursor.adbc_statement.set_sql_query(sql)
                stream, _ = cursor.adbc_statement.execute_query()
                rows = pa.RecordBatchReader._import_from_c(stream.address).read_all()
        except Exception as error:
            words = re.sub(r"^.*?\[FlightSQL\] | \(Internal; .*$", "", str(error), flags=re.DOTALL)
            classes = (name for sign, name in ERROR_CLASSES.items() if sign in words)
            raise Refusal(next(classes, "INTERNAL_ERROR"), words) from None
        kinds = [pa.string() if type_name(it) == "string" else it for it in rows.schema.types]
        columns = [column.cast(kind) for column, kind in zip(rows.columns, kinds, strict=True)]
        return pa.table(columns, names=rows.column_names)

    def new_name(self, name: str) -> str:
        """Each has a schema of its own, so that a query can still call it `name`."""
        schema = f"stored_{next(self.numbers)}"
        self.run(f"create database {schema} location '{self.folder}'")
        return f"{schema}.{quoted(name)}"

    def table(self, name: str, rows: Any) -> str:
        path = self.folder / f"{next(self.numbers)}.parquet"
        pyarrow.parquet.write_table(rows, path)
        stored = self.new_name(name)
        self.run(f"create table {stored} using parquet location '{path}'")
        return stored

    def view(self, name: str, query: str) -> str:
        stored = self.new_name(name)
        self.run(f"create view {stored} as {query}")
        return stored
