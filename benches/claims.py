"""Shows what each tool does with a kill, a memory limit and a running total, on Postgres.

tests/run --exec python3 -m benches.claims
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace

from benches.batches import DAILY_SALES, TOOLS, Batched, Contender
from benches.bench import Bench, loaded
from benches.engines.base import START, Engine, Size
from benches.markdown import table
from benches.options import plain_bench
from benches.tools import Failure, failure_of, run

RUNNING_TOTAL = Batched(
    "running_total",
    """select day, cast(sum(orders) over (order by day) as bigint) as so_far from (
select cast(created_at as date) as day, count(*) as orders
from $orders $recent group by 1) as days""",
    ["day"],
)
# One day's distinct texts take 200 MB.
HUNGRY = Batched(
    "distinct_texts",
    """select hour, count(*) as texts from (select distinct
date_trunc('hour', created_at) as hour, rpad(cast(id as varchar), 1000, 'x') as text
from $orders $recent) as texts group by 1""",
    ["hour"],
)
# Once the amounts have been raised, it hangs in the middle of the range.
HANGS = "case when id = 1000 and amount >= 5000 then length(cast(pg_sleep(600) as text)) else 0 end"
STALLING = replace(
    DAILY_SALES, sql=DAILY_SALES.sql.replace("sum(amount)", f"sum(amount + {HANGS})")
)
SLEEPERS = "from pg_stat_activity where wait_event = 'PgSleep'"

# It gets the query of the right rows.
Judge = Callable[[Engine, Contender, str], str]


def outcome(engine: Engine, contender: Contender, query: str) -> str:
    done = subprocess.run(contender.build, cwd=contender.root, capture_output=True, text=True)
    engine.limit_memory(False)
    printed = done.stdout + done.stderr
    if done.returncode and "temp_file_limit" not in printed:
        raise failure_of(contender.build, printed)
    if done.returncode:
        return "fails"
    is_right = engine.digest(f"select * from {contender.table}") == engine.digest(query)
    return "right" if is_right else "wrong, with exit 0"


def under_a_limit(engine: Engine, contender: Contender, query: str) -> str:
    engine.limit_memory(True)
    return outcome(engine, contender, query)


def after_a_kill(engine: Engine, contender: Contender, query: str) -> str:
    run(contender.build, contender.root)
    old = engine.digest(query)
    engine.require_digest(contender.table, old)
    engine.run(f"update {engine.raw}.orders set amount = amount + 5000")
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        contender.rebuild, cwd=contender.root, stdout=quiet, stderr=quiet, start_new_session=True
    ) as child:
        while not engine.run(f"select 1 {SLEEPERS}"):
            if child.poll() is not None:
                raise Failure(f"{contender.rebuild} ended before it could be killed")
            time.sleep(0.1)
        os.killpg(child.pid, signal.SIGKILL)
    engine.run(f"select pg_terminate_backend(pid) {SLEEPERS}")
    now = engine.digest(f"select * from {contender.table}")
    if now == old:
        return "the whole old table"
    return "part of the table" if now[0] < old[0] else "half old and half new"


def trial(bench: Bench, tool: str, model: Batched, size: Size, judge: Judge) -> str:
    with loaded("postgres", size) as engine:
        contender = TOOLS[tool](bench, engine, model, size)
        return judge(engine, contender, model.query(engine, START, size.until))


CASES: dict[str, tuple[Batched, Size, Judge]] = {
    "What readers see if a rebuild is killed": (STALLING, Size(2000, 10), after_a_kill),
    "A day that does not fit in memory": (HUNGRY, Size(200_000, 1), under_a_limit),
    "A running total, in batches of a day": (RUNNING_TOTAL, Size(2000, 10), outcome),
}


def main() -> None:
    bench = plain_bench(__doc__)
    rows = (
        [label, *(trial(bench, tool, *case) for tool in TOOLS)] for label, case in CASES.items()
    )
    print(table(["", *TOOLS], rows))


if __name__ == "__main__":
    main()
