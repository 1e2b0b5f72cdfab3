"""The measured figures, and their JSON file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

BACKSTITCH, DBT, SQLMESH, BARE_SQL = "Backstitch", "dbt", "SQLMesh", "bare SQL"


@dataclass(frozen=True)
class Result:
    """What one tool spent on one job."""

    part: str
    # The engine or the size.
    setting: str
    job: str
    tool: str
    seconds: float
    server_cpu: float | None
    rows_read: int | None
    statements: int | None
    dbt_starts: int
    megabytes: float
    # As `ServerWork.slowest` gives them.
    slowest: list[tuple[float, int, str]]

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.part, self.setting, self.job, self.tool


def load(path: Path) -> list[Result]:
    return [Result(**result) for result in json.loads(path.read_text(encoding="utf-8"))]


def save(path: Path, results: list[Result]) -> None:
    """Of the results that the file has, those that were not measured again stay."""
    earlier = load(path) if path.exists() else []
    merged = {result.key: result for result in [*earlier, *results]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([*map(asdict, merged.values())], indent=1), encoding="utf-8")


def select(results: list[Result], **fields: str) -> list[Result]:
    return [it for it in results if all(getattr(it, name) == fields[name] for name in fields)]


def pairs(results: list[Result], part: str, peer: str) -> list[tuple[Result, Result]]:
    """Each of Backstitch's results with the peer's for the same job."""
    return [
        (ours, theirs)
        for ours in select(results, part=part, tool=BACKSTITCH)
        for theirs in select(results, part=part, setting=ours.setting, job=ours.job, tool=peer)
    ]
