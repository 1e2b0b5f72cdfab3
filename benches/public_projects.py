"""Counts the methods that `explain` finds for the incremental models of a project, in Markdown.

    python3 -m benches.public_projects PROJECT_DIR ADAPTER --dbt PATH [--binary PATH]

Run `dbt deps` in the project first. The `dbt` must have the adapter, and needs no account: it may
only parse, so nothing connects, and a model that asks the warehouse counts as not rendered.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benches.markdown import table
from benches.tools import backstitch_binary, write_files

# Only adapters that are reached through Python, which the benchmark replaces with a refusal.
TARGETS = {
    "bigquery": {"method": "oauth-secrets", "token": "none"},
    "snowflake": {"account": "none", "user": "nobody", "password": "none"},
}
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "NO_GCE_CHECK": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}
REFUSAL = "echo 'this benchmark has no warehouse' >&2; exit 2\n"
COMMONEST = 6

Model = dict[str, Any]


def write_surroundings(work: Path, adapter: str, dbt: Path) -> None:
    """A profile, a `dbt` that only parses, and beside it a Python that cannot load an adapter."""
    target = {"type": adapter, "database": "db", "schema": "analytics", **TARGETS[adapter]}
    profiles = {"bench": {"target": "prod", "outputs": {"prod": target}}}
    parse = f'case " $* " in *" parse "*) exec {shlex.quote(str(dbt))} "$@";; esac\n'
    programs = {"bin/dbt": f"#!/bin/sh\n{parse}{REFUSAL}", "bin/python": f"#!/bin/sh\n{REFUSAL}"}
    write_files(work, {"profiles.yml": json.dumps(profiles), **programs})
    for name in programs:
        (work / name).chmod(0o755)
        # Backstitch parses again when its dbt seems new.
        os.utime(work / name, (0, 0))


def explain(binary: Path, project: Path, work: Path) -> list[Model]:
    command: list[str | Path] = [binary, "explain", "config.materialized:incremental", "--json"]
    command += ["--dbt", work / "bin/dbt", "--profiles-dir", work, "--profile", "bench"]
    env = {**os.environ, **OFFLINE}
    result = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    document = json.loads(result.stdout or "{}")
    models: list[Model] = document.get("models") or sys.exit(result.stderr[-3000:])
    return models


def report(name: str, models: list[Model]) -> None:
    rendered = [model for model in models if model["method"]]
    parsed = [model for model in rendered if model["parsed"]]
    methods = Counter(model["method"] for model in rendered)

    def share(count: int) -> str:
        return f"{count:,} ({count / max(len(rendered), 1):.1%})"

    names = ["time", "key", "slice", "replay"]
    head = ["project", "incremental", "render", "parse", *names, "time or key"]
    counts = [len(parsed), *(methods[name] for name in names), methods["time"] + methods["key"]]
    print(table(head, [[name, len(models), len(rendered), *map(share, counts)]]))

    sliced = [model for model in rendered if model["method"] == "slice"]
    kinds = Counter(model.get("obstacle") for model in sliced).most_common(COMMONEST)
    examples = {model.get("obstacle"): model["reason"] for model in reversed(sliced)}
    rows = [[kind, count, examples[kind]] for kind, count in kinds]
    print(table(["why `slice`", "models", "example"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("project", type=Path)
    parser.add_argument("adapter", choices=TARGETS)
    parser.add_argument("--dbt", default="dbt")
    parser.add_argument("--binary", type=Path, help="default: a new release build")
    parser.add_argument("--work", type=Path, help="a folder to keep, so that dbt parses only once")
    options = parser.parse_args()
    dbt = shutil.which(options.dbt) or sys.exit(f"there is no dbt at {options.dbt}")
    binary, project = backstitch_binary(options.binary), options.project.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(options.work or scratch).resolve()
        write_surroundings(work, options.adapter, Path(dbt).absolute())
        report(project.name, explain(binary, project, work))


if __name__ == "__main__":
    main()
