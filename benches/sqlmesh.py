"""Writes a set of models as a SQLMesh project on Postgres."""

import json
import os
from collections.abc import Iterable
from datetime import timedelta

from benches.engines.base import START, Engine, Size
from benches.project import SOURCES, Model, Project
from benches.tools import Command, sqlmesh_program

AUDITS = {"unique": "unique_values", "not_null": "not_null"}


class SqlMeshProject(Project):
    schema_suffix = "_sqlmesh"

    def __init__(self, engine: Engine, models: Iterable[Model], size: Size, threads: int = 2):
        self.size = size
        super().__init__(engine, "sqlmesh", models, threads)
        os.environ["SQLMESH__DISABLE_ANONYMIZED_ANALYTICS"] = "true"
        os.environ["SQLMESH_HOME"] = str(self.root / "home")
        self.run(*self.command("migrate"))

    def files(self) -> dict[str, str]:
        connection = {**self.engine.target(), "concurrent_tasks": self.threads}
        config = {
            "gateways": {
                "bench": {"connection": connection, "state_schema": f"{self.schema}_state"}
            },
            "default_gateway": "bench",
            "model_defaults": {"dialect": self.engine.name, "start": str(START)},
        }
        sources = [
            {"name": self.relation(name), "columns": self.engine.column_types(self.relation(name))}
            for name in SOURCES
        ]
        files = {f"models/{name}.sql": self.text(model) for name, model in self.models.items()}
        return {
            "config.yaml": json.dumps(config),
            "external_models.yaml": json.dumps(sources),
            **files,
        }

    def text(self, model: Model) -> str:
        kind, window = model.sqlmesh
        last_day = self.size.until - timedelta(1)
        properties = [f"name {self.relation(model.name)}", f"kind {kind}", f"end '{last_day}'"]
        audits = [
            f"{AUDITS[test]}(columns := ({column}))"
            for column, tests in model.tests.items()
            for test in tests
        ]
        if audits:
            properties.append(f"audits ({', '.join(audits)})")
        return f"MODEL ({', '.join(properties)});\n{model.query(self.relation, window)}\n"

    def command(self, *arguments: str) -> Command:
        return [sqlmesh_program(), *arguments]

    def plan(self, *arguments: str) -> Command:
        return self.command("plan", *arguments, "--auto-apply", "--no-prompts", "--no-diff")

    def restate(self, name: str, *arguments: str) -> Command:
        return self.plan("--restate-model", self.relation(name), *arguments)
