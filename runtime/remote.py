"""With STEADRUN_SERVER set, everything that carries a run on is a request to that server."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Unpack

import httpx
from pydantic import TypeAdapter

from steadrun.errors import Refused
from steadrun.events import codec, run
from steadrun.events.base import Record
from steadrun.kernel.questions import answers_by_id
from steadrun.kernel.signals import Verdict
from steadrun.projections.index import Listing
from steadrun.projections.result import Result
from steadrun.runtime import opening, refs
from steadrun.runtime.agent import Agent
from steadrun.runtime.background import Background
from steadrun.runtime.fitness import check_edit
from steadrun.runtime.handle import RunHandle, typed
from steadrun.runtime.opening import RunOptions
from steadrun.runtime.refs import AgentOrRef
from steadrun.runtime.remote_store import RemoteStore, checked, explaining_errors, path_of
from steadrun.runtime.telemetry import caller_trace
from steadrun.runtime.text import TextDelta
from steadrun.settings import Settings

PAGE = 1000
WAIT_SECONDS = 30
RECONNECT_PAUSES = (0.2, 0.5, 1, 2, 4, 8, 15)
"""Enough to outlast a restart of the server, which resumes its runs."""


class RemoteControl:
    """The server runs its own code, so an agent here only says which, by its name."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, RemoteStore(settings)
        self._background = Background()
        self._client = httpx.AsyncClient(
            **self.store.connection, limits=httpx.Limits(max_connections=None)
        )
        self._closed = False

    def warm_up(self) -> None:
        self.store.request("GET", "/v1/agents")

    def prepare(
        self, agent: AgentOrRef, model: str | None, skill: str | None = None
    ) -> refs.Prepared:
        name = self._name_of(agent)
        served = {entry["name"]: entry for entry in self.store.request("GET", "/v1/agents").json()}
        if name not in served:
            raise Refused(f"the server has no agent {name!r}; it serves: {', '.join(served)}")
        return refs.Prepared(
            agent if isinstance(agent, Agent) else name, (name, model or served[name]["model"])
        )

    def start(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: str,
        id: str | None = None,
        stream: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunHandle:
        opening.check_start(prompt, options)
        files = [{"name": item.name, "data": item.data} for item in opening.attachments_of(options)]
        body = {
            **options,
            "agent": self._name_of(agent),
            "prompt": prompt,
            "id": id,
            "stream": stream,
        }
        body |= {"attachments": files, "traceparent": options.get("traceparent") or caller_trace()}
        return self._handle(self._post("/v1/runs", body), 0, agent)

    def resume(
        self, run_id: str, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        return self._act(run_id, "resume", agent, stream=stream)

    def approve(
        self,
        run_id: str,
        call: str | None,
        edit: run.Arguments | None,
        agent: AgentOrRef | None,
        stream: bool = False,
        grant: str | None = None,
    ) -> RunHandle:
        check_edit(edit)
        return self._act(
            run_id, "approve", agent, call=call, arguments=edit, stream=stream, grant=grant
        )

    def answer(
        self,
        run_id: str,
        call: str | None,
        answers: object,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        by_id = answers_by_id(answers)
        return self._act(run_id, "answer", agent, call=call, answers=by_id, stream=stream)

    def call_tool(self, *_: object) -> RunHandle:
        raise Refused("a server runs only its agents: call tools where STEADRUN_SERVER is not set")

    def reject(
        self,
        run_id: str,
        call: str | None,
        reason: str | None,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._act(run_id, "reject", agent, call=call, reason=reason, stream=stream)

    def resolve(
        self,
        run_id: str,
        call: str | None,
        verdict: Verdict,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._act(run_id, "resolve", agent, call=call, stream=stream, **asdict(verdict))

    def cancel(self, run_id: str) -> RunHandle:
        return self._act(run_id, "cancel", None)

    def fork(
        self,
        run_id: str,
        at: int,
        agent: AgentOrRef | None = None,
        model: str | None = None,
        allow_writes: bool = False,
        id: str | None = None,
        stream: bool = False,
        *,
        instructions: str | None = None,
        tool_result: str | None = None,
    ) -> RunHandle:
        name = None if agent is None else self._name_of(agent)
        body = {"at": at, "agent": name, "model": model, "allow_writes": allow_writes, "id": id}
        body |= {"instructions": instructions, "tool_result": tool_result}
        return self._handle(
            self._post(path_of(run_id, "fork"), {**body, "stream": stream}), at, agent
        )

    def listings(self, status: str | None, limit: int | None) -> list[Listing]:
        rows: list[Listing] = []
        while (wanted := PAGE if limit is None else min(PAGE, limit - len(rows))) > 0:
            query = {"limit": wanted, "offset": len(rows), **({"status": status} if status else {})}
            page = TypeAdapter(list[Listing]).validate_json(
                self.store.request("GET", "/v1/listings", params=query).content
            )
            rows += page
            if len(page) < wanted:
                break
        return rows

    def close(self, drain: float = 0) -> None:
        """The server's runs go on."""
        if not self._closed:
            self._closed = True
            self._background.wait(self._client.aclose())
            self._background.close()
            self.store.close()

    def _name_of(self, agent: AgentOrRef | refs.Found) -> str:
        is_name = isinstance(agent, str) and not (":" in agent or os.path.isfile(agent))
        return str(agent) if is_name else refs.find(agent, self.settings).agent.name

    def _act(self, run_id: str, action: str, agent: AgentOrRef | None, **body: Any) -> RunHandle:
        response = self._post(path_of(run_id, action), body)
        return self._handle(response, int(response.headers["steadrun-after"]), agent)

    def _post(self, path: str, body: dict[str, Any]) -> httpx.Response:
        given = json.dumps({name: value for name, value in body.items() if value is not None})
        return self.store.request(
            "POST", path, content=given, headers={"content-type": "application/json"}
        )

    def _handle(self, response: httpx.Response, after: int, agent: object) -> RunHandle:
        run_id = response.json()["run_id"]
        shape = (
            agent.output if isinstance(agent, Agent) and isinstance(agent.output, type) else None
        )

        async def begin() -> asyncio.Task[Result]:
            return asyncio.create_task(self._rested(run_id, shape))

        task = self._background.wait(begin())
        return RunHandle(run_id, self._background, task, lambda: self._updates(run_id, after))

    async def _rested(self, run_id: str, shape: type | None) -> Result:
        pauses = iter(RECONNECT_PAUSES)
        with explaining_errors(self.store.address.location):
            while True:
                try:
                    response = await self._client.get(
                        path_of(run_id), params={"wait": WAIT_SECONDS}
                    )
                except httpx.TransportError:
                    if (pause := next(pauses, None)) is None:
                        raise
                    await asyncio.sleep(pause)
                    continue
                result, pauses = (
                    Result.model_validate_json(checked(response).content),
                    iter(RECONNECT_PAUSES),
                )
                if result.status not in ("queued", "running"):
                    return typed(result, shape)

    async def _updates(self, run_id: str, after: int) -> AsyncGenerator[Record | TextDelta]:
        """Ends early if the connection does. The result, which is fetched apart, still comes."""
        query: dict[str, str | int] = {
            "after": after,
            "live": True,
            "until": "rest",
            "stored": True,
        }
        with suppress(httpx.TransportError):
            async with self._client.stream(
                "GET", path_of(run_id, "events"), params=query
            ) as response:
                kind = ""
                async for line in response.aiter_lines():
                    field, _, value = line.partition(": ")
                    if field == "data":
                        yield (
                            TextDelta(**json.loads(value))
                            if kind == "text"
                            else codec.from_line(value)
                        )
                    kind = value if field == "event" else ""
