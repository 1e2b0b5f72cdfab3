"""Each command's job on the shop's project, and how dbt and SQLMesh would do the same."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from benches import shop
from benches.bench import Bench, loaded
from benches.engines.base import START, Size
from benches.meter import Step
from benches.project import Model, Project
from benches.results import BACKSTITCH, BARE_SQL, DBT, SQLMESH
from benches.sqlmesh import SqlMeshProject
from benches.tools import Command, Failure, write_files

FACT, DAILY = shop.FCT_ORDERS.name, shop.DAILY_REVENUE.name
FIRST_CHANGED, AFTER_CHANGED = (str(START + timedelta(days)) for days in (10, 13))
LAST_CHANGED = str(START + timedelta(12))


@dataclass
class Contest:
    """The tools, each with all tables built. A job leaves them right for the next."""

    bench: Bench
    setting: str
    size: Size
    dbt: Project
    # None if the peers are left out.
    sqlmesh: SqlMeshProject | None
    job: str = ""

    def measure(self, tool: str, project: Project, *steps: Step, builds: list[str]) -> None:
        self.bench.record((self.setting, self.job, tool), project.engine, project.root, *steps)
        project.require_right(*builds)

    def by_us(self, line: str, *builds: str) -> None:
        command = self.bench.backstitch(*line.split())
        self.measure(BACKSTITCH, self.dbt, command, builds=[*builds])

    def by_peer(self, tool: str, steps: list[Step], *builds: str) -> None:
        """The peer works in the dbt project."""
        if self.sqlmesh:
            self.measure(tool, self.dbt, *steps, builds=[*builds])

    def by_sqlmesh(self, steps: Callable[[SqlMeshProject], list[Command]], *builds: str) -> None:
        if self.sqlmesh:
            self.measure(SQLMESH, self.sqlmesh, *steps(self.sqlmesh), builds=[*builds])

    def prepare(self, line: str) -> None:
        self.dbt.run(*self.bench.backstitch(*line.split()))

    def change(self, model: Model) -> None:
        for project in filter(None, [self.dbt, self.sqlmesh]):
            project.write(model)

    @contextmanager
    def with_three_days_changed(self) -> Iterator[None]:
        """Afterwards the source has its old values again, and so has `fct_orders`."""
        days = f"created_at >= '{FIRST_CHANGED}' and created_at < '{AFTER_CHANGED}'"
        update = f"update {self.dbt.relation('orders')} set amount = amount {{}} 1 where {days}"
        self.dbt.engine.run(update.format("+"))
        try:
            yield
        finally:
            self.dbt.engine.run(update.format("-"))
        self.prepare(f"{REPAIR} --no-tests --renderer native")

    def differing_rows(self, name: str, expects_some: bool) -> Step:
        """Compares a table of the target `ci` with the live one."""
        live, other = (f"select * from {it}.{name}" for it in (self.dbt.schema, self.dbt.ci_schema))
        rows = f"({live} except {other}) union all ({other} except {live})"

        def compare() -> None:
            if (
                bool(self.dbt.engine.run(f"select count(*) from ({rows}) as r")[0][0])
                != expects_some
            ):
                raise Failure(f"comparing {name} with its copy gave the wrong answer")

        return compare


@contextmanager
def contest(
    bench: Bench, setting: str, size: Size, models: int, has_peers: bool
) -> Iterator[Contest]:
    with loaded("postgres", size) as engine:
        project = Project(engine, "shop", shop.models(models))
        project.run(*dbt("run --select stg_orders stg_stores"))
        sqlmesh = None
        if has_peers:
            project.run(*dbt(f"run --select stg_orders stg_stores {IN_CI}"))
            twins = [it for it in project.models.values() if it is not shop.NEW_CUSTOMERS]
            sqlmesh = SqlMeshProject(engine, twins, size)
            sqlmesh.run(*sqlmesh.plan())
        ready = Contest(bench, setting, size, project, sqlmesh)
        ready.prepare(f"backfill {' '.join(MARTS_WITH_NO_WINDOW)} {DAILY}+ --no-tests --yes")
        yield ready


def dbt(line: str) -> Command:
    return ["dbt", *line.split()]


def full_refresh(selector: str) -> Command:
    """A backfill runs the models' tests too."""
    return dbt(f"build --full-refresh --select {selector}")


