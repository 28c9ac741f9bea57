"""FanOut: a child for each item, tier after tier, and their replies joined in the items' order."""

from collections import Counter

from steadrun.events.failures import Failure
from steadrun.events.run import Ending, RunEnded, RunParked
from steadrun.events.spending import Budget
from steadrun.events.strategies import FanOutSpec, ItemSpec
from steadrun.events.tree import ChildEnded
from steadrun.kernel.children import can_fund, start_child
from steadrun.kernel.commands import Command, Note
from steadrun.projections.children import unfinished
from steadrun.projections.state import RunState

CONCURRENCY, CONCURRENCY_IN_A_CHILD = 3, 2
PRECEDENCE: tuple[Ending, ...] = ("error", "timeout", "blocked", "aborted", "success")


def proceed(state: RunState, spec: FanOutSpec) -> Command | RunEnded:
    running, waiting = unfinished(state.children), _waiting(state, spec)
    if not waiting:
        return Note(RunParked()) if running else _merged(state, spec)
    item, nested = waiting[0], state.setup.started.lineage is not None
    width = spec.concurrency or (CONCURRENCY_IN_A_CHILD if nested else CONCURRENCY)
    keys = {child.started.key for child in running}
    earlier_tier = any(other.tier < item.tier for other in spec.items if other.id in keys)
    # Short of funds, it waits for what its running children will give back.
    short = running and not can_fund(state, item.part, _prompt(state, item))
    if len(running) >= width or earlier_tier or short:
        return Note(RunParked())
    return start_child(
        state, item.id, item.part, _prompt(state, item), ways=len(waiting), budget=item.budget
    )


def next_to_abort(state: RunState, spec: FanOutSpec) -> Note | None:
    if not (waiting := _waiting(state, spec)):
        return None
    item = waiting[0]
    # With no tokens, so that it can call no model even before its cancel reaches it.
    unfunded = Budget(tokens=0, usd=0)
    return start_child(state, item.id, item.part, _prompt(state, item), ways=1, budget=unfunded)


def _waiting(state: RunState, spec: FanOutSpec) -> list[ItemSpec]:
    return sorted(
        (item for item in spec.items if item.id not in state.children), key=lambda i: i.tier
    )


def _prompt(state: RunState, item: ItemSpec) -> str:
    return f"{state.setup.started.prompt}\n\n{item.prompt}"


def _merged(state: RunState, spec: FanOutSpec) -> RunEnded:
    endings = [(item, ended) for item in spec.items if (ended := state.children[item.id].ended)]
    statuses = Counter(ended.status for _, ended in endings)
    status = next(status for status in PRECEDENCE if statuses[status])
    output = "\n\n".join(_section(item, ended) for item, ended in endings)
    if status == "success":
        return RunEnded(status=status, reason="answered", output=output)
    message = f"{len(endings) - statuses['success']} of its {len(endings)} items did not succeed."
    error = Failure(kind="partial", message=message)
    return RunEnded(status=status, reason="children", output=output, error=error)


def _section(item: ItemSpec, ended: ChildEnded) -> str:
    trouble = "" if ended.status == "success" else f" ({ended.status})"
    return f"## {item.label}{trouble}\n\n{ended.output}"
