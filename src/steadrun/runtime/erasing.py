"""Erasing runs: from the log, from its projections, and from the database's files."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from steadrun.errors import Refused, Unreadable
from steadrun.events.base import Record, Value
from steadrun.events.erasure import blanked, erased_ending
from steadrun.events.run import run_stream
from steadrun.events.store import Conflict, Store
from steadrun.events.tree import CHILD_MARK, MAX_CHILDREN, child_id, is_child
from steadrun.projections import index, memory
from steadrun.projections.children import unfinished
from steadrun.projections.quoting import Quote, quotes_of
from steadrun.projections.runs import is_erased, is_owned, read_run
from steadrun.projections.state import RunState, fold
from steadrun.runtime import damage
from steadrun.runtime.schedules import blanked_definitions


class Erasure(Value):
    erased: list[str]
    quoted_by: list[Quote]
    """Other runs, which may still hold some of the erased words."""


def erase_run(store: Store, run_id: str, dry_run: bool = False) -> Erasure:
    """Erase a run and its children. If it is interrupted, doing it again finishes the job."""
    store.require_writable()
    while True:
        tree, damaged = _tree_of(store, run_id)
        _require_at_rest(store, run_id, tree)
        for other in damaged:
            damage.require_unowned(store, other)
        try:
            if not dry_run:
                _end(store, tree)
        except Conflict:
            continue
        return _erase(store, [[*(state.run_id for state in tree), *damaged]], dry_run, damaged)


def erase_older_than(store: Store, age: timedelta, dry_run: bool = False) -> Erasure:
    """Erase the trees that have ended, and whose root's last event is at least that old."""
    store.require_writable()
    now = datetime.now(UTC)
    trees = []
    for row in index.list_runs(store):
        run_id = row.result.run_id
        is_old = now - row.updated_at >= age and row.result.status != "unreadable"
        if is_old and not is_child(run_id) and not is_erased(store, run_id):
            tree, damaged = _tree_of(store, run_id)
            if not damaged and all(state.ending for state in tree):
                trees.append([state.run_id for state in tree])
    if not dry_run and (definitions := list(blanked_definitions(store, now - age))):
        store.overwrite(definitions)
    return _erase(store, trees, dry_run)


def _tree_of(store: Store, run_id: str) -> tuple[list[RunState], list[str]]:
    """Return the runs that can be read, and the ids of those that cannot."""
    try:
        tree, damaged = [state := fold(read_run(store, run_id))], []
        # A fork's inherited children have ids from another run, and are that run's to erase.
        own = (child_id(run_id, child.started.number) for child in state.children.values())
        below = {*own} & {child.run_id for child in state.children.values()}
    except Unreadable:
        tree, damaged = [], [run_id]
        ids = (child_id(run_id, number) for number in range(1, MAX_CHILDREN + 1))
        below = {other for other in ids if store.salvage(run_stream(other))}
    for other in sorted(below, key=lambda other: (len(other), other)):
        states, ids_below = _tree_of(store, other)
        tree, damaged = tree + states, damaged + ids_below
    return tree, damaged


def _require_at_rest(store: Store, top: str, tree: Sequence[RunState]) -> None:
    for state in tree:
        if is_owned(store, state):
            raise Refused(f"run {state.run_id} is live: cancel it, or let it end, and then erase")
    parent_id = top.rpartition(CHILD_MARK)[0]
    with suppress(Unreadable):
        parent = store.read(run_stream(parent_id)) if is_child(top) else []
        if parent and any(child.run_id == top for child in unfinished(fold(parent).children)):
            raise Refused(f"run {parent_id} waits for {top}: erase that, or let it end")


def _end(store: Store, tree: Sequence[RunState]) -> None:
    """End the unfinished runs, at the versions that were seen, so that nobody can claim one."""
    ending = erased_ending("aborted")
    if ends := [Record.new(one.stream, one.seq + 1, ending) for one in tree if not one.ending]:
        store.append(ends)


def _erase(
    store: Store, trees: Sequence[Sequence[str]], dry_run: bool, damaged: Sequence[str] = ()
) -> Erasure:
    run_ids = [run_id for tree in trees for run_id in tree]
    quotes = quotes_of(store, run_ids)
    if not dry_run:
        for run_id in damaged:
            damage.make_readable(store, run_id)
        for tree in trees:
            store.overwrite([one for run_id in tree for one in blanked(read_run(store, run_id))])
        if store.has_remnants():
            index.rebuild(store)
            memory.rebuild(store)
            store.purge()
    return Erasure(erased=run_ids, quoted_by=quotes)
