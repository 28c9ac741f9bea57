"""Who may decide: the policies' word on a person's decision, before it is recorded."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

from steadrun.actors.check_work import facts_of
from steadrun.errors import Refused, explain
from steadrun.events.store import Store
from steadrun.kernel.signals import Approve, CallRequest
from steadrun.profiles.code import Code
from steadrun.profiles.variables import as_declared
from steadrun.projections.state import RunState
from steadrun.runtime.compatibility import require_policies, tool_for
from steadrun.tools.arguments import as_json


class Forbidden(Refused):
    """A policy does not let that person make that decision."""


def require_allowed(store: Store, root: Code, state: RunState, request: CallRequest) -> None:
    require_policies(code := root.of(state), state)
    call = next(one for one in state.pending if one.pending_id == request.call)
    facts = facts_of(store, state, as_declared(state.setup.started.variables, code.variables))
    arguments = call.judged
    if isinstance(request, Approve) and request.arguments is not None:
        tool = tool_for(store, code, state, call)
        try:
            arguments = as_json(tool.parameters.exact(request.arguments))
        except ValueError as error:
            raise Refused(
                f"the tool {call.tool!r} does not accept the edit: {explain(error)}"
            ) from None
    for policy in code.policies:
        asked = request.by, call.tool, deepcopy(arguments), facts
        if objection := _word_of(policy.check_decision, *asked):
            raise Forbidden(f"{request.by} may not decide this: {store.scrub.text(str(objection))}")


def _word_of(check: Callable[..., Any], *asked: object) -> object:
    try:
        if not inspect.iscoroutine(word := check(*asked)):
            return word
        with ThreadPoolExecutor(1) as aside:  # This thread may be running a loop.
            return aside.submit(asyncio.run, word).result()
    except Exception as error:
        return f"its check failed ({explain(error)})."
