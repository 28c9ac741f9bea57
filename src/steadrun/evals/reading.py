"""An evaluation's report, as a projection of its runs."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from steadrun.errors import Refused, SetupError, UnknownRun, explain
from steadrun.evals.cases import fingerprint_of
from steadrun.evals.findings import Row, score_of
from steadrun.evals.report import Report
from steadrun.evals.scorers import text_of
from steadrun.evals.trials import trial_of
from steadrun.evals.workflow import Plan
from steadrun.events.evaluation import CaseListed, evaluation_stream
from steadrun.events.run import run_stream
from steadrun.events.store import Store
from steadrun.inputs import text_file
from steadrun.projections import index
from steadrun.projections.children import Child
from steadrun.projections.filters import Filter
from steadrun.projections.result import result_of
from steadrun.projections.runs import is_erased, load_run
from steadrun.projections.state import RunState

OUTPUT_CHARACTERS = 500


def find_report(store: Store, wanted: str | os.PathLike[str]) -> Report:
    """Take a JSON report's path, an evaluation's id, or a name for the latest that has ended."""
    if not isinstance(wanted, str) or wanted.lower().endswith(".json"):
        try:
            with text_file(Path(wanted)) as text:
                return Report.model_validate_json(text.read())
        except ValidationError as error:
            raise SetupError(f"{wanted} is not an evaluation's report: {explain(error)}") from None
    if wanted.isprintable() and store.last(evaluation_stream(wanted)):
        return report_of(store, wanted)
    where = Filter(evaluations=True, roots=True, tags={"evaluation": wanted})
    for latest in index.list_runs(store, "success", 1, 0, where):
        return report_of(store, latest.result.run_id)
    raise UnknownRun(f"no evaluation has the id {wanted!r}, and none of that name has ended")


def report_of(store: Store, run_id: str) -> Report:
    root = load_run(store, run_id)
    if root.ending is None:
        raise Refused(f"evaluation {run_id} has not ended: evaluate again, and it resumes")
    plan = Plan.model_validate_json(root.setup.started.prompt)
    trials: dict[int | None, list[str]] = {}
    for child in trials_below(store, root):
        trials.setdefault(child.started.case, []).append(child.run_id)
    rows = []
    for record in store.read(evaluation_stream(run_id)):
        assert isinstance(record.event, CaseListed)
        row = Row(case=record.event.case.id, fingerprint=fingerprint_of(record.event.case))
        made = [_filled(store, row, trial, plan) for trial in trials.get(record.seq, ())]
        unmade = row.model_copy(update={"error": f"it was not run: {_why_unfinished(root)}"})
        rows += made + [unmade] * (plan.repeat - len(made))
    return Report(
        id=run_id,
        name=str(root.setup.started.evaluation),
        agent=plan.agent,
        model=plan.model,
        cases=plan.stop // plan.repeat,
        scores={name: score_of(name, source, rows) for name, source in plan.scorers.items()},
        errors=sum(row.error is not None for row in rows),
        misses=sum(len(row.misses) for row in rows),
        usage=result_of(store, root).usage,
        rows=rows,
    )


def trials_below(store: Store, state: RunState) -> Iterator[Child]:
    for child in state.children.values():
        if child.started.case:
            yield child
        elif child.started.part is None and store.last(run_stream(child.run_id)):
            yield from trials_below(store, load_run(store, child.run_id))


def _why_unfinished(root: RunState) -> str:
    endings = (root.ending, *(child.ended for child in root.children.values()))
    failed = next((it for it in endings if it and it.status != "success"), None)
    return failed.output if failed else "a part of the evaluation failed"


def _filled(store: Store, row: Row, run_id: str, plan: Plan) -> Row:
    if is_erased(store, run_id):
        return row.model_copy(update={"run_id": run_id, "error": "it was erased"})
    state = load_run(store, run_id)
    trial = trial_of(store, state, with_calls=bool(state.children or "misses" in state.diagnostics))
    given = {name: it for name, it in state.scores.items() if name in plan.scorers}
    problems = [
        f"the scorer {it.name} failed: {it.note}" for it in given.values() if it.value is None
    ]
    if trial.status != "success":
        problems = [f"it ended as {trial.status}: {text_of(trial.output)[:OUTPUT_CHARACTERS]}"]
    elif unscored := [name for name in plan.scorers if name not in given]:
        problems.append(f"it was not scored by {', '.join(unscored)}")
    found = {
        "run_id": run_id,
        "output": text_of(trial.output)[:OUTPUT_CHARACTERS],
        "scores": {name: it.value for name, it in given.items() if it.value is not None},
        "reasons": {n: it.note for n, it in given.items() if it.note and it.value is not None},
        "error": "; ".join(problems) or None,
        "misses": [{"tool": it.tool, "arguments": it.arguments} for it in trial.calls if it.missed],
        "seconds": trial.seconds,
    }
    return row.model_copy(update=found)
