"""Calls of Athena's API, with dbt-athena's client. The adapter would run a failed query again."""

from __future__ import annotations

import threading
from typing import Any

PROFILE_KEYS = ("database", "schema", "work_group", "s3_staging_dir", "s3_data_dir")

# A session of boto3 must not make two clients at once.
making_a_client = threading.Lock()


class Driver:
    def __init__(self, connection: Any) -> None:
        handle, self.profile = connection.handle, connection.credentials
        self.handle = handle
        self.glue: Any = None
        # The first is PyAthena's, which older adapters use.
        self.client = getattr(handle, "client", None) or handle._client

    def ask_profile(self) -> dict[str, Any]:
        return {key: getattr(self.profile, key) for key in PROFILE_KEYS}

    def ask_athena(self, operation: str, **arguments: Any) -> Any:
        return getattr(self.client, operation)(**arguments)

    def ask_glue_tables(self, schema: str) -> list[list[str]]:
        """The name and type of each table of a database, which need not exist."""
        with making_a_client:
            region = self.handle.region_name
            self.glue = self.glue or self.handle.session.client("glue", region_name=region)
        pages = self.glue.get_paginator("get_tables").paginate(DatabaseName=schema)
        try:
            tables = [table for page in pages for table in page["TableList"]]
        except self.glue.exceptions.EntityNotFoundException:
            return []
        return [[table["Name"], table.get("TableType", "")] for table in tables]
