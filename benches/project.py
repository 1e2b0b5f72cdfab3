"""Writes one set of models as a dbt project, and as plain queries to check its tables by."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benches.engines.base import Engine
from benches.tools import run, write_files

SOURCES = ["orders", "stores"]


@dataclass(frozen=True)
class Model:
    name: str
    # `$orders` is the source or the model of that name, and `$recent` the filter of later runs.
    sql: str
    config: dict[str, Any] = field(default_factory=dict)
    # In dbt's Jinja.
    recent: str = ""
    # The dbt tests of each column.
    tests: dict[str, list[Any]] = field(default_factory=dict)

    # The `kind` of the same model in SQLMesh, and its filter in place of `$recent`.
    sqlmesh: tuple[str, str] = ("FULL", "")

    def query(self, relation: Callable[[str], str], recent: str = "") -> str:
        return re.sub(
            r"\$(\w+)", lambda it: recent if it[1] == "recent" else relation(it[1]), self.sql
        )

    def replacing(self, old: str, new: str) -> "Model":
        return replace(self, sql=self.sql.replace(old, new, 1))


def incremental(name: str, sql: str, key: list[str], recent: str = "", **more: Any) -> Model:
    config = {"materialized": "incremental", "unique_key": key}
    return Model(name, sql, config, f"{{% if is_incremental() %}}{recent}{{% endif %}}", **more)


def dbt_relation(name: str) -> str:
    return f"{{{{ source('raw', '{name}') }}}}" if name in SOURCES else f"{{{{ ref('{name}') }}}}"


class Project:
    """Its target `dev` is the engine's schema `out`, and `ci` is a schema beside that."""

    schema_suffix = ""

    def __init__(self, engine: Engine, label: str, models: Iterable[Model], threads: int = 2):
        self.engine, self.root, self.threads = engine, engine.folder / label, threads
        self.schema, self.ci_schema = engine.out + self.schema_suffix, f"{engine.out}_ci"
        self.models: dict[str, Model] = {}
        self.write(*models)

    def write(self, *changed: Model) -> None:
        self.models.update({model.name: model for model in changed})
        write_files(self.root, self.files())

    def files(self) -> dict[str, str]:
        outputs = {
            name: {**self.engine.target(), "schema": schema, "threads": self.threads}
            for name, schema in [("dev", self.schema), ("ci", self.ci_schema)]
        }
        tables = [{"name": "orders", "config": {"event_time": "created_at"}}, {"name": "stores"}]
        source = {"name": "raw", "schema": self.engine.raw, "tables": tables}
        files = {
            "dbt_project.yml": "name: bench\nversion: '1.0'\nprofile: bench\n",
            "profiles.yml": json.dumps({"bench": {"target": "dev", "outputs": outputs}}),
            "models/sources.yml": json.dumps({"sources": [source]}),
        }
        for name, model in self.models.items():
            settings = {"materialized": "view", **model.config}
            config = ", ".join(f"{key}={value!r}" for key, value in settings.items())
            query = model.query(dbt_relation, model.recent)
            files[f"models/{name}.sql"] = f"{{{{ config({config}) }}}}\n{query}\n"
            columns = [{"name": name, "data_tests": tests} for name, tests in model.tests.items()]
            if columns:
                entry = {"name": name, "columns": columns}
                files[f"models/{name}.yml"] = json.dumps({"models": [entry]})
        return files

    def relation(self, name: str) -> str:
        return f"{self.engine.raw if name in SOURCES else self.schema}.{name}"

    def query(self, name: str) -> str:
        return self.models[name].query(self.relation)

    def require_right(self, *names: str) -> None:
        for name in names:
            self.engine.require_rows(self.relation(name), self.query(name))

    def run(self, *command: str | Path) -> str:
        return run(command, self.root)
