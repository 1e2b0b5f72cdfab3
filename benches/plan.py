"""Times `plan` between two manifests of a generated project, in Markdown.

    tests/run --exec python3 benches/plan.py

The manifests are fresh, so no dbt runs in the time measured.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from big_project import model_name, write_project
from measure import (
    Command,
    backstitch_binary,
    median,
    peak_megabytes,
    print_table,
    run,
    setting,
    timed,
)

REPEATS = 5


def replace_in(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text().replace(old, new))


def measure(binary: Path, root: Path, models: int) -> Iterator[list[object]]:
    write_project(root, models)
    run([setting("DBT"), "parse"], root)
    (root / "state").mkdir()
    shutil.copy(root / "target/manifest.json", root / "state")
    plan: Command = [binary, "--dbt", setting("DBT"), "plan", "--state", "state"]
    plan = [*plan, "--out", "plan.json", "--markdown"]

    def row(change: str, command: Command) -> list[object]:
        run(command, root)
        changes = json.loads((root / "plan.json").read_text())["changes"]
        counts = Counter(change["status"] for change in changes)
        found = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        cost = median(timed(lambda: run(command, root)) for _ in range(REPEATS))
        return [f"{models:,}", change, found, cost.wall, peak_megabytes(command, root)]

    replace_in(next(root.glob(f"models/*/{model_name(models // 2)}.sql")), "a.amount", "-a.amount")
    yield row("one model", [*plan, "--offline"])
    replace_in(root / "macros/helpers.sql", "', 2)'", "', 4)'")
    yield row("and a macro", [*plan, "--offline"])
    yield row("the same, with the catalog", plan)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, help="default: a new release build")
    parser.add_argument("--models", type=int, default=1000)
    options = parser.parse_args()
    binary = backstitch_binary(options.binary)
    with tempfile.TemporaryDirectory() as root:
        head = ["models", "change", "the plan lists", "wall s", "peak MB"]
        print_table("Planning", head, measure(binary, Path(root), options.models))


if __name__ == "__main__":
    main()
