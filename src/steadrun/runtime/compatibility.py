"""Whether today's code can take up a run where it stands."""

from steadrun.errors import Refused
from steadrun.events.store import Store
from steadrun.profiles.code import Code
from steadrun.projections.children import unfinished
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.tools.execution import refusal_of


def check_tree(store: Store, root: Code, state: RunState, proposed: RunState | None = None) -> None:
    """`proposed` stands in for one run of the tree, with a decision that is not yet recorded."""
    if proposed is not None and proposed.run_id == state.run_id:
        state = proposed
    code = root.of(state.setup.started.lineage)
    today = {type(policy).__name__ for policy in code.policies}
    for policy in state.profile.policies:
        if policy.name not in today:
            raise Refused(
                f"run {state.run_id} is under the policy {policy.name}, which the agent lacks"
            )
    _check_open_calls(code, state)
    for child in unfinished(state.children):
        check_tree(store, root, load_run(store, child.run_id), proposed)


def _check_open_calls(code: Code, state: RunState) -> None:
    """Refuse if a call that may yet run has lost its tool, or no longer suits it."""
    tools = {tool.spec.name: tool for tool in code.tools}
    for call in state.calls:
        recorded = state.profile.tool(call.tool)
        never_reruns = call.effect == "write" and call.phase != "cleared"
        if call.phase == "done" or call.problem or recorded is None or never_reruns:
            continue
        if recorded.revision or (call.task and call.task.provided):
            continue  # Its code is the registry's or steadrun's, and not the agent's.
        tool = tools.get(call.tool)
        if tool is None:
            raise Refused(f"run {state.run_id} needs the tool {call.tool!r}, which the agent lacks")
        # Arguments that were always wrong are the model's mistake, and go back to it.
        were_right = (call.phase != "new" or call.approved) and not call.attempt
        if not were_right and tool.spec.parameters == recorded.parameters:
            continue
        if refusal := refusal_of(tool, call.arguments):
            raise Refused(f"the tool {call.tool!r} does not accept call {call.id}: {refusal}")
