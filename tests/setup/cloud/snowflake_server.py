"""snowflake_server.py PORT: fakesnow, held to more of the rules in Snowflake's manual.

Tests run a statement with POST /sql, and script a fault with POST /faults.
"""

import json
import re
import sys
from typing import Any

import duckdb
import fakesnow.server
import uvicorn
from fakesnow import transforms
from fakesnow.cursor import FakeSnowflakeCursor as Cursor
from snowflake.connector.errors import ProgrammingError
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import snowflake_objects
import snowflake_sessions
import snowflake_types
from snowflake_history import without_time_travel

DATABASE = "LAB"
COMMENTS = re.compile(r"^(\s|/\*.*?\*/|--[^\n]*\n)*", re.DOTALL)
DDL = re.compile(r"(create|alter|drop|comment|grant|revoke)\b", re.IGNORECASE)
TEMPORARY = re.compile(r"^(create (?:or replace )?)temporary\b", re.IGNORECASE)
SWAP = re.compile(r"alter table (\S+) swap with ([^\s;]+)", re.IGNORECASE)
EXPLAIN = re.compile(r"explain using json (.*)", re.IGNORECASE | re.DOTALL)
# The one form of a scripting block that is understood.
BLOCK = re.compile(
    r"execute immediate 'begin\n(.*);\nexception when other then rollback; raise;\nend;'", re.DOTALL
)
TEXTS = re.compile(r"'(?:[^'\\]|\\.)*'|/\*.*?\*/|--[^\n]*", re.DOTALL)
RESERVED_ALIAS = re.compile(
    r"\bas (check|column|connect|current|following|increment|minus|of|qualify|regexp|row|rows"
    r"|sample|some|start|table|trigger|unique)\b",
    re.IGNORECASE,
)
# Only the ledger's `time` and the aliases in a `create table` are stored in lower case.
LOWER_CASE_NAME = re.compile(r'"(?!time")\w*[a-z]\w*"')
NO_NUMBER = re.compile(r"Could not convert string ('.*?') to (INT|DECIMAL)")
A_TABLE = re.compile(rf'\b{DATABASE}"?\.(?!information_schema)', re.IGNORECASE)
CANCEL = re.compile(r"select system\$cancel_all_queries\((\d+)\)")
# A cast writes a date in the session's format, which here puts the day first.
AS_TEXT = re.compile(r'\bcast\((day|"DAY") as varchar\)')
DAY_FIRST = r"to_varchar(\1, 'DD/MM/YYYY')"
BYTES_OF_ANY_QUERY = 1000

lenient_execute = Cursor.execute
faults: list[dict[str, Any]] = []
lower_case_columns: set[str] = set()


def meet_fault(sql: str, session: snowflake_sessions.Session) -> None:
    failures = (fault for fault in faults if fault.get("reason") != "no plan")
    fault = next((fault for fault in failures if re.search(fault["pattern"], sql, re.DOTALL)), None)
    if fault is None:
        return
    fault["skip"] -= 1
    if fault["skip"] >= 0:
        return
    session.cancelled.clear()
    faults.remove(fault)
    if "reason" in fault:
        raise ProgrammingError(msg=fault["message"], errno=int(fault["reason"]), sqlstate="57014")
    if session.cancelled.wait(fault["seconds"]):
        raise cancellation()


def cancellation() -> ProgrammingError:
    return ProgrammingError(msg="SQL execution canceled", errno=604, sqlstate="57014")


def check_names(sql: str) -> None:
    """DuckDB finds a name in any case, and reserves fewer words."""
    code = TEXTS.sub("", sql)
    for name in LOWER_CASE_NAME.findall(code):
        if f"as {name}" in code and DDL.match(sql):
            lower_case_columns.add(name)
        if f"as {name}" not in code and name not in lower_case_columns:
            raise ProgrammingError(msg=f"invalid identifier '{name}'", errno=904, sqlstate="42000")
    if word := RESERVED_ALIAS.search(code):
        raise ProgrammingError(msg=f"syntax error: '{word[1]}'", errno=1003, sqlstate="42000")


def explain(cursor: Cursor, query: str) -> Any:
    if re.match(r"\s*(select|with)\b", query, re.IGNORECASE):
        lenient_execute(cursor, f"select * from ({query}) limit 0")
    read = BYTES_OF_ANY_QUERY if A_TABLE.search(query) else 0
    plan = json.dumps({"GlobalStats": {"bytesAssigned": read}})
    for fault in faults:
        if fault.get("reason") == "no plan" and re.search(fault["pattern"], query, re.DOTALL):
            plan = "{}"
    return lenient_execute(cursor, snowflake_objects.rows(["content"], [(plan,)]))


