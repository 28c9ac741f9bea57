"""The one door: a request is checked against the very state that its event is appended to."""

from collections.abc import Callable
from dataclasses import dataclass

from steadrun.actors.draft import Draft, signal
from steadrun.authored import changes
from steadrun.authored.granting import end_of, grant_asked_for, lifetime_of
from steadrun.errors import Refused
from steadrun.events.base import Event
from steadrun.events.store import Store
from steadrun.kernel import signals
from steadrun.kernel.decide import require_known_kernel
from steadrun.profiles.compiler import Compiled
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.runtime.deciding import require_allowed
from steadrun.runtime.pending import holder_of
from steadrun.runtime.retrying import draft_retry
from steadrun.settings import login_name

Today = Callable[[str | None], Compiled]
"""Gives the root's agent as it is today, on the run's model or on another."""


@dataclass(frozen=True)
class Delivery:
    """A request that has been checked, and is not yet recorded."""

    top: RunState
    """The run that is to be carried on afterwards."""
    proposed: RunState | None
    """The run that it concerns, as it would then be. None if going on needs no code."""
    record: Callable[[], RunState]
    """Returns `top` as it is afterwards."""


def delivery_of(store: Store, named: RunState, request: signals.Request, today: Today) -> Delivery:
    """Only a change of model, and a policy on decisions, need `today`."""
    require_known_kernel(named)
    if request.by is None:
        request = request.model_copy(update={"by": login_name()})
    if isinstance(request, signals.CallRequest):
        return _decision(store, named, request, today)
    if isinstance(request, signals.Retry):
        return _retry(store, named, request, today)
    return Delivery(named, None, lambda: signal(store, named.run_id, request.event_for, named))


def top_of(store: Store, state: RunState) -> RunState:
    return state if state.root_id == state.run_id else load_run(store, state.root_id)


def _retry(store: Store, state: RunState, request: signals.Retry, today: Today) -> Delivery:
    event = request.event_for(state)
    if request.model:
        event = event.model_copy(update={"models": today(request.model).profile})
    draft = draft_retry(store, state, event)

    def record() -> RunState:
        if not draft.commit():
            raise Refused(f"run {state.run_id} moved on meanwhile: look at it again")
        return draft.state

    return Delivery(draft.state, draft.state, record)


def _decision(
    store: Store, named: RunState, request: signals.CallRequest, today: Today
) -> Delivery:
    holder, request = holder_of(store, named, request)
    trial, root = Draft(store, holder), top_of(store, named)
    trial.add(event := request.event_for(holder))
    request = request.model_copy(update={"call": request.call or holder.pending[0].pending_id})
    if holder.profile.has_policy("decision"):
        require_allowed(store, today(None).code, holder, request)
    grant = None
    if isinstance(request, signals.Approve) and request.grant is not None:
        grant = end_of(lifetime_of(request.grant)), grant_asked_for(holder, request)

    def unchanged(now: RunState) -> Event:
        if request.event_for(now) != event:
            raise Refused(f"run {named.run_id} moved on meanwhile: look at it again")
        if isinstance(request, signals.Approve):
            due_at = request.pending_in(now, "awaiting_approval").due_at
            if due_at and due_at <= store.now():
                raise Refused(
                    f"the approval of {request.call} has expired: resume the run to reject it"
                )
        return event

    def record() -> RunState:
        decided = signal(store, holder.run_id, unchanged, holder)
        if grant:  # Only now, since an approval that is refused must leave no grant behind.
            changes.grant(store, grant[1], allow=True, until=grant[0])
        return decided if decided.run_id == root.run_id else root

    unchanged(holder)
    return Delivery(root, trial.state, record)
