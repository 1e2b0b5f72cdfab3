"""Compares `backstitch render` with `dbt compile` for every SQL model of a project.

    python3 -m benches.agreement PROJECT_DIR [--dbt PATH] [--binary PATH]

Build the project first, so that models that look at the warehouse find their tables. It exits 1 if
any model's SQL differs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benches.tools import backstitch_binary, run


def compiled_models(dbt: str, root: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as target:
        run([dbt, "compile", "--select", "resource_type:model", "--target-path", target], root)
        nodes = json.loads(Path(target, "manifest.json").read_text(encoding="utf-8"))["nodes"]
    return {
        name: node["compiled_code"]
        for name, node in nodes.items()
        if node["resource_type"] == "model" and node["language"] == "sql"
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("project", type=Path)
    parser.add_argument("--dbt", default="dbt")
    parser.add_argument("--binary", type=Path, help="default: a new release build")
    options = parser.parse_args()
    render = [str(backstitch_binary(options.binary)), "render", "--json", "--dbt", options.dbt]

    counts = Counter({"native": 0, "dbt": 0, "differs": 0})
    for name, expected in compiled_models(options.dbt, options.project).items():
        result = subprocess.run([*render, name], cwd=options.project, capture_output=True)
        document = json.loads(result.stdout)
        outcome = document["renderer"] if document.get("sql") == expected else "differs"
        counts[outcome] += 1
        if outcome != "native":
            print(f"{name}: {outcome}\n{result.stderr.decode()}", file=sys.stderr)
    print(", ".join(f"{outcome}: {count}" for outcome, count in counts.items()))
    sys.exit(1 if counts["differs"] else 0)


if __name__ == "__main__":
    main()
