"""Turns results into tables."""

from dataclasses import astuple

from benches.markdown import table
from benches.results import Result

FIGURES = ["seconds", "server CPU", "rows read", "statements", "starts of dbt", "MB"]


def every_figure(results: list[Result]) -> str:
    return table(["setting", "job", "tool", *FIGURES], (astuple(it)[1:] for it in results))
