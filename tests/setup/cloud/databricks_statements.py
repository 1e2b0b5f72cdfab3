"""Databricks's statements. What its manual does not promise that one keeps is lost."""

import copy
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from databricks_catalog import (
    CATALOG,
    LISTINGS,
    NAME,
    PART,
    Catalog,
    Commit,
    Definition,
    Session,
    Table,
    kind_of,
    masked,
    parts_of,
    without_comments,
)
from databricks_sail import Refusal, quoted, type_name

NOTHING = pa.table({"result": pa.array([], pa.string())})
STRING = r"'~*'"
# Parentheses, with others inside them three deep.
LIST = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
QUERY = r"(?:\(|(?:select|with|values|table)\b).*"
ALIAS = rf"(?:as )?((?!where\b|set\b|using\b){PART})"
ROW = "stand_in_row"

Handler = Callable[..., Any]
HANDLERS: list[tuple[str, Handler]] = []


@dataclass
class Context:
    catalog: Catalog
    session: Session

    def find(self, name: str) -> Table:
        return self.catalog.find(name, self.session)

    def select(self, query: str) -> Any:
        return self.catalog.select(re.sub(r"(?i)^table\s", "select * from ", query), self.session)

    def text(self, literal: str) -> str:
        return str(self.select(f"select {literal}")[0][0].as_py())

    def pairs(self, listed: str) -> dict[str, str]:
        pairs = (groups(rf"({STRING}|[\w.]+) ?= ?(.*)", item) or () for item in split(listed[1:-1]))
        return {self.text(k) if k[0] == "'" else k: self.text(value) for k, value in pairs}

    def numbered(self, name: str, alias: str | None) -> str:
        """The table, with each row's number in one more column."""
        rows = self.find(name).rows
        rows = rows.append_column(ROW, pa.array(range(len(rows)), pa.int64()))
        stored = self.catalog.sail.table(parts_of(name)[-1], rows)
        return f"{stored} as {alias}" if alias else stored


def groups(pattern: str, sql: str) -> list[Any] | None:
    """Of a match of the whole of `sql`, outside its strings. A space stands for any white space."""
    pattern = pattern.replace(" ?", r"\s*").replace(" ", r"\s+")
    found = re.fullmatch(pattern, masked(sql.strip()), re.IGNORECASE | re.DOTALL)
    if found is None:
        return None
    spans = (found.span(at + 1) for at in range(found.re.groups))
    return [sql.strip()[start:end] if start >= 0 else None for start, end in spans]


