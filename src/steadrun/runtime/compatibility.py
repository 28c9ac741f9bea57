"""Whether today's code can take up a run where it stands."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

from steadrun.actors.workflow_work import require_same_kind
from steadrun.errors import Refused, SetupError, Unreadable
from steadrun.events.store import Store
from steadrun.events.workflows import ToolStep
from steadrun.features import feature
from steadrun.kernel.decide import require_known_kernel
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.code import Code
from steadrun.profiles.compiler import Compiled, compile_agent
from steadrun.projections.calls import Call
from steadrun.projections.children import unfinished
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.settings import Settings
from steadrun.tools.execution import refusal_of
from steadrun.tools.function import Tool

if TYPE_CHECKING:
    from steadrun.workflows.session import Session


def compile_for(
    state: RunState, agent: Blueprint, settings: Settings, model: str | None = None
) -> Compiled:
    """Return today's agent as it would be for a root, on the run's own model unless given one."""
    return compile_agent(
        agent,
        settings,
        model=model or state.setup.given.model,
        skill=skill_to_load(state),
        variables=state.setup.started.variables,
    )


def skill_to_load(state: RunState) -> str | None:
    """Once a skill is in the log, its file is no longer needed."""
    return None if state.setup.skill else state.setup.started.skill


def require_policies(code: Code, state: RunState) -> None:
    today = {type(policy).__name__ for policy in code.policies}
    for policy in state.profile.policies:
        if policy.name not in today:
            raise Refused(
                f"run {state.run_id} is under the policy {policy.name}, which the agent lacks"
            )


def tool_for(store: Store, code: Code, state: RunState, call: Call) -> Tool[..., Any]:
    if call.revision or (call.task and call.task.provided):
        provided: Tool[..., Any] = feature("provided_tool")(call, store)
        return provided
    if call.step:
        session: Session = feature("session")(code.workflow, code.part_profiles, store)
        with closing(session):
            session.catch_up(state)
            return session.tool_for(call)
    for tool in code.tools:
        if tool.spec.name == call.tool:
            return tool
    raise Refused(f"the agent no longer has the tool {call.tool!r}")


def why_stuck(store: Store, run_id: str, agent: Blueprint, settings: Settings) -> str | None:
    """Return why a root could not go on with this code, if it could not."""
    try:
        state = load_run(store, run_id)
        require_known_kernel(state)
        check_tree(store, compile_for(state, agent, settings).code, state)
    except (Refused, SetupError, Unreadable) as problem:
        return str(problem)
    return None


def check_tree(
    store: Store,
    root: Code,
    state: RunState,
    proposed: RunState | None = None,
    replaying: bool = True,
) -> None:
    """`proposed` stands in for one run of the tree, with a decision that is not yet recorded.

    `replaying` a workflow can be left to its actor, where nothing is to be recorded before that.
    """
    if proposed is not None and proposed.run_id == state.run_id:
        state = proposed
    code = root.of(state)
    require_policies(code, state)
    require_same_kind(code, state)
    if state.workflow is None:
        _check_open_calls(code, state)
    elif replaying:
        check_workflow(store, code, state)
    for child in unfinished(state.children):
        check_tree(store, root, load_run(store, child.run_id), proposed, replaying)


def check_workflow(store: Store, code: Code, state: RunState) -> None:
    """Take the code through the run's turns. No step runs."""
    session: Session = feature("session")(code.workflow, code.part_profiles, store)
    try:
        session.catch_up(state)
        for call in state.calls:
            if not isinstance(call.step, ToolStep) or call.attempt:
                continue
            if refusal := call.approved and refusal_of(session.tool_for(call), call.arguments):
                raise Refused(f"the tool {call.tool!r} does not accept call {call.id}: {refusal}")
    finally:
        session.close()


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
