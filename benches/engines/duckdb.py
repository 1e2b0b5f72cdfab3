"""DuckDB, which has no server to watch."""

from typing import Any

from benches.engines.base import MEMORY_LIMIT, Engine


class DuckDb(Engine):
    name = "duckdb"
    numbers = "select range as id from range({rows})"
    whole_division = "//"

    def connect(self) -> Any:
        import duckdb

        target = self.target()
        return duckdb.connect(target["path"], config=target["config_options"])

    def target(self) -> dict[str, Any]:
        limits = {"memory_limit": MEMORY_LIMIT, "temp_directory": ""} if self.is_limited else {}
        path = str(self.folder / "bench.duckdb")
        return {"type": "duckdb", "path": path, "config_options": limits}

    def row_hashes(self, query: str) -> str:
        return "sum(hash(r))"
