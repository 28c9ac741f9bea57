"""Served agents as the tools of an MCP server, with a few more to settle what is pending."""

import asyncio
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from importlib.metadata import version
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field, JsonValue
from pydantic_core import to_jsonable_python

from steadrun.errors import SetupError, SteadrunError, StoreError, UnknownRun
from steadrun.events.tree import is_child
from steadrun.kernel.signals import (
    Answer,
    Approve,
    CallRequest,
    Cancel,
    Reject,
    Request,
    Resolve,
    Retry,
    Send,
)
from steadrun.projections import index
from steadrun.projections.result import Result
from steadrun.projections.schedules import Schedule
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.pending import named
from steadrun.runtime.schedules import Change, Timing
from steadrun.server.callers import ADMINISTER, CALLER, Administrator, Caller
from steadrun.server.elicitation import Form
from steadrun.server.service import Service
from steadrun.workflows.definition import Workflow

INSTRUCTIONS = (
    "Each agent is a tool that returns a run's result. A result whose status is `waiting` lists "
    "calls that need a person: show them to the user, and settle them only as the user says."
)
READING = types.ToolAnnotations(read_only_hint=True)
DECIDING = types.ToolAnnotations(read_only_hint=False, destructive_hint=True)
MODEL = "the MCP client's model"
ASKS_BY_RETURNING = "2026-07-28"
"""From this revision on, a server returns its forms, and is called again with the answers."""
RIGHTS = {
    **dict.fromkeys(["run_pending", "run_show", "schedule_list"], "read"),
    **dict.fromkeys(["run_cancel", "run_retry", "schedule_set", "schedule_change"], "run"),
    **dict.fromkeys(["run_approve", "run_reject", "run_answer", "run_resolve"], "decide"),
    "run_signal": "decide",
}

_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
"""Of the call in hand. Over standard input there is none."""

T = TypeVar("T")
Data = dict[str, Any]
Outcome = Data | types.InputRequiredResult
Call = Annotated[
    str | None, Field(description="May be left out if the run has never had another pending.")
]


def mcp_server(service: Service, allow_decisions: bool = False) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "steadrun", instructions=INSTRUCTIONS, version=version("steadrun"), log_level="WARNING"
    )
    runs = _RunTools(service, allow_decisions)
    tools = {
        "run_pending": (runs.pending, READING),
        "run_show": (runs.show, READING),
        "run_approve": (runs.approve, DECIDING),
        "run_reject": (runs.reject, DECIDING),
        "run_answer": (runs.answer, DECIDING),
        "run_resolve": (runs.resolve, DECIDING),
        "run_cancel": (runs.cancel, DECIDING),
        "run_retry": (runs.retry, DECIDING),
        "schedule_list": (runs.schedules, READING),
    }
    # A signal may stand for a payment or an approval, and a schedule spends with nobody there.
    if allow_decisions:
        tools |= {
            "run_signal": (runs.send, DECIDING),
            "schedule_set": (runs.set_schedule, DECIDING),
            "schedule_change": (runs.change_schedule, DECIDING),
        }
    for name, (function, hints) in tools.items():
        server.add_tool(runs.guarded(function, RIGHTS[name]), name, annotations=hints)  # type: ignore[arg-type]
    taken = set(tools)
    for name, found in service.agents.items():
        if (tool := re.sub(r"[^A-Za-z0-9_-]", "_", name)) in taken:
            raise SetupError(f"the agent {name!r} would be the second tool named {tool!r}")
        taken.add(tool)
        server.add_tool(
            runs.guarded(runs.runner(name), "run"),
            tool,
            description=f"Ask the agent {name}. {found.agent._summary}".strip(),
        )
    return server