def split(listed: str) -> list[str]:
    """At the commas that are outside brackets and quotes."""
    depth, starts = 0, [0]
    for found in re.finditer(r"`[^`]*`|(?:array|map|struct)<.*>|[(),]", masked(listed)):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        starts += [found.end()] if found[0] == "," and depth == 0 else []
    ends = [start - 1 for start in starts[1:]] + [len(listed)]
    return [listed[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def column_name(written: str) -> str:
    return parts_of(written)[-1].lower()


def column_names(listed: str) -> list[str]:
    return [column_name(item) for item in split(listed[1:-1])]


def handles(pattern: str) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        HANDLERS.append((pattern, handler))
        return handler

    return add


def run(context: Context, sql: str) -> Any:
    sql = without_comments(sql).strip().removesuffix(";")
    if ";" in re.sub("`[^`]*`", "", masked(sql)):
        raise Refusal("PARSE_SYNTAX_ERROR", "Syntax error: extra input after ';'.")
    for pattern, handler in HANDLERS:
        if (found := groups(pattern, sql)) is not None:
            rows = handler(context, *found)
            return NOTHING if rows is None else rows
    raise Refusal("PARSE_SYNTAX_ERROR", f"The stand-in does not know this statement: {sql[:200]}")


def texts(names: str, rows: list[tuple[Any, ...]]) -> Any:
    return pa.table(
        {
            name: pa.array([row[at] for row in rows], pa.string())
            for at, name in enumerate(names.split())
        }
    )


def affected(count: int) -> Any:
    return pa.table({"num_affected_rows": [count]})


@handles(f"({QUERY})")
def select(context: Context, query: str) -> Any:
    views = re.findall(r"information_schema`?\.`?(\w+)", masked(query).lower())
    # The adapter asks for keys, which no test gives it.
    return context.select(query) if set(views) <= LISTINGS.keys() else NOTHING


# Schemas and tables


@handles(f"create schema (if not exists )?({NAME})")
def create_schema(context: Context, _: str | None, name: str) -> None:
    context.catalog.schemas.add(column_name(name))


@handles(f"drop schema (?:if exists )?({NAME})(?: restrict)?")
def drop_schema(context: Context, name: str) -> None:
    if any(schema == column_name(name) for schema, _ in context.catalog.tables):
        raise Refusal("SCHEMA_NOT_EMPTY", f"Cannot drop {name}, as it contains objects.")
    context.catalog.schemas.discard(column_name(name))


def free_key(context: Context, name: str) -> tuple[str, str]:
    key = context.catalog.key(name, context.session)
    if key[0] not in context.catalog.schemas:
        raise Refusal("SCHEMA_NOT_FOUND", f"The schema `{key[0]}` cannot be found.")
    if key in context.catalog.tables:
        raise Refusal("TABLE_OR_VIEW_ALREADY_EXISTS", f"{name} already exists.")
    return key


def add_column(context: Context, rows: Any, definition: Definition, written: str) -> Any:
    if groups(r"(?:constraint|primary key|foreign key)\b.*", written) is not None:
        definition.declarations.append(written)
        return rows
    pattern = rf"({PART}) (.+?)( not null)?( generated .*?)?(?: default (.*?))?(?: comment (.*))?"
    name, kind, not_null, generated, default, comment = groups(pattern, written) or ()
    definition.not_null |= {column_name(name)} if not_null else set()
    definition.declarations += [written] if generated else []
    definition.defaults |= {column_name(name): default} if default else {}
    definition.comments |= {column_name(name): context.text(comment)} if comment else {}
    arrow_type = context.select(f"select cast(null as {kind})").schema.types[0]
    return rows.append_column(parts_of(name)[0], pa.nulls(len(rows), arrow_type))


CLAUSES = (
    rf"(?:using (\w+)|partitioned by ?({LIST})|cluster by ?({LIST})|location ({STRING})"
    rf"|comment ({STRING})|tblproperties ?({LIST})| )*"
)


@handles(
    rf"create (or replace )?table (if not exists )?({NAME}) ?({LIST})?{CLAUSES}(?:as ?({QUERY}))?"
)
def create_table(context: Context, replaces: str, may_exist: str, name: str, *rest: str) -> None:
    columns, provider, partitioning, clustering, location, comment, properties, query = rest
    definition = Definition(
        provider=(provider or "delta").lower(),
        is_external=bool(location),
        partitioning=column_names(partitioning) if partitioning else [],
        clustering=column_names(clustering) if clustering else [],
        properties=context.pairs(properties) if properties else {},
        comments={"": context.text(comment)} if comment else {},
    )
    rows = context.select(query) if query else pa.table({})
    for column in split(columns[1:-1]) if columns else ():
        rows = add_column(context, rows, definition, column)
    is_mapped = "delta.columnMapping.mode" in definition.properties
    if not is_mapped and re.search(r"[ ,;{}()\n\t=]", "".join(rows.column_names)):
        raise Refusal("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", "Found invalid characters.")
    if not {*definition.partitioning, *definition.clustering} <= set(lower_names(rows)):
        raise Refusal("COLUMN_NOT_DEFINED_IN_TABLE", "Its layout names a column that it lacks.")
    existing = context.catalog.tables.get(context.catalog.key(name, context.session))
    if existing and replaces and not existing.query:
        existing.definition = definition
        existing.history.append(Commit(rows, "CREATE OR REPLACE TABLE AS SELECT"))
    elif not (existing and may_exist):
        table = Table([Commit(rows, "CREATE TABLE")], definition)
        context.catalog.tables[free_key(context, name)] = table


@handles(rf"create table ({NAME}) deep clone ({NAME})(?: version as of (\d+))?")
def clone(context: Context, name: str, source: str, version: str | None) -> None:
    table = context.find(source)
    rows = table.at(int(version) if version else len(table.history) - 1).rows
    had = copy.deepcopy(table.definition)
    had.comments.pop("", None)
    had.tags, had.clustering, had.declarations, had.is_external = {}, [], [], False
    context.catalog.tables[free_key(context, name)] = Table([Commit(rows, "CLONE")], had)


def view_of(context: Context, query: str) -> Table:
    columns = context.select(f"select * from ({query}) as made limit 0")
    return Table([Commit(columns, "")], Definition(), query, context.session.schema)


@handles(rf"create (or replace )?(temporary )?view ({NAME}) ?(?:{LIST})?{CLAUSES}as ?({QUERY})")
def create_view(context: Context, replaces: str, is_temporary: str, name: str, *rest: str) -> None:
    view, key = view_of(context, rest[-1]), context.catalog.key(name, context.session)
    if is_temporary:
        context.session.temporary[key[1]] = view
        return
    if replaces and key in context.catalog.tables and context.find(name).query:
        del context.catalog.tables[key]
    context.catalog.tables[free_key(context, name)] = view


@handles(rf"alter view ({NAME}) as ?({QUERY})")
def alter_view(context: Context, name: str, query: str) -> None:
    view, made = context.find(name), view_of(context, query)
    view.history, view.query, view.home = made.history, query, made.home
    view.definition.comments = {"": view.definition.comments.get("", "")}


@handles(f"alter view ({NAME}) owner to ({PART})")
def set_owner(context: Context, name: str, owner: str) -> None:
    context.find(name).owner = owner


@handles(f"drop (table|view) (if exists )?({NAME})")
def drop(context: Context, kind: str, may_be_missing: str | None, name: str) -> None:
    key = context.catalog.key(name, context.session)
    if len(parts_of(name)) == 1 and context.session.temporary.pop(key[1], None):
        return
    if key in context.catalog.tables or not may_be_missing:
        if bool(context.find(name).query) != (kind.lower() == "view"):
            raise Refusal("WRONG_COMMAND_FOR_OBJECT_TYPE", f"{name} is not a {kind}.")
        del context.catalog.tables[key]


@handles(f"alter (?:table|view) ({NAME}) rename to ({NAME})")
def rename(context: Context, name: str, new_name: str) -> None:
    context.catalog.tables[free_key(context, new_name)] = context.find(name)
    del context.catalog.tables[context.catalog.key(name, context.session)]


# Changes of a definition


def lower_names(rows: Any) -> list[str]:
    return [name.lower() for name in rows.column_names]


def position(table: Table, column: str) -> int:
    if column_name(column) not in lower_names(table.rows):
        raise Refusal("UNRESOLVED_COLUMN.WITH_SUGGESTION", f"{column} cannot be resolved.")
    return lower_names(table.rows).index(column_name(column))


def commit(context: Context, table: Table, rows: Any, operation: str) -> None:
    definition = table.definition
    if table.query:
        raise Refusal("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", "It is a view.")
    if definition.provider != "delta" and operation != "WRITE":
        raise Refusal("UNSUPPORTED_FEATURE.TABLE_OPERATION", "It is not a Delta table.")
    for column in definition.not_null:
        if rows[position(table, quoted(column))].null_count:
            raise Refusal("DELTA_NOT_NULL_CONSTRAINT_VIOLATED", f"NULL in the column {column}.")
    for key, check in definition.properties.items():
        if key.startswith("delta.constraints."):
            require_all(context, context.catalog.sail.table("checked", rows), check)
    table.history.append(Commit(rows, operation))


def require_all(context: Context, source: str, check: str) -> None:
    if len(context.select(f"select 1 from {source} where not coalesce({check}, false)")):
        raise Refusal("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", f"A row violates {check}.")


@handles(f"alter (?:table|view) ({NAME}) (?:alter column ({PART}) )?set tags ?({LIST})")
def set_tags(context: Context, name: str, column: str | None, tags: str) -> None:
    place = column_name(column) if column else ""
    context.find(name).definition.tags |= {(place, k): v for k, v in context.pairs(tags).items()}


@handles(f"comment on (table|view|column) ({NAME}) is ({STRING})")
def comment_on(context: Context, kind: str, name: str, text: str) -> None:
    parts = parts_of(name)
    column = parts.pop().lower() if kind.lower() == "column" else ""
    context.find(".".join(map(quoted, parts))).definition.comments[column] = context.text(text)


@handles(rf"alter table ({NAME}) (?:set row filter|alter column ({PART}) set mask) ({NAME}).*")
def set_policy(context: Context, name: str, column: str | None, function: str) -> None:
    context.find(name).policies[column_name(column) if column else ""] = function


@handles(rf"alter table ({NAME}) (.*)")
def alter_table(context: Context, name: str, change: str) -> None:
    table = context.find(name)
    rows, definition, operation = table.rows, table.definition, "CHANGE COLUMN"
    if found := groups(f"set tblproperties ?({LIST})", change):
        definition.properties |= context.pairs(found[0])
        operation = "SET TBLPROPERTIES"
    elif found := groups(f"add constraint ({PART}) check ?({LIST})", change):
        require_all(context, name, found[1])
        definition.properties[f"delta.constraints.{column_name(found[0])}"] = found[1][1:-1]
    elif found := groups(r"add (constraint .*)", change):
        definition.declarations += found
    elif found := groups(r"add columns? ?(?:\((.*)\)|(.*))", change):
        for column in split(found[0] or found[1]):
            rows = add_column(context, rows, definition, column)
    elif found := groups(r"drop columns? ?(?:\((.*)\)|(.*))", change):
        if "delta.columnMapping.mode" not in definition.properties:
            raise Refusal("DELTA_UNSUPPORTED_DROP_COLUMN", "It needs column mapping.")
        dropped = [position(table, column) for column in split(found[0] or found[1])]
        rows = rows.select([at for at in range(rows.num_columns) if at not in dropped])
    elif found := groups(f"cluster by ?({LIST})", change):
        if definition.partitioning:
            raise Refusal("DELTA_ALTER_TABLE_CLUSTER_BY_ON_PARTITIONED_TABLE_NOT_ALLOWED", name)
        definition.clustering = column_names(found[0])
    elif found := groups(f"alter column ({PART}) set not null", change):
        require_all(context, name, f"{found[0]} is not null")
        definition.not_null.add(column_name(found[0]))
    elif found := groups(f"alter column ({PART}) comment ({STRING})", change):
        definition.comments[column_name(found[0])] = context.text(found[1])
    else:
        raise Refusal("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", f"Cannot {change}.")
    commit(context, table, rows, operation)


@handles(f"grant (.+?) on (?:table |view )?({NAME}) to ({PART})")
def grant(context: Context, privilege: str, name: str, principal: str) -> None:
    context.find(name).grants.add((parts_of(principal)[0], privilege.upper()))


@handles(f"optimize ({NAME}).*")
def optimize(context: Context, name: str) -> None:
    commit(context, context.find(name), context.find(name).rows, "OPTIMIZE")


# Writes


def fitted(table: Table, rows: Any, columns: list[str] | None = None) -> Any:
    """`rows` with the table's columns. They are its first ones, or else those that are named."""
    places = [position(table, column) for column in columns or map(quoted, table.rows.column_names)]
    if len(places) != rows.num_columns:
        raise Refusal("INSERT_COLUMN_ARITY_MISMATCH", "The query has other columns than the table.")
    given = dict(zip(places, rows.columns, strict=True))
    values = []
    for at, kind in enumerate(table.rows.schema.types):
        value = given.get(at, pa.nulls(len(rows)))
        if pa.types.is_string(value.type) and not pa.types.is_string(kind):
            raise Refusal("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST", f"Text is no {kind}.")
        values.append(value.cast(kind, safe=False))
    return pa.table(values, names=table.rows.column_names)


def rewrite(context: Context, table: Table, removed: Any, added: Any, operation: str) -> None:
    gone = set(removed.to_pylist())
    if gone and table.definition.properties.get("delta.appendOnly") == "true":
        raise Refusal("DELTA_CANNOT_MODIFY_APPEND_ONLY", "The table only allows appends.")
    kept = table.rows.filter(
        pa.array([at not in gone for at in range(len(table.rows))], pa.bool_())
    )
    commit(context, table, pa.concat_tables([kept, *added]), operation)


def matching(context: Context, name: str, alias: str | None, condition: str | None) -> Any:
    source = context.numbered(name, alias)
    return context.select(f"select {ROW} from {source} where {condition or 'true'}")[0]


def query_rows(context: Context, table: Table, query: str, by_name: str | None) -> Any:
    rows = context.select(query)
    return fitted(table, rows, [*map(quoted, rows.column_names)] if by_name else None)


@handles(rf"insert into (?:table )?({NAME})( by name)? replace where (.*?) ((?:select|table)\b.*)")
def replace_where(context: Context, name: str, by_name: str, condition: str, query: str) -> Any:
    table = context.find(name)
    rows = query_rows(context, table, query, by_name)
    require_all(context, context.catalog.sail.table("incoming", rows), condition)
    rewrite(context, table, matching(context, name, None, condition), [rows], "WRITE")
    return affected(len(rows))


@handles(rf"insert into table ({NAME}) as (\w+) replace on ?({LIST}) ?(\(.*\)) as (\w+)")
def replace_on(context: Context, name: str, alias: str, on: str, query: str, other: str) -> Any:
    table = context.find(name)
    removed = matching(
        context, name, alias, f"exists (select 1 from {query} as {other} where {on})"
    )
    rows = query_rows(context, table, query, None)
    rewrite(context, table, removed, [rows], "WRITE")
    return affected(len(rows))


@handles(
    rf"insert into (?:table )?({NAME}) ?((?!\( ?(?:select|with)\b){LIST})?( ?by name)? ?({QUERY})"
)
def insert(context: Context, name: str, columns: str | None, by_name: str, query: str) -> Any:
    table = context.find(name)
    if columns:
        rows = fitted(table, context.select(query), split(columns[1:-1]))
    else:
        rows = query_rows(context, table, query, by_name)
    rewrite(context, table, pa.array([]), [rows], "WRITE")
    return affected(len(rows))


def require_plain(condition: str | None) -> None:
    """Delta takes no subquery inside another, and no `in` of several columns."""
    code = masked(condition or "").lower()
    starts = [it.end() for it in re.finditer(r"(\bin|\bexists|[=<>])\s*\(\s*select\b", code)]
    depths = [code.count("(", 0, start) - code.count(")", 0, start) for start in starts]
    if len(set(depths)) > 1:
        raise Refusal("DELTA_UNSUPPORTED_NESTED_SUBQUERY", "A nested subquery is not supported.")
    if re.search(r"(?<!\w)\([^()]*,[^()]*\)\s*(not\s+)?in\s*\(\s*select\b", code):
        raise Refusal("DELTA_UNSUPPORTED_MULTI_COL_IN_PREDICATE", "It is not supported.")


@handles(rf"delete from ({NAME})(?: {ALIAS})?(?: where (.*))?")
def delete(context: Context, name: str, alias: str | None, condition: str | None) -> Any:
    require_plain(condition)
    removed = matching(context, name, alias, condition)
    rewrite(context, context.find(name), removed, [], "DELETE")
    return affected(len(removed))


def updated(context: Context, table: Table, own: str, assignments: str, source: str) -> Any:
    """The numbers of the rows that `source` has, and those rows after the assignments."""
    values = [f"{own}.{quoted(column)}" for column in table.rows.column_names]
    for assignment in split(assignments):
        column, value = groups(rf"({NAME}) ?= ?(.*)", assignment) or ()
        values[position(table, column)] = value
    listed = ", ".join(f"{value} as value_{at}" for at, value in enumerate(values))
    found = context.select(f"select {own}.{ROW}, {listed} from {source}")
    return found[0], fitted(table, found.remove_column(0))


@handles(rf"update ({NAME})(?: {ALIAS})? set ((?:[^()]|{LIST})*?)(?: where (.*))?")
def update(context: Context, name: str, alias: str, assignments: str, condition: str) -> Any:
    require_plain(condition)
    table, own = context.find(name), alias or quoted(parts_of(name)[-1])
    source = f"{context.numbered(name, alias)} where {condition or 'true'}"
    removed, rows = updated(context, table, own, assignments, source)
    rewrite(context, table, removed, [rows], "UPDATE")
    return affected(len(rows))


@handles(
    rf"merge into ({NAME}) as (\w+) using (.*?) as (\w+) on (.*?)"
    rf"(?: when matched then update set (.*?))?"
    rf" when not matched then insert ?(?:\*|({LIST}) ?values ?({LIST}))"
)
def merge(
    context: Context, name: str, own: str, source: str, other: str, on: str, *rest: str
) -> Any:
    assignments, columns, values = rest
    table, target = context.find(name), context.numbered(name, own)
    every = [*map(quoted, table.rows.column_names)]
    removed, added = pa.array([]), []
    if assignments:
        if assignments.strip() == "*":
            assignments = ", ".join(f"{column} = {other}.{column}" for column in every)
        joined = f"{target} join {source} as {other} on {on}"
        removed, rows = updated(context, table, own, assignments, joined)
        if len(set(removed.to_pylist())) < len(removed):
            raise Refusal(
                "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE", "Two match one."
            )
        added.append(rows)
    listed = values[1:-1] if values else ", ".join(f"{other}.{column}" for column in every)
    new = context.select(
        f"select {listed} from {source} as {other} left anti join {target} on {on}"
    )
    added.append(fitted(table, new, split(columns[1:-1]) if columns else None))
    rewrite(context, table, removed, added, "MERGE")
    return affected(sum(map(len, added)))


# Descriptions


@handles(r"show schemas(?: in \S+)?(?: like '(~*)')?")
def show_schemas(context: Context, like: str | None) -> Any:
    names = [(name,) for name in context.catalog.schemas if like in (None, name)]
    return texts("databaseName", names)


@handles(f"show grants on (?:table |view )?({NAME})")
def show_grants(context: Context, name: str) -> Any:
    rows = [(*grant, "TABLE", name) for grant in context.find(name).grants]
    return texts("Principal ActionType ObjectType ObjectKey", rows)


@handles(f"show tblproperties ({NAME})")
def show_properties(context: Context, name: str) -> Any:
    return texts("key value", [*context.find(name).definition.properties.items()])


@handles(f"show create table ({NAME})")
def show_create(context: Context, name: str) -> Any:
    table = context.find(name)
    columns = [f"{quoted(it.name)} {type_name(it.type)}" for it in table.rows.schema]
    listed = ",\n  ".join(columns + table.definition.declarations)
    return texts("createtab_stmt", [(f"CREATE TABLE {name} (\n  {listed})",)])


def delta_table(context: Context, name: str) -> Table:
    table = context.find(name)
    if table.query or table.definition.provider != "delta":
        raise Refusal("DELTA_ONLY_OPERATION", f"{name} is not a Delta table.")
    return table


@handles(rf"describe history ({NAME})(?: limit (\d+))?")
def describe_history(context: Context, name: str, limit: str | None) -> Any:
    commits = [*enumerate(delta_table(context, name).history)][::-1][: int(limit or 1 << 30)]
    rows = [{"version": at, "timestamp": it.time, "operation": it.operation} for at, it in commits]
    return pa.Table.from_pylist(rows)


@handles(f"describe detail ({NAME})")
def describe_detail(context: Context, name: str) -> Any:
    table = delta_table(context, name)
    definition, names = table.definition, pa.list_(pa.string())
    return pa.table(
        {
            "partitionColumns": pa.array([definition.partitioning], names),
            "clusteringColumns": pa.array([definition.clustering], names),
            "sizeInBytes": [table.rows.nbytes],
            "properties": pa.array([definition.properties], pa.map_(pa.string(), pa.string())),
        }
    )


def json_type(kind: Any) -> dict[str, Any]:
    if pa.types.is_decimal(kind):
        return {"name": "decimal", "precision": kind.precision, "scale": kind.scale}
    return {"name": "timestamp_ltz" if type_name(kind) == "timestamp" else type_name(kind)}


@handles(f"describe (?:table )?(?:extended )?({NAME})( as json)?")
def describe(context: Context, name: str, as_json: str | None) -> Any:
    table = context.find(name)
    definition, comments = table.definition, table.definition.comments
    if not as_json:
        rows = [
            (it.name, type_name(it.type), comments.get(it.name.lower())) for it in table.rows.schema
        ]
        rows += [("", "", ""), ("# Detailed Table Information", "", "")]
        rows += [("Comment", comments.get(""), ""), ("Provider", definition.provider, "")]
        return texts("col_name data_type comment", rows)
    columns = [
        {
            "name": column.name,
            "type": json_type(column.type),
            "nullable": column.name.lower() not in definition.not_null,
            "comment": comments.get(column.name.lower()),
            "default": definition.defaults.get(column.name.lower()),
        }
        for column in table.rows.schema
    ]
    described = {"type": kind_of(table), "columns": columns, "comment": comments.get("")}
    if table.query:
        described |= {"view_text": table.query, "view_catalog_and_namespace": [CATALOG, table.home]}
    else:
        described |= {"provider": definition.provider, "table_properties": definition.properties}
    return texts("json_metadata", [(json.dumps(described),)])
