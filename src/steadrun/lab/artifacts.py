"""A run's folder. Every file in it is projected from the log."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from steadrun.errors import SetupError
from steadrun.events.base import Record
from steadrun.events.flows import FlowChanged
from steadrun.events.run import ModelOutcome
from steadrun.events.store import Store
from steadrun.flows import pictures
from steadrun.flows.changes import whole
from steadrun.flows.document import Flow
from steadrun.flows.report import report_of
from steadrun.kernel.strategies.directed import moves_of
from steadrun.lab.evaluation import Report
from steadrun.lab.manifests import Words
from steadrun.lab.review import NextPrompt, assessment_of, outcome_of
from steadrun.profiles.documents import read_text
from steadrun.projections.diagnostics import troubles
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import load_run, read_run

EVALUATION = "advisor-evaluation"
NAME_CHARACTERS = 60


class Folder:
    def __init__(self, store: Store, output: Path, run_id: str) -> None:
        self._store, self._output, self._run_id = store, output, run_id
        first = read_run(store, run_id)[0]
        name = re.sub(r"[^A-Za-z0-9_-]", "_", run_id)[:NAME_CHARACTERS]
        self.path = output / f"{first.at:%Y%m%d-%H%M%S.%f}-{name}"
        self.reconstructed = False
        """Whether the design's snapshot had to be made from its result."""

    def write_run(self) -> None:
        state = load_run(self._store, self._run_id)
        result, own = result_of(self._store, state), read_run(self._store, self._run_id)
        records = sorted(self._tree(self._run_id), key=lambda record: record.at)
        self._write_lines("timeline.ndjson", (record.to_dict() for record in records))
        self._write_lines("diagnostics.ndjson", _diagnostics(records, result))
        self._write_json("result.json", dict(result) | {"assessment": assessment_of(result)})
        trials = {move.trial.key: move.trial.flow for move in moves_of(state) if move.trial}
        timing = {
            "started": own[0].at,
            "seconds": (own[-1].at - own[0].at).total_seconds(),
            "model_seconds": sum(
                r.event.seconds for r in records if isinstance(r.event, ModelOutcome)
            ),
            "children": {key: self._seconds(it.run_id) for key, it in state.children.items()},
            "trials": {key.rstrip(":"): report_of(own, flow, key) for key, flow in trials.items()},
        }
        self._write_json("execution-timing.json", timing)
        self._write_design(own, outcome_of(result).get("flow"))

    def write_review(self, review: Result) -> None:
        self._write_json("self-review.json", {**outcome_of(review), "run_id": review.run_id})

    def write_prompt(self, prompt: NextPrompt, words: Words) -> None:
        parts = [
            f"# {pictures.plain(prompt.title)}\n",
            f"{pictures.plain(prompt.summary)}\n",
            pictures.fenced(prompt.prompt, "text"),
            f"## {words('usage_notes')}\n",
            "".join(f"- {pictures.plain(note)}\n" for note in prompt.usage_notes),
        ]
        self._write("next-prompt.md", "\n".join(parts))

    def write_evaluation(self, report: Report) -> Report:
        """Return the report with its change since the last one that can be read."""
        for path in sorted(self._output.glob(f"*/{EVALUATION}.json"), reverse=True):
            try:
                last = Report.model_validate_json(read_text(path))
            except (SetupError, ValidationError):
                continue
            if path.parent.name < self.path.name:
                report = report.since(last)
                break
        self._write_json(f"{EVALUATION}.json", report)
        self._write(f"{EVALUATION}.md", report.as_markdown())
        return report

    def _write_design(self, records: list[Record], final: dict[str, Any] | None) -> None:
        made = [(r, r.event.change) for r in records if isinstance(r.event, FlowChanged)]
        self.reconstructed = bool(final and not made)
        if self.reconstructed:
            made = [(records[-1], whole("finished", "result", Flow.model_validate(final)))]
        mark = {"reconstructed": True} if self.reconstructed else {}
        lines = ({"seq": r.seq, "at": r.at, **dict(change), **mark} for r, change in made)
        self._write_lines("design-events.ndjson", lines)
        if made:
            flow = Flow.model_validate(final or made[-1][1].snapshot)
            self._write("designed-flow.yml", flow.as_yaml())
            self._write("designed-flow.md", pictures.markdown(flow))
            self._write("designed-flow.html", pictures.page(flow, [change for _, change in made]))

    def _tree(self, run_id: str) -> Iterator[Record]:
        yield from read_run(self._store, run_id)
        for child in load_run(self._store, run_id).children.values():
            yield from self._tree(child.run_id)

    def _seconds(self, run_id: str) -> float:
        records = read_run(self._store, run_id)
        return (records[-1].at - records[0].at).total_seconds()

    def _write_lines(self, name: str, values: Iterable[object]) -> None:
        self._write(name, "".join(json.dumps(to_jsonable_python(it)) + "\n" for it in values))

    def _write_json(self, name: str, value: object) -> None:
        self._write(
            name, json.dumps(to_jsonable_python(value), indent=2, ensure_ascii=False) + "\n"
        )

    def _write(self, name: str, text: str) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text, encoding="utf-8", errors="replace")
        except OSError as error:
            raise SetupError(f"cannot write {self.path / name}: {error.strerror}") from None


def _diagnostics(records: list[Record], result: Result) -> Iterator[dict[str, Any]]:
    for record in records:
        for name in troubles(record.event):
            yield {"code": name, **record.to_dict()}
    outcome = outcome_of(result)
    for advice in [*outcome.get("preflight", {}).get("advice", ()), *outcome.get("advice", ())]:
        if advice["fallback"]:
            yield {"code": "advisor_fallback", **advice}
    yield from ({"code": "model_fallback", "message": it} for it in outcome.get("warnings", ()))
    yield from map(dict, assessment_of(result).reasons)


def prompt_in(path: Path) -> str:
    """Take the fenced prompt of a next-prompt.md, or all of any other file."""
    text = read_text(path)
    fenced = re.search(r"^(`{3,})text\n(.*?)\n\1$", text, re.M | re.S)
    return (fenced[2] if fenced else text).strip()
