"""What the console and the shareable page show of one run."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from steadrun.events.base import Record
from steadrun.events.spending import Budget
from steadrun.events.store import Store
from steadrun.projections import timeline
from steadrun.projections.context import head_and_tail
from steadrun.projections.result import Result, result_of
from steadrun.projections.state import RunState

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
    entries: list[timeline.TimelineEntry]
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
        instructions=state.setup.speaking.instructions,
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


def for_sharing(view: RunView) -> RunView:
    """Keep only what the page shows, since its reader cannot know of the rest."""
    result = view.result
    output = result.output
    if output is not None:
        text = output if isinstance(output, str) else to_json(output, indent=2).decode()
        output = head_and_tail(text, timeline.SHOWN_CHARACTERS)
    children = [child.model_copy(update={"output": None}) for child in result.children]
    # Its prompt and its error are among the entries.
    unseen: dict[str, object] = {
        "error": None,
        "prompt": "",
        "session": None,
        "files": [],
        "tags": {},
    }
    shown = result.model_copy(update={"output": output, "children": children, **unseen})
    instructions = head_and_tail(view.instructions, timeline.SHOWN_CHARACTERS)
    return view.model_copy(update={"result": shown, "instructions": instructions})
