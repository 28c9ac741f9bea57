"""Evaluating the advisors: a run that puts every scenario to the lite model, and judges it."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Literal

from steadrun.errors import SetupError
from steadrun.events.base import Value
from steadrun.events.flows import ADVISOR, Closing
from steadrun.events.run import ModelOutcome
from steadrun.events.store import Store
from steadrun.events.strategies import DirectedSpec
from steadrun.flows.advisors import Advice, advice_in, by_rule, choices_of, question_for
from steadrun.flows.brief import Knowledge
from steadrun.flows.directing import Director, next_move
from steadrun.flows.pictures import plain
from steadrun.lab.manifests import Scenario, Scenarios
from steadrun.profiles.documents import nearest
from steadrun.profiles.root import Root
from steadrun.profiles.strategies import Wired
from steadrun.projections.runs import read_run
from steadrun.providers.endpoints import FAKE
from steadrun.runtime.agent import Agent
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool

REF = f"{__name__}:evaluator"
FIRST = "There is no earlier evaluation."

Verdict = Literal["suitable", "borderline", "unsuitable", "inconclusive"]


class Exam(Value):
    """An evaluator's prompt."""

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


@tool(effect="read")
def evaluation_director(context: ToolContext) -> str:
    """Say what comes next in an evaluation."""
    assert context._store is not None
    return next_move(context, partial(_work, context._store))


async def _work(store: Store, director: Director) -> Closing:
    exam = Exam.model_validate_json(director.state.setup.started.prompt)
    known, cases = exam.known, exam.cases.scenarios
    asked = [question_for(known, it.advisor, it.text, str(n)) for n, it in enumerate(cases, 1)]
    rows = [
        Row(
            scenario=case,
            advice=advice_in(ended, question, known, case.advisor),
            by_rule=by_rule(known, case.advisor, case.text),
            seconds=_model_seconds(store, ended.run_id),
        )
        for case, question, ended in zip(cases, asked, await director.answers(asked), strict=True)
    ]
    report = report_on(rows, exam.cases, director.state.profile.parts[ADVISOR].model)
    return Closing(summary=report.as_markdown(), value=report.model_dump(mode="json"))


def _model_seconds(store: Store, run_id: str) -> float:
    events = (record.event for record in read_run(store, run_id))
    return sum(event.seconds for event in events if isinstance(event, ModelOutcome))


evaluator = Agent(
    "lab-evaluator",
    tools=[evaluation_director],
    strategy=Wired(DirectedSpec(director=evaluation_director.spec.name), {}),
)
