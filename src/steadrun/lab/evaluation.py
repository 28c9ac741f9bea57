"""Evaluating the advisors: every scenario is put to the lite model, and thresholds judge it."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from steadrun.errors import SetupError, SteadrunError
from steadrun.evals import Case, Trial
from steadrun.events.base import Value
from steadrun.events.flows import ADVISOR
from steadrun.events.spending import Budget
from steadrun.flows.advisors import Advice, advice_in, by_rule, choices_of, question_for
from steadrun.flows.brief import Knowledge
from steadrun.flows.manifests import AdvisorName
from steadrun.flows.pictures import plain
from steadrun.lab.manifests import Scenario, Scenarios
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.documents import nearest
from steadrun.profiles.parts import ADVISOR_SECONDS
from steadrun.profiles.root import Root
from steadrun.projections.runs import load_run
from steadrun.providers.endpoints import FAKE
from steadrun.runtime.evaluating import OnProgress, Terms, evaluate
from steadrun.runtime.runtime import Runtime

NAME = "advisors"
FIRST = "There is no earlier evaluation."

Verdict = Literal["suitable", "borderline", "unsuitable", "inconclusive"]


class Exam(Value):
    known: Knowledge
    cases: Scenarios

    @classmethod
    def of(cls, root: Root) -> "Exam":
        exam = cls(known=Knowledge.of(root), cases=Scenarios.of(root))
        for case in exam.cases.scenarios:
            if case.expected not in (choices := choices_of(exam.known, case.advisor)):
                hint = nearest(case.expected, choices)
                raise SetupError(f"the scenario {case.text!r} expects {case.expected!r}: {hint}")
        return exam


class Row(Value):
    scenario: Scenario
    advice: Advice
    by_rule: str
    seconds: float


class Figures(Value):
    pass_rate: float
    """Of all scenarios, fallbacks included."""
    model_pass_rate: float | None
    """Of the decisions that the model made."""
    rules_pass_rate: float
    """Had the rules decided every scenario."""
    fallback_rate: float
    mean_seconds: float
    p95_seconds: float


class Change(Value):
    model: str
    verdict: Verdict
    """Both are the last evaluation's."""
    figures: dict[str, float]


class Report(Value):
    model: str
    mock: bool
    verdict: Verdict
    latency: Literal["ok", "warning", "high-risk"]
    figures: Figures
    rows: tuple[Row, ...]
    change: Change | None = None

    def since(self, last: "Report") -> "Report":
        pairs = zip(self.figures, last.figures, strict=True)
        moved = {
            k: round(now - then, 4) for (k, now), (_, then) in pairs if None not in (now, then)
        }
        change = Change(model=last.model, verdict=last.verdict, figures=moved)
        return self.model_copy(update={"change": change})

    def as_markdown(self) -> str:
        moved = self.change.figures if self.change else {}
        last = self.change and f"Last time: {self.change.verdict}, on {plain(self.change.model)}."
        lines = [
            f"# Advisors on {plain(self.model)}{' (a mock)' * self.mock}\n",
            f"Verdict: {self.verdict}. Latency: {self.latency}. {last or FIRST}\n",
            "| Figure | Now | Change |\n|---|---|---|",
            *(
                f"| {name} | {'none' if now is None else f'{now:.2f}'} "
                f"| {f'{moved[name]:+.2f}' if name in moved else ''} |"
                for name, now in self.figures
            ),
            "\n| Advisor | Scenario | Expected | Chosen | By | Seconds |",
            "|---|---|---|---|---|---|",
            *map(_line, self.rows),
        ]
        return "\n".join(lines) + "\n"


def _line(row: Row) -> str:
    case, advice = row.scenario, row.advice
    source = f"rules ({advice.fallback})" if advice.fallback else "model"
    cells = case.advisor, case.text, case.expected, advice.choice, source, f"{row.seconds:.2f}"
    return f"| {' | '.join(map(plain, cells))} |"


def report_on(rows: Sequence[Row], cases: Scenarios, model: str) -> Report:
    right = [row.advice.choice == row.scenario.expected for row in rows]
    made = [ok for ok, row in zip(right, rows, strict=True) if row.advice.source == "model"]
    seconds = sorted(row.seconds for row in rows)
    figures = Figures(
        pass_rate=fmean(right),
        model_pass_rate=fmean(made) if made else None,
        rules_pass_rate=fmean(row.by_rule == row.scenario.expected for row in rows),
        fallback_rate=(len(rows) - len(made)) / len(rows),
        mean_seconds=fmean(seconds),
        p95_seconds=seconds[math.ceil(0.95 * len(seconds)) - 1],
    )
    good, passable = (
        bool(made) and fmean(made) >= bar.right and figures.fallback_rate <= bar.fallback
        for bar in (cases.suitable, cases.borderline)
    )
    verdict: Verdict = "suitable" if good else "borderline" if passable else "unsuitable"
    if all(row.advice.fallback == "error" for row in rows):
        verdict = "inconclusive"
    slow = sum(getattr(figures, name) > limit for name, limit in cases.latency)
    return Report(
        model=model,
        mock=model == FAKE,
        verdict=verdict,
        latency="high-risk" if slow == 2 else "warning" if slow else "ok",
        figures=figures,
        rows=tuple(rows),
    )


def examine(
    runtime: Runtime, exam: Exam, model: str | None, run_id: str | None, on_progress: OnProgress
) -> tuple[str, Report]:
    """Return the evaluation's id, with what it shows."""
    known, scenarios, client = exam.known, exam.cases.scenarios, runtime.local
    cases = [Case(number, it.text, it.expected) for number, it in enumerate(scenarios, 1)]
    advisors = {name: _advisor(known, name, model) for name in {it.advisor for it in scenarios}}

    def advised_rightly(case: Case, trial: Trial) -> bool:
        return bool(trial.output["choice"] == case.expected)

    terms = Terms(
        [advised_rightly],
        name=NAME,
        id=run_id,
        agent_for=lambda case: advisors[scenarios[int(case.id) - 1].advisor],
    )
    found = evaluate(client, advisors[scenarios[0].advisor], cases, terms, None, on_progress)
    rows = []
    for scenario, trial in zip(scenarios, found.rows, strict=True):
        if trial.run_id is None or (ended := load_run(client.store, trial.run_id).ending) is None:
            raise SteadrunError(f"evaluation {found.id} failed: {trial.error}")
        asked = question_for(known, scenario.advisor, scenario.text, trial.case)
        advice = advice_in(ended, asked, known, scenario.advisor)
        ruled = by_rule(known, scenario.advisor, scenario.text)
        rows.append(Row(scenario=scenario, advice=advice, by_rule=ruled, seconds=trial.seconds))
    return found.id, report_on(rows, exam.cases, found.model)


def _advisor(known: Knowledge, name: AdvisorName, model: str | None) -> Blueprint:
    role = question_for(known, name, "", name).role
    assert role.instructions is not None and role.output is not None
    return Blueprint(
        ADVISOR,
        model=model,
        instructions=role.instructions,
        output={**role.output.json_schema, "title": role.output.name},
        budget=Budget(seconds=ADVISOR_SECONDS),
    )
