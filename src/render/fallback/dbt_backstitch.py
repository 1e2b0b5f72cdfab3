"""Makes one `dbt compile` see what a native render sees, and reports what the model read.

dbt imports every module on its path whose name starts with `dbt_`. This one is put there for a
single call, with `job.json` beside it, and writes `report.json`.
"""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytz  # type: ignore[import-untyped, unused-ignore]
import sqlparse
from dbt.compilation import Compiler

HERE = Path(__file__).parent
JOB: dict[str, Any] = json.loads((HERE / "job.json").read_text(encoding="utf-8"))
PARTS = ("database", "schema", "identifier")


class Attempt:
    """One compile of the model: with the real values, or with placeholders."""

    def __init__(self, placeholders: dict[str, Any], batch: list[str] | None) -> None:
        self.placeholders = placeholders
        self.batch = batch
        self.vars: set[str] = set()
        self.queries: set[str] = set()
        self.computed = False


real = attempt = Attempt({}, JOB["batch"])


class Placeholder(str):
    """Notices when a template does more with it than print it."""

    stands_for_number = False

    def __str__(self) -> str:
        return self

    def __bool__(self) -> bool:
        attempt.computed |= self.stands_for_number
        return True


def noticing(name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        attempt.computed = True
        return getattr(str, name)(*arguments, **keywords)

    return method


for _name in dir(str):
    if not _name.startswith("_") or _name.strip("_") in (
        *("eq", "ne", "lt", "le", "gt", "ge", "hash", "len", "iter", "getitem", "contains"),
    ):
        setattr(Placeholder, _name, noticing(_name))


class Var:
    def __init__(self, var: Any) -> None:
        self.var = var

    def has_var(self, var_name: str) -> Any:
        attempt.vars.add(var_name)
        return self.var.has_var(var_name)

    def __call__(self, var_name: str, *arguments: Any, **keywords: Any) -> Any:
        attempt.vars.add(var_name)
        value = self.var(var_name, *arguments, **keywords)
        if var_name not in attempt.placeholders:
            return value
        placeholder = Placeholder(attempt.placeholders[var_name])
        placeholder.stands_for_number = not isinstance(value, str)
        return placeholder


def report(**facts: Any) -> None:
    (HERE / "report.json").write_text(json.dumps(facts), encoding="utf-8")


def refuse(what: str) -> None:
    if attempt is real:
        report(writes=what)
    raise RuntimeError("the model writes to the warehouse while it renders")


def only_reads(sql: str) -> bool:
    for statement in sqlparse.split(sqlparse.format(sql, strip_comments=True)):
        tokens = list(sqlparse.parse(statement)[0].flatten()) if statement else []
        words = [token.value.lower() for token in tokens if token.value[:1].isalpha()]
        if words and words[0] not in JOB["reading_words"].split():
            return False
        if {"into", "delete", "update", "analyze", "nextval", "setval"} & set(words):
            return False
    return True


class OwnTable:
    """The model's table, and the shadow that stands in for it."""

    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter
        self.live = self.make(JOB["live"], {})
        self.shadow = JOB["shadow"] and self.make(JOB["shadow"], dict.fromkeys(PARTS, True))

    def make(self, path: list[str], quote_policy: dict[str, bool]) -> Any:
        return self.adapter.Relation.create(*path, type="table", quote_policy=quote_policy)

    @staticmethod
    def is_at(path: list[Any], known: Any) -> bool:
        def folded(names: list[Any]) -> list[str]:
            return [str(name).lower() for name in names]

        return bool(known) and folded(path) == folded([getattr(known, part) for part in PARTS])

    def has(self, relation: Any) -> bool:
        return self.is_at([getattr(relation, part, None) for part in PARTS], self.live)

    def redirected(self, relation: Any) -> Any:
        """`relation`, printing as the shadow for as long as it has the live table's names."""
        if not self.shadow:
            return relation
        base = type(relation)

        def render(copy: Any) -> Any:
            shadow = self.shadow.replace(include_policy=copy.include_policy)
            return base.render(shadow if self.has(copy) else copy)

        relation = relation.replace()
        object.__setattr__(relation, "__class__", type(base.__name__, (base,), {"render": render}))
        return relation

    def get_relation(self, database: str, schema: str, identifier: str) -> Any:
        path = [database, schema, identifier]
        is_live = self.is_at(path, self.live)
        if not is_live and not self.is_at(path, self.shadow):
            return self.adapter.get_relation(*path)
        exists = JOB["table_exists"]
        if exists is None:
            if not self.shadow:
                return self.adapter.get_relation(*path)
            exists = self.adapter.get_relation(*JOB["shadow"]) is not None
        if not exists:
            return None
        return self.redirected(self.make(path, dict.fromkeys(PARTS, True)))

    def get_columns_in_relation(self, relation: Any) -> Any:
        if not self.has(relation):
            return self.adapter.get_columns_in_relation(relation)
        if JOB["table_exists"] is False:
            return []
        columns = self.shadow and self.adapter.get_columns_in_relation(self.shadow)
        return columns or self.adapter.get_columns_in_relation(self.live)

    def guarded(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def guard(sql: str, *arguments: Any, **keywords: Any) -> Any:
            if not only_reads(sql):
                refuse(sql)
            if attempt is not real and sql not in real.queries:
                raise RuntimeError("the query depends on the window")
            attempt.queries.add(sql)
            shadow = self.shadow and self.shadow.render()
            if shadow and shadow in sql and not self.adapter.get_columns_in_relation(self.shadow):
                sql = sql.replace(shadow, self.live.render())
            return send(sql, *arguments, **keywords)

        return guard


def instant(text: str) -> dt.datetime:
    return dt.datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%f").replace(tzinfo=pytz.utc)


def now(tz: Any = None) -> Any:
    started = instant(JOB["now"])
    if not JOB["is_pinned"]:
        return started.astimezone(tz) if tz else started.astimezone().replace(tzinfo=None)
    midnight = started.replace(tzinfo=None)
    return tz.localize(midnight) if tz else midnight


def stopped(base: Any, **methods: Callable[..., Any]) -> Any:
    """`date` or `datetime`, reading our clock."""
    members = {name: staticmethod(method) for name, method in methods.items()}
    members["__new__"] = staticmethod(lambda _, *values, **named: base(*values, **named))
    return type(base.__name__, (base,), members)


def set_batch(node: Any, batch: list[str]) -> None:
    from dbt.contracts.graph.nodes import BatchContext
    from dbt.materializations.incremental.microbatch import MicrobatchBuilder

    start, end = map(instant, batch)
    node.config["__dbt_internal_microbatch_event_time_start"] = start
    node.config["__dbt_internal_microbatch_event_time_end"] = end
    node.batch = BatchContext(MicrobatchBuilder.batch_id(start, node.config.batch_size), start, end)


def create_context(compiler: Any, node: Any, *arguments: Any, **keywords: Any) -> Any:
    is_model = node.unique_id == JOB["model"]
    if is_model and attempt.batch:
        set_batch(node, attempt.batch)
    if is_model and JOB["shadow"] and node.config.get("full_refresh"):
        node.config.full_refresh = False
    context = dbts_create_context(compiler, node, *arguments, **keywords)

    wrapper = context["builtins"]["adapter"]
    own = OwnTable(wrapper._adapter)
    wrapper.get_relation = own.get_relation
    wrapper.get_columns_in_relation = own.get_columns_in_relation
    for name in ("execute", "add_query"):
        if hasattr(wrapper, name):
            setattr(wrapper, name, own.guarded(getattr(wrapper, name)))
    for name in JOB["writing_methods"].split():
        setattr(wrapper, name, lambda *_, name=name, **__: refuse(f"adapter.{name}"))

    started = instant(JOB["now"])
    context["modules"]["datetime"].update(
        date=stopped(dt.date, today=lambda: now().date()),
        datetime=stopped(
            dt.datetime, now=now, today=now, utcnow=lambda: started.replace(tzinfo=None)
        ),
    )
    context["flags"].WHICH = context["invocation_args_dict"]["which"] = JOB["command"]
    changes = {"run_started_at": started, "invocation_id": JOB["invocation_id"]}
    changes["var"] = Var(context["builtins"]["var"])
    if is_model:
        changes["this"] = own.redirected(context["this"])
    for name, value in changes.items():
        # A project's own macro of the same name stays in front.
        if context[name] is context["builtins"][name]:
            context[name] = value
        context["builtins"][name] = value
    return context


def compile_node(compiler: Any, node: Any, manifest: Any, *arguments: Any, **keywords: Any) -> Any:
    global attempt
    compiled = dbts_compile_node(compiler, node, manifest, *arguments, **keywords)
    if node.unique_id != JOB["model"]:
        return compiled
    sql, drafts = compiled.compiled_code, []
    for draft in JOB["drafts"]:
        attempt = Attempt(draft["vars"], draft["batch"])
        for other in [node, *(n for n in manifest.nodes.values() if n.is_ephemeral_model)]:
            other.compiled = other.extra_ctes_injected = False
            other.extra_ctes, other._pre_injected_sql = [], None
        try:
            text = dbts_compile_node(compiler, node, manifest, {}, write=False).compiled_code
        except Exception:
            break
        if not attempt.computed and attempt.vars == real.vars:
            drafts.append(text)
    attempt = real
    header = node.config.get("sql_header")
    report(sql=sql, sql_header=header, vars=[*real.vars], queries=[*real.queries], drafts=drafts)
    return compiled


dbts_create_context, dbts_compile_node = Compiler._create_node_context, Compiler.compile_node
Compiler._create_node_context, Compiler.compile_node = create_context, compile_node
