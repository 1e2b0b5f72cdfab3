"""Every command on a small and on a large project, on Postgres, beside dbt and SQLMesh."""

from benches.bench import Bench
from benches.jobs import DAILY_CHUNKS, JOBS, contest, run_jobs

# The rows and the models.
PROJECTS = {"small": (20_000, 10), "large": (500_000, 50)}


def run(bench: Bench) -> None:
    for setting, (rows, models) in PROJECTS.items():
        if bench.wants_setting(setting):
            with contest(bench, setting, bench.size(rows), models, setting in bench.peers_on) as it:
                run_jobs(it, [name for name in JOBS if name != DAILY_CHUNKS])
