"""Measures commands from outside. It reads /proc, so it needs Linux."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from benches.engines.base import Engine, ServerWork
from benches.tools import Command, failure_of

# A command, or a statement to send as it is.
Step = Command | Callable[[], object]
# dbt itself, and the script by which an audit calls it.
DBT_SCRIPTS = {"dbt", "backstitch_build.py"}
SECONDS_BETWEEN_LOOKS = 0.01


@dataclass
class Cost:
    seconds: float = 0
    server: ServerWork = field(default_factory=ServerWork)
    dbt_starts: int = 0
    # Of the command's own process, without dbt or an adapter's Python.
    megabytes: float = 0


def runs_dbt(pid: str) -> bool:
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return any(Path(word).name in DBT_SCRIPTS for word in words[:2])


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def run_watched(command: Command, cwd: Path, cost: Cost) -> None:
    dbts: set[str] = set()
    has_ended = threading.Event()

    def watch(pid: int) -> None:
        while not has_ended.wait(SECONDS_BETWEEN_LOOKS):
            with suppress(OSError):
                cost.megabytes = max(cost.megabytes, peak_megabytes(pid))
                lists = Path(f"/proc/{pid}/task").glob("*/children")
                children = {child for it in lists for child in it.read_text().split()}
                # dbt's own children look like dbt until they have loaded their program.
                dbts.update(filter(runs_dbt, {str(pid)} if command[0] == "dbt" else children))

    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        watcher = threading.Thread(target=watch, args=[child.pid], daemon=True)
        watcher.start()
        child.wait()
        has_ended.set()
        watcher.join()
        if child.returncode:
            log.seek(0)
            raise failure_of(command, log.read())
    cost.dbt_starts += len(dbts)


def measure(engine: Engine, steps: Sequence[Step], cwd: Path) -> Cost:
    with engine.watched() as server:
        cost, started = Cost(server=server), time.perf_counter()
        for step in steps:
            if callable(step):
                step()
            else:
                run_watched(step, cwd, cost)
        cost.seconds = time.perf_counter() - started
    return cost
