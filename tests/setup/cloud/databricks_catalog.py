"""Unity Catalog: one catalog of Delta tables, whose every version is kept, and of views."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa

from databricks_sail import Refusal, Sail, quoted

CATALOG = "main"
PART = r"(?:`(?:[^`]|``)+`|[a-z_]\w*)"
NAME = rf"{PART}(?:\.{PART})*"
ENCLOSED = re.compile(
    r"""/\*.*?\*/|--[^\n]*|`[^`]*`|\br'[^']*'|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL
)
MENTION = re.compile(
    rf"(?<![\w.`])(\b(?:from|join|using)\s+)?({NAME})(?:\s+version as of (\d+))?", re.IGNORECASE
)
TABLE_KEYS = "table_catalog table_schema table_name"
TAG_KEYS = "catalog_name schema_name table_name"
LISTINGS = {
    "schemata": "catalog_name schema_name",
    "tables": f"{TABLE_KEYS} table_type data_source_format table_owner created",
    "views": f"{TABLE_KEYS} view_definition",
    "table_tags": f"{TAG_KEYS} tag_name tag_value",
    "column_tags": f"{TAG_KEYS} column_name tag_name tag_value",
    "row_filters": f"{TABLE_KEYS} filter_name target_columns",
    "column_masks": f"{TABLE_KEYS} column_name mask_name using_columns",
    "routines": "routine_catalog routine_schema routine_name",
}


def now() -> datetime:
    return datetime.now(timezone.utc)


def without_comments(sql: str) -> str:
    return ENCLOSED.sub(lambda it: " " if it[0][0] in "/-" else it[0], sql)


def masked(sql: str) -> str:
    """As long as `sql`, with nothing in its strings that a pattern could take for code."""
    return ENCLOSED.sub(lambda it: it[0] if it[0][0] == "`" else f"'{'~' * (len(it[0]) - 2)}'", sql)


def parts_of(name: str) -> list[str]:
    parts = re.findall(PART, name, re.IGNORECASE)
    return [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in parts]


@dataclass
class Commit:
    rows: Any
    operation: str
    time: datetime = field(default_factory=now)
    stored: dict[str, str] = field(default_factory=dict)


@dataclass
class Definition:
    """What `create or replace` starts afresh. Columns are in lower case, and "" is the table."""

    provider: str = "delta"
    is_external: bool = False
    partitioning: list[str] = field(default_factory=list)
    clustering: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    tags: dict[tuple[str, str], str] = field(default_factory=dict)
    not_null: set[str] = field(default_factory=set)
    defaults: dict[str, str] = field(default_factory=dict)
    # Keys and generated columns, which only `show create table` shows.
    declarations: list[str] = field(default_factory=list)