IN_CI = "--target ci --target-path target_ci"
REPAIR = f"backfill {FACT} --from {FIRST_CHANGED} --until {AFTER_CHANGED} --in-place --yes"
MARTS_WITH_NO_WINDOW = [FACT, shop.DIM_CUSTOMERS.name, shop.BEST_DAYS.name]


def rebuild(name: str, flags: str, it: Contest) -> None:
    it.by_us(f"backfill {name} {flags} --yes", name)
    it.by_peer(DBT, [full_refresh(name)], name)
    it.by_sqlmesh(lambda mesh: [mesh.restate(name)], name)


def replay(it: Contest) -> None:
    name, until = shop.NEW_CUSTOMERS.name, it.size.until
    line = f"backfill {name} --method replay --until {until} --yes"
    it.prepare(line)
    it.by_us(line, name)
    window = f"--event-time-start {START} --event-time-end {until}"
    # Under --full-refresh, dbt's later batches would not read the table.
    it.by_peer(DBT, [dbt(f"build --select {name} {window}")], name)


def group(it: Contest) -> None:
    names = [DAILY, *(name for name in it.dbt.models if name.startswith("report_"))]
    it.by_us(f"backfill {DAILY}+ --yes", *names)
    it.by_peer(DBT, [full_refresh(f"{DAILY}+")], *names)
    it.by_sqlmesh(lambda mesh: [mesh.restate(DAILY)], *names)


def repair(it: Contest) -> None:
    with it.with_three_days_changed():
        it.by_us(REPAIR, FACT)
        it.by_peer(DBT, [full_refresh(FACT)], FACT)
        days = ["--start", FIRST_CHANGED, "--end", LAST_CHANGED]
        it.by_sqlmesh(lambda mesh: [mesh.restate(FACT, *days)], FACT)


def check(it: Contest) -> None:
    it.by_us(f"check {FACT}")
    copy = dbt(f"run --full-refresh --select {FACT} {IN_CI}")
    it.by_peer(DBT, [copy, it.differing_rows(FACT, expects_some=False)])


def check_and_repair(it: Contest) -> None:
    with it.with_three_days_changed():
        it.by_us(f"check {FACT} --repair --yes", FACT)
        it.by_peer(DBT, [full_refresh(FACT)], FACT)


def diff(it: Contest) -> None:
    with it.with_three_days_changed():
        it.prepare(f"backfill {FACT} --no-swap --no-tests --yes")
        it.by_us(f"diff {FACT}")
        it.prepare(f"abort {FACT} --yes")
        if it.sqlmesh:
            it.dbt.run(*dbt(f"run --full-refresh --select {FACT} {IN_CI}"))
        it.by_peer(BARE_SQL, [it.differing_rows(FACT, expects_some=True)])


def simulate(name: str, it: Contest) -> None:
    """Two runs are the least by which dbt tries a model's incremental branch."""
    it.by_us(f"simulate {name}")
    later_run = f"run --select {name} {IN_CI}"
    it.by_peer(DBT, [dbt(f"{later_run} --full-refresh"), dbt(later_run)])


def with_column(it: Contest, name: str, sql: str) -> Model:
    last_line = "\nfrom recent_orders"
    return it.dbt.models[FACT].replacing(last_line, f",\n    {sql} as {name}{last_line}")


def add_column(name: str, sql: str, it: Contest) -> None:
    it.change(with_column(it, name, sql))
    it.by_us(f"backfill {FACT} --columns {name} --yes", FACT)
    it.by_peer(DBT, [full_refresh(FACT)], FACT)
    it.by_sqlmesh(lambda mesh: [mesh.plan()], FACT)


