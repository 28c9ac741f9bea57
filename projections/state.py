"""The state of a run: `begin` on its first event, then `evolve` over the rest.

Pure, like the folds that it joins. Folding never checks a decision; replay does.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

from steadrun.errors import StoreError
from steadrun.events import run
from steadrun.events.base import Event, Record
from steadrun.events.messages import UserMessage
from steadrun.events.profile import Profile
from steadrun.events.request import Preamble
from steadrun.events.transcript import EMPTY, Transcript
from steadrun.projections.budget import Spend, Usage, evolve_spend
from steadrun.projections.calls import Call, evolve_calls, open_calls
from steadrun.projections.context import evolve_context
from steadrun.projections.diagnostics import Diagnostics, count, troubles
from steadrun.projections.ownership import Ownership, evolve_ownership
from steadrun.projections.past import Past
from steadrun.projections.progress import Progress, evolve_progress


@dataclass(frozen=True, slots=True)
class Setup:
    """What a run was given. Only a fork changes it."""

    first: Record
    started: run.RunStarted
    profile: Profile
    preamble: Preamble
    origin: run.Origin
    writes_need_approval: bool = False


@dataclass(frozen=True, slots=True)
class RunState:
    seq: int
    setup: Setup
    context: Transcript
    spend: Spend
    ownership: Ownership = field(default_factory=Ownership)
    progress: Progress = field(default_factory=Progress)
    calls: tuple[Call, ...] = ()
    """The open round. Empty once all its calls are done."""
    diagnostics: Diagnostics = field(default_factory=dict)
    halt: run.CancelRequested | run.HostFailed | None = None
    ending: run.RunEnded | None = None
    past: Past = field(default_factory=Past)

    @property
    def run_id(self) -> str:
        return self.setup.first.run_id

    @property
    def stream(self) -> str:
        return self.setup.first.stream

    @property
    def profile(self) -> Profile:
        return self.setup.profile

    @property
    def pending(self) -> tuple[Call, ...]:
        """The calls that wait for a person."""
        return tuple(call for call in self.calls if call.phase in ("awaiting_approval", "in_doubt"))

    @property
    def at_rest(self) -> bool:
        """Ended or parked: an actor would find nothing to do."""
        return self.ending is not None or self.ownership.parked


def begin(first: Record, history: Transcript = EMPTY) -> RunState:
    """`history` is the conversation that the run's session held before it."""
    started = first.event
    if not isinstance(started, run.RunStarted):
        raise StoreError(f"the store is corrupt: {first.stream} begins with {first.kind}")
    setup = Setup(first, started, started.profile, Preamble.of(started.profile), started.origin)
    return RunState(
        first.seq,
        setup,
        history.plus(UserMessage(text=started.prompt, attachments=started.attachments)),
        Spend(Usage()),
    )


def evolve(state: RunState, record: Record) -> RunState:
    event, diagnostics = record.event, state.diagnostics
    if isinstance(event, run.ModelReplied):
        if event.message.tool_calls and (state.progress.closing or event.finish == "refusal"):
            diagnostics = count(diagnostics, *["dropped_calls"] * len(event.message.tool_calls))
            text_only = event.message.model_copy(update={"tool_calls": ()})
            event = event.model_copy(update={"message": text_only})
        calls = open_calls(event, state.progress.calls)
    else:
        calls = evolve_calls(state.calls, event) if state.calls else ()
    finished = calls if all(call.phase == "done" for call in calls) else ()
    evolved = RunState(
        record.seq,
        state.setup,
        evolve_context(state.context, event, finished),
        evolve_spend(state.spend, record),
        evolve_ownership(state.ownership, event),
        evolve_progress(state.progress, event, finished),
        () if finished else calls,
        count(diagnostics, *troubles(event)),
        state.halt,
        state.ending,
        reduce(lambda past, call: past.plus(call, whole=True), finished, state.past),
    )
    return _evolve_life(evolved, event, was_owned=state.ownership.owner is not None)


def _evolve_life(state: RunState, event: Event, was_owned: bool) -> RunState:
    match event:
        case run.RunEnded():
            return replace(state, ending=event)
        case run.RunClaimed() if was_owned:
            return replace(state, diagnostics=count(state.diagnostics, "takeovers"))
        case run.CancelRequested() | run.HostFailed():
            return replace(state, halt=state.halt or event)
        case run.RunForked():
            setup = replace(
                state.setup,
                profile=event.profile,
                preamble=Preamble.of(event.profile),
                origin=event.origin,
                writes_need_approval=not event.allow_writes,
            )
            return replace(state, setup=setup, halt=None)
    return state


def fold(records: Iterable[Record], history: Transcript = EMPTY) -> RunState:
    remaining = iter(records)
    return reduce(evolve, remaining, begin(next(remaining), history))