def swap(cursor: Cursor, one: str, other: str) -> Any:
    """Both must be in one schema."""
    aside = f"{one.rpartition('.')[0]}.being_swapped"
    lenient_execute(cursor, "begin")
    for old, new in [(one, aside), (other, one), (aside, other)]:
        lenient_execute(cursor, f"alter table {old} rename to {new}")
    return lenient_execute(cursor, "commit")


def run_block(cursor: Cursor, statements: str) -> Any:
    try:
        for statement in statements.split(";\n"):
            execute(cursor, statement)
    except ProgrammingError:
        execute(cursor, "rollback")
        raise
    return cursor


def execute(cursor: Cursor, sql: str, *arguments: Any, **options: Any) -> Any:
    sql = COMMENTS.sub("", sql)
    if block := BLOCK.match(sql):
        return run_block(cursor, block[1].replace("''", "'").replace("\\\\", "\\"))
    session = snowflake_sessions.session_of(cursor)
    if not EXPLAIN.match(sql):
        meet_fault(sql, session)
        snowflake_sessions.refuse_stale_reads(session, sql)
    check_names(sql)
    sql = snowflake_types.with_vectors(AS_TEXT.sub(DAY_FIRST, sql))
    try:
        sql = without_time_travel(sql, lambda statement: lenient_execute(cursor, statement))
        # fakesnow has no `as_date`.
        sql = sql.replace("as_date(to_variant(", "try_to_date(to_varchar(")
        # On Snowflake `restrict` guards only foreign keys, and fakesnow cannot read it.
        sql = re.sub(r"^(drop schema .*) restrict$", r"\1", sql)
        if cancel := CANCEL.match(sql):
            snowflake_sessions.cancel(int(cancel[1]))
            return lenient_execute(cursor, snowflake_objects.NOTHING)
        if query := EXPLAIN.match(sql):
            return explain(cursor, query[1])
        if DDL.match(sql):
            lenient_execute(cursor, "commit")
        if answer := snowflake_objects.answer(sql):
            return lenient_execute(cursor, answer)
        if tables := SWAP.match(sql):
            swap(cursor, *tables.groups())
        else:
            # fakesnow cannot make a temporary table with a qualified name.
            lenient_execute(cursor, TEMPORARY.sub(r"\1", sql), *arguments, **options)
        snowflake_objects.follow(sql)
        snowflake_sessions.note_write(session, sql)
        if sql.startswith("show tables like"):
            found = cursor.fetchall()
            columns = [column.name for column in cursor.description]
            lenient_execute(cursor, snowflake_objects.shown(columns, found))
        return cursor
    except ProgrammingError as error:
        if text := NO_NUMBER.search(str(error)):
            message = f"Numeric value {text[1]} is not recognized"
            raise ProgrammingError(msg=message, errno=100038, sqlstate="22018") from error
        raise
    except duckdb.InterruptException:
        raise cancellation() from None
    except duckdb.Error as error:
        # It would answer 500, which the connector tries again for minutes.
        raise ProgrammingError(msg=str(error), errno=100000, sqlstate="22000") from error


async def add_fault(request: Request) -> JSONResponse:
    """After `skip` that match `pattern`, a statement waits `seconds` or fails with `reason`.

    The reason `no plan` instead empties the plan of every statement that matches.
    """
    fault = await request.json()
    faults.extend([fault] if fault else [])
    return JSONResponse({"waiting": [fault["pattern"] for fault in faults]})


async def run_sql(request: Request) -> JSONResponse:
    connection = fakesnow.server.shared_fs.connect(DATABASE)
    try:
        rows = connection.cursor().execute((await request.json())["sql"]).fetchall()
    except ProgrammingError as error:
        return JSONResponse({"error": str(error)})
    return JSONResponse({"rows": [[None if v is None else str(v) for v in row] for row in rows]})


if __name__ == "__main__":
    Cursor.execute = execute
    # It would add integers up as floats.
    transforms.numeric_agg_implicit_cast = lambda expression: expression
    # The server parses a statement ahead of the cursor, and knows nothing of these.
    parse = fakesnow.server.parse_one
    fakesnow.server.parse_one = lambda sql: parse(
        EXPLAIN.sub(r"\1", BLOCK.sub("commit", snowflake_types.DESCRIBE.sub("select 1", sql)))
    )
    snowflake_types.install()
    app = fakesnow.server.app
    login = Route("/session/v1/login-request", snowflake_sessions.login, methods=["POST"])
    app.router.routes.insert(0, login)
    app.add_route("/faults", add_fault, methods=["POST"])
    app.add_route("/sql", run_sql, methods=["POST"])
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
