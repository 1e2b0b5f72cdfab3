"""Times `render` and `snapshot --check` against `dbt compile` on generated projects, in Markdown.

    tests/run --exec python3 benches/render.py

Backstitch runs with a fresh manifest, and dbt with its parse cached. dbt runs at the first size
only. CPU seconds are the whole machine's, so keep it idle.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from big_project import model_name, write_project
from measure import (
    Command,
    Cost,
    backstitch_binary,
    median,
    peak_megabytes,
    print_table,
    run,
    setting,
    timed,
)

REPEATS = 5
DAY, NEXT_DAY = "2024-06-01", "2024-06-02"


def measure(binary: Path, root: Path, models: int, with_dbt: bool) -> Iterator[list[object]]:
    write_project(root, models)
    dbt = setting("DBT")
    backstitch: Command = [binary, "--dbt", dbt]
    # The last incremental model, whose later runs read `target_date`.
    model = model_name(models // 10 * 10 - 2)
    render: Command = [*backstitch, "render", model, "--from", DAY, "--until", NEXT_DAY]
    check: Command = [*backstitch, "snapshot", "--check"]
    run([*backstitch, "snapshot"], root)
    if len(list(root.glob("sql_snapshots/dev/*.snap"))) != models:
        sys.exit("some models have no snapshot")

    def ours(label: str, command: Command, theirs: Cost | None) -> list[object]:
        cost = median(timed(lambda: run(command, root)) for _ in range(REPEATS))
        ratio = f"{theirs.wall / cost.wall:,.0f}" if theirs else ""
        peak = peak_megabytes(command, root)
        return [f"{models:,}", f"`{label}`", f"{cost.wall:.3f}", cost.cpu, peak, ratio]

    whole = one = None
    if with_dbt:
        run([dbt, "parse"], root)
        whole = timed(lambda: run([dbt, "compile"], root))
        new_vars = ["--vars", f"{{target_date: '{DAY}'}}"]
        one = timed(lambda: run([dbt, "compile", "-s", model, *new_vars], root))
        for label, cost in [("dbt compile -s MODEL --vars", one), ("dbt compile", whole)]:
            yield [f"{models:,}", f"`{label}`", f"{cost.wall:.3f}", cost.cpu, "", ""]
        check_against_dbt(root)
        compiled = next(root.glob(f"target/compiled/big/models/*/{model}.sql")).read_bytes()
        if subprocess.check_output(render, cwd=root) != compiled:
            sys.exit(f"{model} renders other than dbt compiles it")
    yield ours("backstitch render MODEL --from --until", render, one)
    yield ours("backstitch snapshot --check", check, whole)


def check_against_dbt(root: Path) -> None:
    for snapshot in root.glob("sql_snapshots/dev/*.snap"):
        compiled = next(root.glob(f"target/compiled/big/models/*/{snapshot.stem}.sql"))
        if compiled.read_text().strip() not in snapshot.read_text():
            sys.exit(f"{snapshot.name} lacks the SQL that dbt compiles")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, help="default: a new release build")
    parser.add_argument("--models", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--small", action="store_true", help="a quick trial of this script")
    parser.add_argument("--no-dbt", action="store_true", help="time Backstitch alone")
    options = parser.parse_args()
    binary = backstitch_binary(options.binary)

    def rows() -> Iterator[list[object]]:
        for at, models in enumerate([30, 60] if options.small else options.models):
            with tempfile.TemporaryDirectory() as root:
                yield from measure(binary, Path(root), models, at == 0 and not options.no_dbt)

    head = ["models", "command", "wall s", "CPU s", "peak MB", "times faster than dbt"]
    print_table("Rendering", head, rows())


if __name__ == "__main__":
    main()
