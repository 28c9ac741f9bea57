"""Flow: each node starts once its sources have finished. Models and agents are children."""

from steadrun.events.run import RunEnded, RunParked
from steadrun.events.strategies import FlowSpec
from steadrun.events.tree import ChildStopped, StepStarted
from steadrun.kernel.children import can_fund, start_child
from steadrun.kernel.commands import Command, Note
from steadrun.kernel.strategies.flow_survey import Survey, survey
from steadrun.kernel.strategies.flow_values import as_text, inputs_in
from steadrun.projections.children import unfinished
from steadrun.projections.state import RunState

NODES_AT_ONCE = 4


def proceed(state: RunState, flow: FlowSpec) -> Command | RunEnded:
    found = survey(state, flow, inputs_in(state.setup.started.prompt, flow))
    if command := next_command(state, found):
        return command
    if found.failure:
        return found.failure.ending()
    views = found.views(flow)
    text = "\n\n".join(
        as_text(value) if len(views) == 1 else f"## {name}\n\n{as_text(value)}"
        for name, value in views.items()
    )
    output = text if text.strip() else "The flow finished."
    return RunEnded(status="success", reason="answered", output=output, value=views)


def next_command(state: RunState, found: Survey) -> Command | None:
    """Return None once the flow has finished, or has failed and nothing of it still runs."""
    running = unfinished(state.children)
    room = NODES_AT_ONCE - len(running)
    if found.failure:
        if child := next((child for child in running if not child.stopping), None):
            return Note(ChildStopped(key=child.started.key))
    # Children go first: they work on during a round of calls, but none can start during one.
    elif room and found.errands and (starting := _start(state, found)):
        return starting
    elif room and found.calls:
        calls = tuple(found.calls[:room])
        # No id holds a #, so no two steps share a name.
        return Note(StepStarted(step="#".join(call.id for call in calls), calls=calls))
    return Note(RunParked()) if running else None


def _start(state: RunState, found: Survey) -> Note | None:
    errand = found.errands[0]
    # Short of funds, it waits for what its running children will give back.
    if found.running and not can_fund(state, errand.part, errand.prompt):
        return None
    # Later nodes get what these leave, so only those that can run together share.
    ways = min(len(found.errands), NODES_AT_ONCE)
    return start_child(state, errand.key, errand.part, errand.prompt, ways=ways, role=errand.role)
