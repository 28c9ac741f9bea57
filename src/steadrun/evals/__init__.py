"""Evaluation: put cases to an agent, score its answers, and compare two versions of it."""

from steadrun.evals.case_files import load_cases, save_cases
from steadrun.evals.cases import Case, cases_from_runs
from steadrun.evals.judge import Judge
from steadrun.evals.report import Report
from steadrun.evals.scorers import (
    contains,
    equals,
    max_cost,
    max_seconds,
    pattern,
    schema,
    tools_called,
)
from steadrun.evals.trials import Trial

__all__ = [
    "Case",
    "Judge",
    "Report",
    "Trial",
    "cases_from_runs",
    "contains",
    "equals",
    "load_cases",
    "max_cost",
    "max_seconds",
    "pattern",
    "save_cases",
    "schema",
    "tools_called",
]
