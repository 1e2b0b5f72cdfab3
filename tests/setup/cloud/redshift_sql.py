"""Refuses the SQL that Redshift's manual says it lacks, and puts the rest in Postgres's words."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | \s+ | '(?:[^'\\]|\\.|'')*' | (\$\w*\$).*?\1 | "(?:[^"]|"")*"
    | \d+\.?\d*(?:e[-+]?\d+)? | [\w$]+ | ::
    | [-+*/<>=~!@%^&|#?]+?(?=--|/\*|[^-+*/<>=~!@%^&|#?]|$) | .""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# The patterns below read a statement in lower case, with one blank after each token, and with
# `'N'` for its Nth string.
PART = r'(?:"[^"]+"|[\w$]+)'
NAME = rf"{PART}(?: \. {PART})*"
RESERVED = (
    "backup|credentials|delta|disable|enable|encode|explicit|identity|ignore|language|minus|new|off|offset|"
    "old|open|parallel|partition|percent|permissions|raw|recover|respect|restore|snapshot|system|tag|top"
)
LACKED = [
    r"^(savepoint|release|do|listen|create (unique )?index|create (unlogged|sequence|trigger)) ",
    r"^rollback to |^lock .* mode |^comment on (?!table|column|view|constraint|database)",
    r"^(delete from|merge into) " + NAME + r" (?!where |using |\. |$)",
    r"^alter table .* (set data type|(set|drop) not null|set default|, (add|drop) column) ",
    r" is (not )?distinct from | distinct on \( |\( values \( |\) filter \( | lateral | array \[ ",
    r" on conflict | returning | with no data |(::|as) (jsonb?|uuid|bytea) | tablesample ",
    r"\( with recursive | over \( [^()]* (range|groups) (between|unbounded) ",
    r" (string_agg|array_agg|every|unnest|to_regclass|hashtext\w*|pg_(try_)?advisory\w*"
    r"|format|concat_ws|clock_timestamp|pg_sleep|txid_\w+|make_date"
    r"|gen_random_uuid|regexp_matches|aclexplode) \( ",
    r"^(grant|revoke) (rule|trigger) | pg_table_is_visible \( ",
    rf" as ({RESERVED}) ",
]
LEADER_ONLY = re.compile(
    r" (now|age|substr|current_schemas?|has_\w+_privilege|generate_series|format_type"
    r"|array_to_string|pg_get_\w+def|pg_get_userbyid|user_is_member_of) \( "
)
ON_COMPUTE_NODES = re.compile(
    rf" (from|join|into) (svv_|sys_|(?!pg_catalog |information_schema ){PART} \. )"
)
CLAUSES = (
    r"(?:where|group|order|limit|union|except|intersect|on|using|join|left|right|inner|full|cross)"
)


class Refusal(Exception):
    """Its arguments are an SQLSTATE and a message."""


@dataclass
class Translation:
    sql: str
    # Statements to run before and after it. None gives rows.
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def block(code: str) -> str:
    return f"do $stand_in$ begin {code}; end $stand_in$"


def closing(code: str, opening: int) -> int:
    depth = 0
    for bracket in re.compile(r'"[^"]*"|[()]').finditer(code, opening):
        depth += {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth == 0:
            return bracket.start()
    return len(code)


def outermost(code: str, opening: int) -> str:
    """What these parentheses hold, less what inner ones do."""
    inside = code[opening + 1 : closing(code, opening)]
    while (plainer := re.sub(r"\([^()]*\)", "", inside)) != inside:
        inside = plainer
    return inside


def refuse_what_is_lacked(code: str, in_transaction: bool) -> None:
    found = [match[0] for pattern in LACKED if (match := re.search(pattern, code))]
    for call in re.finditer(r" (concat|to_timestamp) \(", code):
        found += [call[0]] * (outermost(code, call.end() - 1).count(",") != 1)
    if found:
        raise Refusal("0A000", f"Redshift does not support `{found[0].strip()}`")
    if (call := LEADER_ONLY.search(code)) and ON_COMPUTE_NODES.search(code):
        raise Refusal("0A000", f"Function {call[1]} is not supported on Redshift tables")
    for call in re.finditer(r" (sum|count|avg|min|max|first_value|last_value) \(", code):
        end = closing(code, call.end() - 1)
        window = outermost(code, end + 7) if code.startswith(") over (", end) else ""
        if " order by " in window and " rows " not in window:
            raise Refusal(
                "42601", "Aggregate window functions with an ORDER BY clause require a frame clause"
            )
    bare_literal = r"^insert .* from \( select ([^()]|\([^()]*\))*?(?<=[t,] )('\d+'|null) as "
    if re.search(bare_literal, code) and " union " not in code:
        raise Refusal("XX000", 'failed to find conversion function from "unknown" to text')
    if in_transaction and re.match(rf"vacuum |alter table {NAME} (alter|append) ", code):
        raise Refusal("25001", "this statement cannot run inside a transaction block")
    if re.search(r"; .", code):
        raise Refusal("42601", "cannot insert multiple commands into a prepared statement")


def in_postgres_words(code: str) -> str:
    for pattern, replacement in [
        (r"^begin (transaction )?$", "begin isolation level repeatable read "),
        (r"^set query_group ", "set redshift.query_group "),
        (r"^(create role \S+) $", r"\1 connection limit 0 "),
        (r"^((?:grant|revoke) .* (?:to|from)) role ", r"\1 "),
        (r"^(grant|revoke) role (\w+) : (\w+) ", r'\1 "\2:\3" '),
        (r"^alter user (\S+) syslog access unrestricted ", r"grant syslog_access to \1 "),
        (r" (dateadd|datediff) \( (\w+) ,", r" \1 ( $$\2$$ ,"),
        (r" date_part \( (\w+) ,", r" date_part ( $$\1$$ ,"),
        (r" sysdate(?= )", " localtimestamp"),
        (r" nvl \(", " coalesce ("),
        (r" varchar \( max \)", " varchar ( 65535 )"),
        (r" pg_get_viewdef \(", " redshift.viewdef ("),
        (r" \. relacl ", " . access_list "),
    ]:
        code = re.sub(pattern, replacement, code)
    # Postgres 15 wants a name for each subquery.
    for start in reversed(list(re.finditer(r" (from|join) (?=\( (select|with) )", code))):
        end = closing(code, start.end()) + 2
        if re.match(rf"$|[),] |{CLAUSES} ", code[end:]):
            code = f"{code[:end]}as unnamed_{end} {code[end:]}"
    return code


def id_of(name: str) -> str:
    return f"$name${name.replace(' . ', '.')}$name$::regclass"


def layout_changes(table: str, clauses: str) -> list[str]:
    changes = []
    if key := re.search(rf" distkey (?:\( )?({PART})", clauses):
        changes.append(f"style = 1, distkey = $${key[1].strip(chr(34))}$$")
    elif style := re.search(r" diststyle (\w+)", clauses):
        changes.append(f"style = {dict(even=0, all=8, auto=9)[style[1]]}, distkey = null")
    if key := re.search(r"( interleaved)? sortkey \( ([^)]*) \)", clauses):
        changes.append(f"sortkey = $${{{key[2]}}}$$, is_interleaved = {bool(key[1])}")
    add = f"insert into redshift.layouts values ({id_of(table)}) on conflict do nothing"
    where = f"where id = {id_of(table)}"
    return [f"{add}; update redshift.layouts set {change} {where}" for change in changes]


def create_table(table: str, head: str, rest: str) -> Translation:
    """`rest` has the columns, the layout and the query, each if there is one."""
    columns = rest[: closing(rest, 1) + 1] if rest.startswith(" (") else ""
    clauses, word, query = rest[len(columns) :].partition(" as ")
    for pattern, replacement in [
        (r" (text|varchar)(?= [^(])", " varchar ( 256 )"),
        (r" identity \(", " default redshift.identity ("),
        (r" encode \w+", ""),
    ]:
        columns = re.sub(pattern, replacement, columns)
    return Translation(head + columns + word + query, after=layout_changes(table, clauses))


def create_view(head: str, view: str, query: str, printed: str) -> Translation:
    forget = f"delete from redshift.definitions where id = {id_of(view)}"
    keep = f"insert into redshift.definitions values ({id_of(view)}, $printed${printed}$printed$)"
    if "materialized" in head:
        return Translation(f"create view {view} as {query}", after=[forget, keep])
    if (early := query.removesuffix("with no schema binding ")) == query:
        return Translation(f"{head} {view} as {query}", after=[forget])
    make = f"perform redshift.create_late_view($${head}$$, $${view}$$, $query${early}$query$)"
    return Translation(block(make), after=[forget, keep])


def noted(table: str, *values: str) -> Translation:
    return Translation(f"insert into redshift.{table} values ({', '.join(values)})")


def guard(table: str, *texts: str) -> Translation:
    return noted("guards", id_of(table), *(f"$${text}$$" for text in texts))


def statement(code: str, printed: str, in_transaction: bool) -> Translation:
    if found := re.match(
        rf"(create (?:temp\w* )?table (?:if not exists )?({NAME}))( .*)", code, re.DOTALL
    ):
        return create_table(found[2], found[1], found[3])
    if found := re.match(
        rf"(create (?:or replace |materialized )?view) ({NAME}) .*?as (.*)", code, re.DOTALL
    ):
        return create_view(found[1], found[2], found[3], printed)
    if found := re.match(rf"alter table ({NAME}) alter((?: compound)? (?:dist|sort).*)", code):
        return Translation(block("; ".join(layout_changes(found[1], found[2]))))
    if found := re.match(rf"alter table ({NAME}) alter column {PART} encode ", code):
        values = [
            f"({id_of(found[1])}, $${column}$$, "
            f"array_position(redshift.encoding_names(), $${name}$$))"
            for column, name in re.findall(r'column "?([^"]+?)"? encode (\w+)', code)
        ]
        return Translation(
            f"insert into redshift.encodings values {', '.join(values).replace('$raw$', '$none$')} "
            "on conflict (id, attname) do update set encoding = excluded.encoding"
        )
    if found := re.match(rf"alter table ({NAME}) row level security on ", code):
        return guard(found[1], "security", "")
    if found := re.match(rf"attach (rls|masking) policy (\w+) on ({NAME}) .*?(\w+) $", code):
        return guard(found[3], found[1], found[2], found[4])
    if found := re.match(r"create (rls|masking) policy (\w+) .*?using (.*)", code):
        return noted("policies", *(f"$${text}$$" for text in found.groups()))
    if found := re.match(rf"alter datashare (\w+) add table ({NAME}) ", code):
        return guard(found[2], "datashare", found[1])
    if re.match(r"create datashare |refresh materialized ", code):
        return Translation(block("null"))
    if found := re.match(rf"explain select \* from ({NAME}) $", code):
        return Translation(f"select * from redshift.explain({id_of(found[1])})")
    if code.startswith("truncate ") and in_transaction:
        return Translation(code, after=["commit", "begin isolation level repeatable read"])
    if found := re.match(rf"(?:insert into|delete from|update|merge into) ({NAME}) ", code):
        # Writers to one table take turns.
        lock = f"lock table {found[1]} in share row exclusive mode"
        optional = "exception when insufficient_privilege or wrong_object_type then null"
        # No query is as quick on Redshift as it is here.
        pause = ["perform pg_sleep(0.06)"] if " ) select " in code else []
        return Translation(code, before=[f"begin {lock}; {optional}; end", *pause])
    return Translation(code.replace("drop materialized view", "drop view"))


def translate(sql: str, in_transaction: bool) -> Translation:
    words, strings = [], []
    for token in (match[0] for match in TOKEN.finditer(sql)):
        if token[0] in "'$" and len(token) > 1:
            words.append(f"'{len(strings)}'")
            strings.append(token)
        elif not (token.isspace() or token.startswith(("--", "/*"))):
            words.append(re.sub("[A-Z]+", lambda capitals: capitals[0].lower(), token))
    code = re.sub(r"(; )+$", "", " ".join(words) + " ")
    refuse_what_is_lacked(code, in_transaction)
    if any(len(string) > 2 * 65535 for string in strings):
        raise Refusal("22001", "Value too long for character type")
    result = statement(in_postgres_words(code), code, in_transaction)
    if re.match(r"(create|alter) table .*( primary key | unique | references )", code):
        result.before.append("perform redshift.mark_keys(true)")
        result.after.append("perform redshift.mark_keys(false)")

    def finished(step: str) -> str:
        return re.sub(r"'(\d+)'", lambda number: strings[int(number[1])], step)

    def as_statement(step: str) -> str:
        return finished(step if step.startswith(("commit", "begin isolation")) else block(step))

    return Translation(
        finished(result.sql),
        [*map(as_statement, result.before)],
        [*map(as_statement, result.after)],
    )
