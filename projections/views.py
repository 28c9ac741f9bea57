"""What the console and the shareable page show: one run, one moment of it, and two side by side."""

from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from pydantic import BaseModel

from steadrun.events.base import Record
from steadrun.events.spending import Budget
from steadrun.events.store import Store
from steadrun.projections import timeline
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import read_run
from steadrun.projections.state import RunState, fold

ENTRIES, SPANS = 200, 200


class RunView(BaseModel):
    result: Result
    agent: str
    model: str
    instructions: str
    parent: str | None
    seq: int
    started_at: datetime
    updated_at: datetime
    budget: Budget
    rounds: int
    seconds: float
    entries: list[timeline.Entry]
    spans: list[timeline.Span]
    earlier_spans: int
    children: dict[str, str]
    """What its strategy calls each child, by the child's id."""
    flow: list[dict[str, Any]] | None


def view_of(
    store: Store,
    records: Sequence[Record],
    state: RunState,
    before: int | None = None,
    most: int = ENTRIES,
) -> RunView:
    lineage, spans = state.setup.started.lineage, timeline.waterfall(records)
    labels = {item.id: item.label for item in getattr(state.profile.strategy, "items", ())}
    nodes = getattr(state.profile.strategy, "nodes", None)
    return RunView(
        result=result_of(store, state),
        agent=state.profile.name,
        model=state.profile.model,
        instructions=state.setup.given.instructions,
        parent=lineage.parent if lineage else None,
        seq=state.seq,
        started_at=records[0].at,
        updated_at=records[-1].at,
        budget=state.profile.budget,
        rounds=state.spend.rounds,
        seconds=state.spend.seconds,
        entries=timeline.story(records, before or len(records) + 1, most),
        spans=spans[-SPANS:],
        earlier_spans=max(0, len(spans) - SPANS),
        children={child.run_id: labels.get(key, key) for key, child in state.children.items()},
        flow=nodes
        and [{"id": n.id, "action": n.action, "from": [w.source for w in n.wires]} for n in nodes],
    )


class Side(BaseModel):
    result: Result
    model: str
    instructions: str
    seconds: float
    """Working time."""
    parts_at: int | None
    """The first event that the other run does not share."""
    entries: list[timeline.Entry]
    """From there on."""
    more: int


class Comparison(BaseModel):
    shared: int
    """How many entries the two have in common, from their start."""
    a: Side
    b: Side


def compare(store: Store, first: str, second: str) -> Comparison:
    """Two runs part where what was said or done first differs. Crashes do not count."""
    logs = [read_run(store, run_id) for run_id in (first, second)]
    stories = [
        [
            entry
            for record in records
            for entry in timeline.entries_of(record)
            if entry.voice != "crash" and entry.title != "Forked"
        ]
        for records in logs
    ]
    shared = sum(
        1
        for _ in takewhile(lambda pair: pair[0].says_the_same(pair[1]), zip(*stories, strict=False))
    )
    a, b = (
        _side(store, fold(records), story[shared:])
        for records, story in zip(logs, stories, strict=True)
    )
    return Comparison(shared=shared, a=a, b=b)


def _side(store: Store, state: RunState, rest: list[timeline.Entry]) -> Side:
    return Side(
        result=result_of(store, state),
        model=state.profile.model,
        instructions=state.setup.given.instructions,
        seconds=state.spend.seconds,
        parts_at=rest[0].seq if rest else None,
        entries=rest[:ENTRIES],
        more=max(0, len(rest) - ENTRIES),
    )