def edit(it: Contest) -> None:
    it.change(with_column(it, "is_returned", "o.order_status = 'returned'"))
    query = f"select *, order_status = 'returned' as is_returned from {{{{ ref('{FACT}') }}}}"
    write_files(it.dbt.root, {f"analyses/append_diff_column_edit_queries/{FACT}.sql": query})
    it.by_us("edit --yes", FACT)
    it.by_peer(DBT, [full_refresh(FACT)], FACT)
    it.by_sqlmesh(lambda mesh: [mesh.plan()], FACT)
    shutil.rmtree(it.dbt.root / "analyses")


@contextmanager
def pull_request(it: Contest) -> Iterator[None]:
    """It changes the first report, and is closed unmerged."""
    (it.dbt.root / "state").mkdir(exist_ok=True)
    it.prepare("apply --state state --adopt --yes")
    merged = it.dbt.models["report_000"]
    it.change(merged.replacing("store_id % 8", "store_id % 4"))
    try:
        yield
    finally:
        it.change(merged)
        shutil.rmtree(it.dbt.root / "state")


PLAN = "plan --state state --out plan.json"
MODIFIED = "--select state:modified+ --state state"


def plan(it: Contest) -> None:
    with pull_request(it):
        it.by_us(PLAN)
        it.by_peer(DBT, [dbt(f"ls {MODIFIED}")])
        it.by_sqlmesh(lambda mesh: [mesh.plan("--explain")])


def audit(it: Contest) -> None:
    with pull_request(it):
        it.prepare(PLAN)
        it.by_us("audit --plan plan.json")
        build = dbt(f"build {MODIFIED} --defer --favor-state --full-refresh {IN_CI}")
        it.by_peer(DBT, [build, it.differing_rows("report_000", expects_some=True)])
        compare = ["table_diff", "prod:dev", "--select-model", "*report_000", "--skip-grain-check"]
        keys = ["--on", "order_date", "--on", "store_id"]
        it.by_sqlmesh(lambda mesh: [mesh.plan("dev"), mesh.command(*compare, *keys)])


def snapshot(it: Contest) -> None:
    it.prepare("snapshot")
    it.by_us("snapshot --check")
    it.by_peer(DBT, [dbt("compile --select resource_type:model")])


DAILY_CHUNKS = "`backfill` in daily chunks"
# Those that change a model come last, as the command after them has to parse the project.
JOBS: dict[str, Callable[[Contest], None]] = {
    "`backfill` by `time`": partial(rebuild, FACT, "--method time --period 1M"),
    DAILY_CHUNKS: lambda it: it.by_us(f"backfill {FACT} --period 1d --yes", FACT),
    "`backfill` by `key`": partial(rebuild, shop.DIM_CUSTOMERS.name, "--method key"),
    "`backfill` by `slice`": partial(rebuild, shop.BEST_DAYS.name, "--method slice --period 3M"),
    "`backfill` by `replay`": replay,
    "`backfill` of a group": group,
    "`backfill` of three days": repair,
    "`check`": check,
    "`check --repair`": check_and_repair,
    "`diff`": diff,
    "`simulate` a fact": partial(simulate, FACT),
    "`simulate` an aggregate": partial(simulate, DAILY),
    "`snapshot --check`": snapshot,
    "`explain`": lambda it: it.by_us("explain"),
    "`status`": lambda it: it.by_us("status"),
    "`--columns` from its own rows": partial(
        add_column, "order_year", "cast(extract(year from o.ordered_at) as integer)"
    ),
    "`--columns` by key": partial(add_column, "discount_cents", "o.discount_cents"),
    "`edit`": edit,
    "`plan`": plan,
    "`audit`": audit,
}


def run_jobs(it: Contest, names: list[str]) -> None:
    for name in filter(it.bench.wants_job, names):
        with it.bench.noting_failure(f"{it.setting}, {name}"):
            JOBS[name](replace(it, job=name))