class _RunTools:
    def __init__(self, service: Service, allow_decisions: bool) -> None:
        self._local = service.for_caller(Administrator(tenant=service.store.tenant))
        self._allow_decisions = allow_decisions

    @property
    def _service(self) -> Service:
        return self._local.for_caller(caller) if (caller := _caller.get()) else self._local

    def guarded(self, function: Callable[..., Any], right: str) -> Callable[..., Any]:
        """Every tool goes through this, which ties it to the tenant of the request's own token."""
        found = signature(function)
        has_context = "context" in found.parameters

        @wraps(function)
        async def tool(context: Context, **arguments: Any) -> Any:
            request = context.request_context.request
            mark = _caller.set(None if request is None else request.scope[CALLER])
            try:
                await _plainly(partial(self._service.caller.require, right))
                return await function(**arguments, **{"context": context} if has_context else {})
            finally:
                _caller.reset(mark)

        added = Parameter("context", Parameter.KEYWORD_ONLY, annotation=Context)
        parameters = [*found.parameters.values(), *[added] * (not has_context)]
        tool.__signature__ = found.replace(parameters=parameters)  # type: ignore[attr-defined]
        tool.__annotations__ = {**function.__annotations__, "context": Context}
        return tool

    def runner(self, name: str) -> Callable[..., Any]:
        async def run(
            context: Context,
            prompt: str,
            id: Annotated[
                str | None, Field(description="An id that exists joins that run.")
            ] = None,
            session: Annotated[str | None, Field(description="Continues a conversation.")] = None,
        ) -> Outcome:
            if context.request_state:
                result = await _plainly(partial(self._service.result, context.request_state))
            else:
                begin = partial(self._service.start, name, prompt, id, False, {"session": session})
                result = self._service.shown(await _rested(begin))
            asks = not self._allow_decisions and self._service.caller.may("decide")
            while result.undecided and asks and _can_ask(context):
                forms = [Form(result.run_id, item) for item in result.undecided]
                outcome = await self._ask(context, forms)
                if not isinstance(outcome, Result):
                    return outcome or _data(result)
                result = outcome
                if {form.item.id for form in forms} & {item.id for item in result.pending}:
                    break  # The person has put some aside.
            return _data(result)

        if isinstance(agent := self._service.agents[name].agent, Workflow):
            run.__annotations__["prompt"] = agent.input_hint
            if agent.input is None or agent.input.default is not agent.input.empty:
                run.__defaults__ = (None, None, None)
        return run

    async def pending(self) -> Data:
        """List the runs that wait for a person, with the calls that they wait on."""
        rows = await _plainly(lambda: index.list_runs(self._service.store, "waiting"))
        ours = (row.result for row in rows if row.agent in self._service.agents)
        return {
            "runs": [
                _data(result) for result in ours if result.undecided and not is_child(result.run_id)
            ]
        }

    async def show(self, run_id: str) -> Data:
        """Return a run's result so far."""
        return _data(await _plainly(lambda: self._service.result(run_id)))

    async def approve(
        self, context: Context, run_id: str, call: Call = None, arguments: Data | None = None
    ) -> Outcome:
        """Have a pending call approved. `arguments` replaces the model's."""
        request = await _plainly(lambda: Approve.of(call=call, arguments=arguments))
        return await self._decide(context, run_id, request, arguments)

    async def resolve(
        self,
        context: Context,
        run_id: str,
        call: Call = None,
        result: str | None = None,
        retry: bool = False,
        fail: bool = False,
    ) -> Outcome:
        """Have a call in doubt settled, with exactly one of a result, a retry and a failure."""
        request = Resolve(call=call, result=result, retry=retry, fail=fail)
        return await self._decide(context, run_id, request)

    async def reject(self, run_id: str, call: Call = None, reason: str | None = None) -> Data:
        """Turn a pending call down."""
        return _data(await self._signal(run_id, Reject(call=call, reason=reason)))

    async def answer(self, run_id: str, answers: dict[str, str], call: Call = None) -> Data:
        """Pass on the user's answers to a pending question, each under its question's id."""
        request = await _plainly(lambda: Answer.of(call=call, answers=answers))
        return _data(await self._signal(run_id, request))

    async def cancel(self, run_id: str) -> Data:
        """End a run as aborted."""
        return _data(await self._signal(run_id, Cancel()))

    async def retry(self, run_id: str) -> Data:
        """Carry a failed run on from where it failed. What succeeded is not repeated."""
        return _data(await self._signal(run_id, Retry()))

    async def send(
        self, run_id: str, name: str, payload: JsonValue = None, id: str | None = None
    ) -> Data:
        """Record a signal for a workflow. A second one with the same id is dropped."""
        request = await _plainly(lambda: Send.of(name=name, payload=payload, id=id))
        return _data(await self._signal(run_id, request))

    async def schedules(self) -> Data:
        """List the schedules, each with its next time and its last run."""
        found = await _plainly(self._service.client.schedules)
        return {"schedules": [_data(one) for one in found if one.agent in self._service.agents]}

    async def set_schedule(
        self,
        name: str,
        agent: str,
        prompt: JsonValue = None,
        cron: str | None = None,
        every: Annotated[str | None, Field(description="Such as 10m, if not cron.")] = None,
        timezone: str = "UTC",
    ) -> Data:
        """Have an agent run at set times. A name that exists is replaced."""
        timing = await _plainly(lambda: Timing.of(every, cron=cron, timezone=timezone))
        return _data(
            await _plainly(lambda: self._service.schedule(name, agent, prompt, timing, {}))
        )

    async def change_schedule(self, name: str, change: Change) -> Data:
        """Pause, resume or remove a schedule."""
        await _plainly(lambda: self._service.client.change_schedule(name, change))
        return await self.schedules()

    async def _decide(
        self, context: Context, run_id: str, request: CallRequest, edit: Data | None = None
    ) -> Outcome:
        if self._allow_decisions:
            return _data(await self._signal(run_id, request))
        if not _can_ask(context):
            raise ToolError(
                "only a person may decide this, and this client cannot ask one. The run waits: "
                f"the user can use `steadrun {request.verb}` or the console"
            )
        call = (await _plainly(lambda: named(self._service.store, run_id, request))).call
        result = await _plainly(lambda: self._service.result(run_id))
        if not (forms := [Form(run_id, it, edit) for it in result.undecided if it.id == call]):
            raise ToolError(f"run {run_id} has no pending call {call!r}")
        outcome = await self._ask(context, forms) or result
        return _data(outcome) if isinstance(outcome, Result) else outcome

    async def _ask(
        self, context: Context, forms: list[Form]
    ) -> Result | types.InputRequiredResult | None:
        """Return the result after the person's decisions, or None if they made none."""
        run_id, replies, result = forms[0].run_id, dict(context.input_responses or {}), None
        if (context.protocol_version or "") < ASKS_BY_RETURNING:
            for form in forms:
                shown = form.params
                asking = context.session.elicit_form(
                    shown.message, shown.requested_schema, context.request_id
                )
                replies[form.key] = await asking
        elif not any(form.key in replies for form in forms):
            asked: Data = {form.key: types.ElicitRequest(params=form.params) for form in forms}
            return types.InputRequiredResult(input_requests=asked, request_state=run_id)
        for form in forms:
            if request := await _plainly(partial(form.request_from, replies.get(form.key))):
                result = await self._signal(run_id, request)
        return result

    async def _signal(self, run_id: str, request: Request) -> Result:
        if not self._service.caller.may(ADMINISTER):  # It signs with its token's name.
            request = request.model_copy(update={"by": None, "note": request.by or MODEL})
        elif request.by is None:
            request = request.model_copy(update={"by": MODEL})
        return self._service.shown(await _rested(partial(self._service.signal, run_id, request)))


def _can_ask(context: Context) -> bool:
    offered = getattr(context.client_capabilities, "elicitation", None)
    return offered is not None and (offered.form is not None or offered.url is None)


def _data(result: Result | Schedule) -> Data:
    return dict(to_jsonable_python(result))


async def _rested(begin: Callable[[], RunHandle]) -> Result:
    handle = await _plainly(begin)
    try:
        # A client that gives up waiting does not stop the run.
        return await asyncio.shield(handle.result_async())
    except SteadrunError as error:
        raise _told(error) from None


async def _plainly(function: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(function)
    except SteadrunError as error:
        raise _told(error) from None


def _told(error: SteadrunError) -> ToolError:
    """Where the store lies, and what ails it, is for the operator."""
    if (caller := _caller.get()) is None or caller.may(ADMINISTER):
        return ToolError(str(error))
    if isinstance(error, UnknownRun):
        return ToolError("the tenant has no such run or schedule")
    return ToolError("the service is unavailable" if isinstance(error, StoreError) else str(error))