@dataclass
class Table:
    """A view has a query, and a commit with no rows for its columns."""

    history: list[Commit]
    definition: Definition
    query: str | None = None
    home: str = "default"
    owner: str = "dbt"
    created: datetime = field(default_factory=now)
    grants: set[tuple[str, str]] = field(default_factory=set)
    # A row filter under "", and each column's mask. `inherited` stands for a schema's policy.
    policies: dict[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> Any:
        return self.history[-1].rows

    def at(self, version: int | None) -> Commit:
        if version is None:
            return self.history[-1]
        if self.query:
            raise Refusal("DELTA_UNSUPPORTED_TIME_TRAVEL_VIEWS", "Cannot time travel views.")
        if self.definition.provider != "delta":
            raise Refusal("UNSUPPORTED_FEATURE.TIME_TRAVEL", "It is not a Delta table.")
        if self.policies:
            raise Refusal(
                "ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED.TIME_TRAVEL", "It has a policy."
            )
        if version >= len(self.history):
            raise Refusal("DELTA_VERSION_NOT_FOUND", f"There is no version {version}.")
        return self.history[version]


@dataclass
class Session:
    schema: str = "default"
    temporary: dict[str, Table] = field(default_factory=dict)


class Catalog:
    def __init__(self, sail: Sail) -> None:
        self.sail = sail
        self.schemas = {"default"}
        self.tables: dict[tuple[str, str], Table] = {}
        self.stored: dict[str, str] = {}

    def key(self, name: str, session: Session) -> tuple[str, str]:
        catalog, schema, table = [CATALOG, session.schema, *parts_of(name.lower())][-3:]
        if len(parts_of(name)) == 3 and catalog != CATALOG:
            raise Refusal("NO_SUCH_CATALOG_EXCEPTION", f"Catalog '{catalog}' was not found.")
        return schema, table

    def find(self, name: str, session: Session) -> Table:
        found = session.temporary.get(".".join(parts_of(name.lower())))
        found = found or self.tables.get(self.key(name, session))
        if found is None:
            raise Refusal("TABLE_OR_VIEW_NOT_FOUND", f"The table or view {name} cannot be found.")
        return found

    def select(self, query: str, session: Session) -> Any:
        return self.sail.run(self.resolved(query, session))

    def resolved(self, query: str, session: Session) -> str:
        """`query` with Sail's names for its tables."""
        code, edits = masked(query), []
        for found in MENTION.finditer(code):
            parts = parts_of(found[2].lower())
            if parts[0] in (CATALOG, "system", *self.schemas) and len(parts) > 1:
                length = 3 if parts[0] in (CATALOG, "system") else 2
                is_table = length == 3 or found[1] or tuple(parts[:2]) in self.tables
            else:
                is_cte = re.search(rf"{re.escape(found[2])}\s+as\s*\(", code, re.IGNORECASE)
                is_known = (
                    parts[0] in session.temporary or (session.schema, parts[0]) in self.tables
                )
                length, is_table = 1, found[1] and len(parts) == 1 and is_known and not is_cte
            if is_table:
                version = int(found[3]) if found[3] else None
                stored = self.stored_name(parts[:length], version, session)
                name = ".".join([stored, *map(quoted, parts[length:])])
                edits.append((found.start(2), found.end(), name))
        for start, end, name in reversed(edits):
            query = query[:start] + name + query[end:]
        return re.sub(
            r"\bcurrent_(catalog|schema|user)\(\)", lambda it: self.own(it[1], session), query
        )

    def own(self, what: str, session: Session) -> str:
        return repr({"catalog": CATALOG, "schema": session.schema, "user": "dbt"}[what])

    def stored_name(self, parts: list[str], version: int | None, session: Session) -> str:
        name = parts[-1]
        if parts[-2:-1] == ["information_schema"]:
            return self.listing(name)
        table = self.find(".".join(map(quoted, parts)), session)
        commit = table.at(version)
        if table.query is None:
            if name not in commit.stored:
                commit.stored[name] = self.sail.table(name, commit.rows)
            return commit.stored[name]
        # A view keeps the columns that it was made with.
        columns = ", ".join(map(quoted, commit.rows.column_names))
        inner = self.resolved(table.query, Session(table.home, session.temporary))
        query = f"select {columns} from ({inner}) as {quoted(name)}"
        if query not in self.stored:
            self.stored[query] = self.sail.view(name, query)
        return self.stored[query]

    def listing(self, view: str) -> str:
        names = LISTINGS[view].split()
        rows = [(CATALOG, schema) for schema in sorted(self.schemas)] if view == "schemata" else []
        for key, table in self.tables.items():
            rows += [(CATALOG, *key, *rest) for rest in listed(view, table)]
        content = f"{view} {rows}"
        if content not in self.stored:
            kinds = [pa.timestamp("us", "UTC") if it == "created" else pa.string() for it in names]
            columns = [pa.array([row[at] for row in rows], kind) for at, kind in enumerate(kinds)]
            self.stored[content] = self.sail.table(view, pa.table(columns, names=names))
        return self.stored[content]


def kind_of(table: Table) -> str:
    return "VIEW" if table.query else "EXTERNAL" if table.definition.is_external else "MANAGED"


def listed(view: str, table: Table) -> list[tuple[Any, ...]]:
    """A table's rows in a view of `information_schema`, after its three names."""
    tags = table.definition.tags.items()
    policies = [(column, it) for column, it in table.policies.items() if it != "inherited"]
    match view:
        case "tables":
            provider = None if table.query else table.definition.provider.upper()
            return [(kind_of(table), provider, table.owner, table.created)]
        case "views" if table.query:
            return [(table.query if table.owner == "dbt" else None,)]
        case "table_tags":
            return [(tag, value) for (column, tag), value in tags if not column]
        case "column_tags":
            return [(column, tag, value) for (column, tag), value in tags if column]
        case "row_filters":
            return [(function, None) for column, function in policies if not column]
        case "column_masks":
            return [(column, function, None) for column, function in policies if column]
    return []
