"""Finds the programs under test, and runs them."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path]


def setting(name: str) -> str:
    return os.environ.get(f"BACKSTITCH_TEST_{name}") or sys.exit(
        f"BACKSTITCH_TEST_{name} is not set: start this with `tests/run --exec`"
    )


def use_dbts_python() -> None:
    """Starts the benchmark again in dbt's environment, which has the engines' drivers."""
    python = Path(setting("DBT")).with_name("python")
    if Path(sys.prefix).resolve() != python.parent.parent.resolve():
        os.execv(python, [str(python), *sys.orig_argv[1:]])


def use_plain_dbt() -> None:
    """Puts dbt on PATH, without what the tests do to make it start sooner."""
    for name in ["PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "BACKSTITCH_TEST_WARM_DBT"]:
        os.environ.pop(name, None)
    os.environ["DO_NOT_TRACK"] = "1"
    os.environ["PATH"] = f"{Path(setting('DBT')).parent}{os.pathsep}{os.environ['PATH']}"


def with_test_setup(script: str, *arguments: str | Path) -> str:
    """Runs a script that calls the functions of tests/setup, and gives what it prints."""
    sources = "source tests/setup/install.sh; source tests/setup/postgres.sh"
    command: Command = ["bash", "-ec", f"{sources}\n{script}", "bash", *arguments]
    return subprocess.check_output(command, cwd=CHECKOUT, text=True).strip()


@cache
def sqlmesh_program() -> str:
    return with_test_setup(
        'make_venv sqlmesh sqlmesh psycopg2-binary; echo "$cache/sqlmesh/bin/sqlmesh"'
    )


@cache
def sqlbuild_program() -> str:
    return with_test_setup("""conda_install python3.12 python python=3.12
        quick_python() { echo "$cache/python3.12/bin/python"; }
        make_venv sqlbuild 'sqlbuild[postgres]'; echo "$cache/sqlbuild/bin/sqb" """)


def backstitch_binary(given: Path | None) -> Path:
    if given:
        return given.resolve()
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=CHECKOUT, check=True)
    return CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/backstitch"


class Failure(Exception):
    """A command failed, or left a wrong table."""


def failure_of(command: Command, printed: str) -> Failure:
    return Failure(f"{' '.join(map(str, command))} failed:\n{printed[-3000:]}")


def run(command: Command, cwd: Path) -> str:
    """Gives the command's standard output."""
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise failure_of(command, done.stdout + done.stderr)
    return done.stdout


def write_files(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")
