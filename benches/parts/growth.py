"""Backstitch alone, with ten times the rows, the days or the models, on Postgres."""

from benches.bench import Bench
from benches.jobs import DAILY_CHUNKS, contest, run_jobs
from benches.shop import BESIDE_THE_GROUP

# The models are those of the group.
ROWS, DAYS, MODELS = 50_000, 73, 10
BASE = "base"
OF_ROWS = [
    DAILY_CHUNKS,
    "`backfill` by `key`",
    "`check --repair`",
    "`diff`",
    "`simulate` a fact",
]
OF_MODELS = ["`backfill` of a group", "`snapshot --check`", "`explain`", "`status`", "`plan`"]
# The rows, the days, the models and the jobs.
SETTINGS = {
    BASE: (ROWS, DAYS, MODELS, [*OF_ROWS, *OF_MODELS]),
    "rows": (ROWS * 10, DAYS, MODELS, OF_ROWS),
    "days": (ROWS, DAYS * 10, MODELS, OF_ROWS),
    "models": (ROWS, DAYS, MODELS * 10, OF_MODELS),
}


def run(bench: Bench) -> None:
    for setting, (rows, days, models, jobs) in SETTINGS.items():
        if bench.wants_setting(setting):
            size, total = bench.size(rows, days), models + len(BESIDE_THE_GROUP)
            with contest(bench, setting, size, total, has_peers=False) as it:
                run_jobs(it, jobs)
