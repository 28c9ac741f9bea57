"""Served agents as the tools of an MCP server, with a few more to settle what is pending."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field
from pydantic_core import to_jsonable_python

from steadrun.errors import SetupError, SteadrunError
from steadrun.events.tree import is_child
from steadrun.kernel.signals import Verdict
from steadrun.projections import index
from steadrun.projections.runs import load_run
from steadrun.runtime.agent import Agent
from steadrun.runtime.handle import RunHandle
from steadrun.server.service import Service

INSTRUCTIONS = (
    "Each agent is a tool that returns a run's result. A result whose status is `waiting` lists "
    "calls that need a person: show them to the user, and settle them only as the user says."
)
READING = ToolAnnotations(read_only_hint=True)
DECIDING = ToolAnnotations(read_only_hint=False, destructive_hint=True)

T = TypeVar("T")
Data = dict[str, Any]
Call = Annotated[str | None, Field(description="May be left out when only one is pending.")]


def mcp_server(service: Service) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "steadrun", instructions=INSTRUCTIONS, version=version("steadrun"), log_level="WARNING"
    )
    desk = _Desk(service)
    tools = {
        "run_pending": (desk.pending, READING),
        "run_show": (desk.show, READING),
        "run_approve": (desk.approve, DECIDING),
        "run_reject": (desk.reject, DECIDING),
        "run_answer": (desk.answer, DECIDING),
        "run_resolve": (desk.resolve, DECIDING),
        "run_cancel": (desk.cancel, DECIDING),
    }
    for name, (function, hints) in tools.items():
        server.add_tool(function, name, annotations=hints)  # type: ignore[arg-type]
    taken = set(tools)
    for name, found in service.agents.items():
        if (tool := re.sub(r"[^A-Za-z0-9_-]", "_", name)) in taken:
            raise SetupError(f"the agent {name!r} would be the second tool named {tool!r}")
        taken.add(tool)
        summary = found.agent.instructions.strip().partition("\n")[0]
        server.add_tool(
            desk.runner(name), tool, description=f"Ask the agent {name}. {summary}".strip()
        )
    return server


class _Desk:
    def __init__(self, service: Service) -> None:
        self._service, self._control = service, service.control

    def runner(self, name: str) -> Callable[..., Any]:
        async def run(
            prompt: str,
            id: Annotated[
                str | None, Field(description="An id that exists joins that run.")
            ] = None,
            session: Annotated[str | None, Field(description="Continues a conversation.")] = None,
        ) -> Data:
            begin = partial(
                self._control.start, self._service.named(name), prompt, id, session=session
            )
            return await self._carry(partial(self._service.admit, begin))

        return run

    async def pending(self) -> Data:
        """List the runs that wait for a person, with the calls that they wait on."""
        rows = await _plainly(lambda: index.list_runs(self._service.store, "waiting"))
        ours = (row.result for row in rows if row.agent in self._service.agents)
        return {
            "runs": [to_jsonable_python(result) for result in ours if not is_child(result.run_id)]
        }

    async def show(self, run_id: str) -> Data:
        """Return a run's result so far."""
        return dict(to_jsonable_python(await _plainly(lambda: self._service.result(run_id))))

    async def approve(self, run_id: str, call: Call = None, arguments: Data | None = None) -> Data:
        """Let a pending call run, if the user says so. `arguments` replaces the model's."""
        return await self._act(run_id, partial(self._control.approve, run_id, call, arguments))

    async def reject(self, run_id: str, call: Call = None, reason: str | None = None) -> Data:
        """Turn a pending call down."""
        return await self._act(run_id, partial(self._control.reject, run_id, call, reason))

    async def answer(self, run_id: str, answers: dict[str, str], call: Call = None) -> Data:
        """Pass on the user's answers to a pending question, each under its question's id."""
        return await self._act(run_id, partial(self._control.answer, run_id, call, answers))

    async def resolve(
        self,
        run_id: str,
        call: Call = None,
        result: str | None = None,
        retry: bool = False,
        fail: bool = False,
    ) -> Data:
        """Settle a call in doubt, with exactly one of a result, a retry and a failure."""
        return await self._act(
            run_id, partial(self._control.resolve, run_id, call, Verdict(result, retry, fail))
        )

    async def cancel(self, run_id: str) -> Data:
        """End a run as aborted."""
        return await self._carry(partial(self._control.cancel, run_id))

    async def _act(self, run_id: str, act: Callable[[Agent], RunHandle]) -> Data:
        service = self._service
        return await self._carry(
            lambda: service.keep(act(service.agent_of(load_run(service.store, run_id))))
        )

    async def _carry(self, begin: Callable[[], RunHandle]) -> Data:
        handle = await _plainly(begin)
        try:
            # A client that gives up waiting does not stop the run.
            return dict(to_jsonable_python(await asyncio.shield(handle.result_async())))
        except SteadrunError as error:
            raise ToolError(str(error)) from None


async def _plainly(function: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(function)
    except SteadrunError as error:
        raise ToolError(str(error)) from None
