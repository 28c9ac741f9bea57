"""Retrying a tree: which of its runs go on, and what each may still spend."""

from collections.abc import Iterator
from contextlib import suppress

from steadrun.actors.draft import Draft
from steadrun.errors import Refused, UnknownRun
from steadrun.events.run import FAILED, RunRetried
from steadrun.events.session import SessionContinued
from steadrun.events.spending import Budget, Cost
from steadrun.events.store import Store
from steadrun.events.tree import CHILD_MARK
from steadrun.kernel.children import first_event
from steadrun.kernel.funds import Funds, funds_of
from steadrun.projections.children import Child
from steadrun.projections.runs import load_run
from steadrun.projections.sessions import head_of, recent_turns
from steadrun.projections.state import RunState, before_stopping

_SIDE_BY_SIDE = ("children", "node_failure")
"""Endings for which any child may be to blame. For the others, only the last one can be."""


def draft_retry(store: Store, state: RunState, event: RunRetried) -> Draft:
    """One commit reopens the whole tree, and takes the session's turn again."""
    draft = _draft(store, state, event)
    if session := state.setup.started.session:
        head = head_of(store, session)
        recent = recent_turns(store, head.run_id)
        # Turns whose prompts it has read have only taken over its ending.
        is_last = recent and recent[-1].run_id == state.run_id and not head.added
        if not (is_last and head.run_id and all(turn.hearing.answered for turn in recent[:-1])):
            raise Refused(
                f"session {session!r} has gone on to run {head.run_id}, which has seen this one "
                "fail: ask again in a new turn"
            )
        draft.records += head.followed_by(store, SessionContinued(run_id=head.run_id))
    return draft


def _draft(store: Store, state: RunState, event: RunRetried) -> Draft:
    failed = list(_failed_children(store, state))
    # First with just what each has spent, which shows what is left to share among them.
    spent = {child.started.key: _capped(below.ledger.charged) for child, below in failed}
    trial = Draft(store, state)
    trial.add(event.model_copy(update={"children": spent}))
    share, grants = funds_of(trial.state).share(len(failed) or 1, Cost()), {}
    for child, below in failed:
        charged, wanted = below.ledger.charged, child.started.budget
        if (wanted.tokens, wanted.usd) == (0, 0):  # It was started only to be cancelled.
            wanted = state.setup.speaking.parts.get(child.started.part or "", state.profile).budget
        funds = Funds(charged.tokens + max(0, share.tokens), charged.usd + max(0, share.usd))
        grants[child.started.key] = funds.capping(wanted)
    draft = Draft(store, state)
    draft.add(event.model_copy(update={"children": grants}))
    for child, below in failed:
        models = first_event(draft.state, child.started).profile if event.models else None
        changes = {"budget": grants[child.started.key], "models": models}
        draft.records += _draft(store, below, event.model_copy(update=changes)).records
    return draft


def _failed_children(store: Store, state: RunState) -> Iterator[tuple[Child, RunState]]:
    earlier = before_stopping(state)
    children, reopened = list(earlier.children.values()), {call.id for call in earlier.calls}
    any_of_them = state.ending is not None and state.ending.reason in _SIDE_BY_SIDE
    any_of_them = any_of_them or state.profile.strategy.kind in ("fan_out", "flow")
    for child in children:
        # The model has read the answer to a call, and has gone on from it.
        may_be_to_blame = not child.started.call and (any_of_them or child is children[-1])
        may_be_to_blame = may_be_to_blame or (
            state.workflow is not None and child.started.call in reopened
        )
        is_own = child.run_id.startswith(state.run_id + CHILD_MARK)
        if is_own and (child.ended is None or may_be_to_blame):
            with suppress(UnknownRun):  # It was erased.
                below = load_run(store, child.run_id)
                status = below.ending.status if below.ending else None
                was_stopped = state.children[child.started.key].stopping and status == "aborted"
                has_undone = below.workflow is not None and below.workflow.undos > 0
                is_awaited = child.started.call in reopened and child.ended is not None
                if is_awaited and (has_undone or status not in FAILED):
                    raise Refused(f"its child {child.run_id} cannot go on: start a new run")
                if (status in FAILED or was_stopped) and not has_undone:
                    yield child, below


def _capped(cost: Cost) -> Budget:
    return Budget(tokens=cost.tokens, usd=cost.usd)
