"""Keeps one dbt process for all the calls of a command, as starting dbt takes seconds.

dbt imports every module on its path whose name starts with `dbt_`. This one takes over before dbt
parses. It reads calls from stdin, a line of JSON each, and answers in `reply.json` beside itself.

Each call runs in a fork, so that its connections, threads and changes to dbt end with it. Where a
fork is not safe, this process serves parses and one other call itself, and then leaves.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from dbt.plugins.manager import dbtPlugin

HERE = Path(__file__).parent
START = os.getcwd()
is_serving = False


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def leave(code: int) -> NoReturn:
    flush()
    os._exit(code)


def write(name: str, fields: dict[str, Any]) -> None:
    flush()
    draft = HERE / "draft.json"
    draft.write_text(json.dumps(fields), encoding="utf-8")
    draft.replace(HERE / name)


def invoke(arguments: list[str], manifest: Any = None) -> Any:
    from dbt.cli.main import dbtRunner

    os.chdir(START)
    sys.argv[1:] = arguments
    return dbtRunner(manifest).invoke(arguments)


def threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))


class Server:
    def __init__(self) -> None:
        # Each fork would otherwise import dbt's tasks anew.
        importlib.import_module("dbt.task.build")
        # Windows cannot fork, and macOS's system libraries crash in a fork.
        self.first_threads = threads() if os.path.isdir("/proc/self/task") else None
        self.manifest: Any = None

    def can_fork(self) -> bool:
        """A fork has no other threads, and would wait for ever on those of dbt's static parser."""
        return self.first_threads is not None and threads() <= self.first_threads

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        result = invoke(arguments)
        self.manifest = result.result if result.success else None
        names = [*self.manifest.env_vars] if result.success else None
        return {"succeeded": result.success, "env_names": names, "holds_manifest": result.success}

    def carry_out(self, call: dict[str, Any]) -> dict[str, Any]:
        if call["kind"] == "parse":
            return self.parse(call["arguments"])
        if call["plugin_dir"]:
            sys.path.insert(0, call["plugin_dir"])
            importlib.import_module("dbt_backstitch")
        result = invoke(call["arguments"], self.manifest if call["takes_manifest"] else None)
        return {"succeeded": result.success, "leaves": True}

    def carry_out_in_a_fork(self, call: dict[str, Any]) -> dict[str, Any]:
        # A fork would otherwise copy every page to collect garbage.
        gc.freeze()
        write("fork.json", {"succeeded": False})
        # Ctrl-C is for the fork, which cancels its queries.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        child = os.fork()
        if child == 0:
            signal.signal(signal.SIGINT, handler)
            write("fork.json", self.carry_out(call))
            leave(0)
        os.waitpid(child, 0)
        signal.signal(signal.SIGINT, handler)
        reply = json.loads((HERE / "fork.json").read_text(encoding="utf-8"))
        return {**reply, "leaves": False, "holds_manifest": False}

    def answer(self, call: dict[str, Any]) -> dict[str, Any]:
        if call["kind"] == "load":
            return self.parse(call["arguments"])
        return self.carry_out_in_a_fork(call) if self.can_fork() else self.carry_out(call)

    def serve(self) -> None:
        write("reply.json", {})
        for line in sys.stdin.buffer:
            write("reply.json", self.answer(json.loads(line)))


def initialize(_plugin: Any) -> None:
    """Each call sets up dbt's plugins again, and must get past this."""
    global is_serving
    if not is_serving:
        is_serving = True
        try:
            Server().serve()
        except Exception:
            traceback.print_exc()
        finally:
            leave(1)


plugins = [type("Resident", (dbtPlugin,), {"initialize": initialize})]
