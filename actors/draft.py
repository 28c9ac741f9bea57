"""Events that are decided and folded, but not yet committed."""

from collections.abc import Callable

from steadrun.events.base import Event, Record
from steadrun.events.run import RunClaimed
from steadrun.events.store import Conflict, Store
from steadrun.kernel.commands import CallModel, CallTool, Note, ScreenCall, Wait
from steadrun.kernel.decide import decide
from steadrun.projections.runs import is_owned, load_run
from steadrun.projections.state import RunState, evolve


class Draft:
    """Thrown away if its commit meets a conflict, so nothing in it may have been acted on."""

    def __init__(self, store: Store, state: RunState) -> None:
        self._scrub = store.scrub
        self.state = state
        self.records: list[Record] = []
        self.work: list[tuple[int, CallModel | CallTool]] = []
        """What to start after the commit, each with the `seq` of its event."""

    def add(self, event: Event) -> None:
        record = Record.new(self.state.stream, self.state.seq + 1, self._scrub(event))
        self.state = evolve(self.state, record)
        self.records.append(record)

    def advance(self) -> Wait | ScreenCall:
        """Take the kernel's decisions until it needs something from outside."""
        while not isinstance(command := decide(self.state), (Wait, ScreenCall)):
            self.add(command.event)
            if not isinstance(command, Note):
                self.work.append((self.state.seq, command))
        return command


def signal(store: Store, run_id: str, make: Callable[[RunState], Event | None]) -> RunState:
    """Append what `make` returns, to the very state that it was shown."""
    while True:
        draft = Draft(store, load_run(store, run_id))
        if (event := make(draft.state)) is None:
            return draft.state
        draft.add(event)
        try:
            store.append(draft.records)
        except Conflict:
            continue
        return draft.state


def wind_up(store: Store, state: RunState) -> None:
    """End a halted run that nobody owns. That starts no work, so it needs no actor."""
    if is_owned(store, state):
        return
    draft = Draft(store, state)
    draft.add(RunClaimed(owner="none"))
    draft.advance()
    try:
        store.append(draft.records)
    except Conflict:
        return
