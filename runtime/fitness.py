"""Whether today's code can take up a run where it stands."""

import json

from steadrun.errors import Refused
from steadrun.projections.calls import MAX_ARGUMENT_BYTES
from steadrun.projections.state import RunState
from steadrun.runtime.agent import Agent, tools_of
from steadrun.tools.execution import refusal_of


def check_edit(edit: object) -> None:
    if edit is None:
        return
    if not isinstance(edit, dict):
        raise Refused("an edit must be a JSON object that holds the call's arguments")
    try:
        size = len(json.dumps(edit, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise Refused(f"the edit is not JSON: {error}") from None
    if size > MAX_ARGUMENT_BYTES:
        raise Refused(f"the edit is over the limit of {MAX_ARGUMENT_BYTES:,} bytes")


def check_open_calls(agent: Agent, state: RunState) -> None:
    """Refuse if a call that may yet run has lost its tool, or no longer suits it."""
    tools = {tool.spec.name: tool for tool in tools_of(agent)}
    for call in state.calls:
        recorded = state.profile.tool(call.tool)
        never_reruns = call.effect == "write" and call.phase != "cleared"
        if call.phase == "done" or call.problem or recorded is None or never_reruns:
            continue
        tool = tools.get(call.tool)
        if tool is None:
            raise Refused(
                f"run {state.run_id} needs the tool {call.tool!r}, which agent {agent.name!r} lacks"
            )
        # Arguments that were always wrong are the model's mistake, and go back to it.
        were_right = (call.phase != "new" or call.approved) and not call.attempt
        if not were_right and tool.spec.parameters == recorded.parameters:
            continue
        if refusal := refusal_of(tool, call.arguments):
            raise Refused(f"the tool {call.tool!r} does not accept call {call.id}: {refusal}")
