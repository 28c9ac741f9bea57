"""With STEADRUN_SERVER set, everything that carries a run on is a request to that server."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Self, TypeVar, Unpack
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from steadrun.errors import Refused
from steadrun.events import codec, run
from steadrun.events.base import Record
from steadrun.events.messages import AddedMessage
from steadrun.events.spending import Usage
from steadrun.events.workflows import MAX_RESULT_BYTES
from steadrun.kernel.signals import CallRequest, Request, Score, Send, choose_pending
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.compiler import ByAgent
from steadrun.profiles.handoffs import takers_of
from steadrun.projections.allowance import Allowance
from steadrun.projections.chat import ChatMessage
from steadrun.projections.filters import EVERY_RUN, Filter
from steadrun.projections.index import Listing
from steadrun.projections.result import STAY_SECONDS, Result
from steadrun.projections.runs import load_run, read_run
from steadrun.projections.schedules import Schedule
from steadrun.projections.state import RunState
from steadrun.runtime import refs, starting
from steadrun.runtime.allowances import AllowanceLimits
from steadrun.runtime.background import Background
from steadrun.runtime.client import Fork
from steadrun.runtime.handle import RunHandle, typed
from steadrun.runtime.refs import AgentOrRef
from steadrun.runtime.remote_store import RemoteStore, checked, explaining_errors, path_of
from steadrun.runtime.schedules import Change, Timing
from steadrun.runtime.sessions import SessionSummary
from steadrun.runtime.starting import RunOptions
from steadrun.runtime.telemetry import caller_trace
from steadrun.scheduler.reservations import Worker
from steadrun.scheduler.text import TextDelta
from steadrun.settings import Settings
from steadrun.values import storable

T = TypeVar("T")

PAGE = 1000
WAIT_SECONDS = 30
TIMER_POLL_SECONDS = 0.25
RECONNECT_PAUSES = (0.2, 0.5, 1, 2, 4, 8, 15)
"""Enough to outlast a restart of the server, which resumes its runs."""


class RemoteClient:
    """The server runs its own code, so an agent here only says which, by its name."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, RemoteStore(settings)
        self._background = Background()
        self._client = httpx.AsyncClient(
            **self.store.connection, limits=httpx.Limits(max_connections=None)
        )
        self._closed, self._pid = False, os.getpid()

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()

    def of_tenant(self, tenant: str) -> Self:
        view = copy(self)
        view.store = self.store.of_tenant(tenant)
        return view

    def warm_up(self) -> None:
        self.store.request("GET", "/v1/agents")

    def prepare(
        self, agent: AgentOrRef | refs.Found, model: str | None, skill: str | None = None
    ) -> refs.Prepared:
        name = self._name_of(agent)
        query = {key: value for key, value in {"model": model, "skill": skill}.items() if value}
        listed = self.store.request("GET", "/v1/agents", params=query).json()
        served = {entry["name"]: entry for entry in listed}
        if name not in served:
            raise Refused(f"the server has no agent {name!r}; it serves: {', '.join(served)}")
        entry, given = served[name], agent if isinstance(agent, Blueprint) else name
        identity = name, model or entry["model"]
        return refs.Prepared(given, identity, name, entry["fingerprint"], entry["only_reads"])

    def existing(self, run_id: str, asked: starting.Asked) -> RunState | None:
        """The server compares the request, when it gets it."""
        return load_run(self.store, run_id) if self.store.last(run.run_stream(run_id)) else None

    def start(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: object,
        id: str | None = None,
        stream: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunHandle:
        return self._handle(self._start(agent, prompt, id, stream, options), 0, agent)

    def submit(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: object,
        id: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        return Result.model_validate_json(self._start(agent, prompt, id, False, options).content)

    def resume(
        self, run_id: str, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        return self._carrying_on(self._post(path_of(run_id, "resume"), {"stream": stream}), agent)

    def signal(
        self, run_id: str, request: Request, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        return self._carrying_on(self._tell(run_id, request, stream), agent)

    def send(self, run_id: str, request: Request, agent: AgentOrRef | None = None) -> Result:
        return Result.model_validate_json(self._tell(run_id, request, False).content)

    def call_tool(self, *_: object) -> RunHandle:
        raise Refused("a server runs only its agents: call tools where STEADRUN_SERVER is not set")

    def fork(self, run_id: str, fork: Fork, stream: bool = False) -> RunHandle:
        name = None if fork.agent is None else self._name_of(fork.agent)
        body = {**vars(fork), "agent": name, "stream": stream}
        return self._handle(self._post(path_of(run_id, "fork"), body), fork.at, fork.agent)

    def watch(self, run_id: str, after: int | None, to_the_end: bool) -> RunHandle:
        seq = len(read_run(self.store, run_id)) if after is None else after
        task = self._background.begin(self._rested(run_id, None, to_the_end))
        return RunHandle(
            run_id, self._background, task, lambda: self._updates(run_id, seq), self.store.tenant
        )

    def show(self, run_id: str) -> Result:
        return Result.model_validate_json(self.store.request("GET", path_of(run_id)).content)

    def set_schedule(
        self,
        name: str,
        agent: AgentOrRef | refs.Found,
        prompt: object,
        timing: Timing,
        options: RunOptions,
    ) -> Schedule:
        options = starting.checked_start(text := _text_of(agent, prompt), options)
        body = {
            **options,
            **dict(timing),
            "name": name,
            "agent": self._name_of(agent),
            "prompt": text,
        }
        return Schedule.model_validate_json(self._post("/v1/schedules", body).content)

    def change_schedule(self, name: str, change: Change) -> None:
        path = f"/v1/schedules/{_quoted(name)}"
        if change == "remove":
            self.store.request("DELETE", path)
        else:
            self._post(f"{path}/{change}", {})

    def schedules(self) -> list[Schedule]:
        listed = self.store.request("GET", "/v1/schedules").content
        return TypeAdapter(list[Schedule]).validate_json(listed)

    def schedule_history(self, name: str, limit: int) -> list[dict[str, Any]]:
        path = f"/v1/schedules/{_quoted(name)}/events"
        return list(self.store.request("GET", path, params={"limit": limit}).json())

    def sessions(self, limit: int | None, offset: int) -> list[SessionSummary]:
        return self._pages(SessionSummary, "/v1/sessions", {}, limit, offset)

    def messages(self, session: str, limit: int | None, tools: bool) -> list[ChatMessage]:
        query = {"tools": tools} | ({} if limit is None else {"limit": limit})
        found = self.store.request("GET", f"/v1/sessions/{_quoted(session)}/messages", params=query)
        return TypeAdapter(list[ChatMessage]).validate_json(found.content)

    def add_messages(self, session: str, messages: Sequence[AddedMessage], first: bool) -> None:
        body = {"messages": list(map(dict, messages)), "seed": first}
        self._post(f"/v1/sessions/{_quoted(session)}/messages", body)

    def rewind(self, session: str, run_id: str) -> None:
        self._post(f"/v1/sessions/{_quoted(session)}/rewind", {"run_id": run_id})

    def workers(self) -> list[Worker]:
        listed = self.store.request("GET", "/v1/workers").content
        return TypeAdapter(list[Worker]).validate_json(listed)

    def usage(self, by: str, where: Filter, of_all: bool = False) -> dict[str, Usage]:
        found = self.store.request("GET", "/v1/usage", params={"by": by, **_query_of(where)})
        return TypeAdapter(dict[str, Usage]).validate_json(found.content)

    def tenants(self) -> list[str]:
        return list(self.store.request("GET", "/v1/tenants").json())

    def set_allowance(self, limits: AllowanceLimits) -> Allowance | None:
        found = self.store.request("PUT", "/v1/allowance", json=dict(limits)).json()
        return Allowance.model_validate(found) if found else None

    def allowance(self) -> Allowance | None:
        found = self.store.request("GET", "/v1/allowance").json()
        return Allowance.model_validate(found) if found else None

    def listings(
        self, status: str | None, limit: int | None, offset: int = 0, where: Filter = EVERY_RUN
    ) -> list[Listing]:
        query = _query_of(where) | ({"status": status} if status else {})
        return self._pages(Listing, "/v1/listings", query, limit, offset)

    def _pages(
        self, kind: type[T], path: str, query: dict[str, Any], limit: int | None, offset: int
    ) -> list[T]:
        rows: list[T] = []
        reader = TypeAdapter[list[T]](list[kind])  # type: ignore[valid-type]
        while (wanted := PAGE if limit is None else min(PAGE, limit - len(rows))) > 0:
            place = {"limit": wanted, "offset": offset + len(rows)}
            rows += (
                page := reader.validate_json(
                    self.store.request("GET", path, params=query | place).content
                )
            )
            if len(page) < wanted:
                break
        return rows

    def close(self, drain: float = 0) -> None:
        """The server's runs go on."""
        if not (self._closed or self.is_inherited):
            self._closed = True
            self._background.wait(self._client.aclose())
            self._background.close()
            self.store.close()

    def _name_of(self, agent: AgentOrRef | refs.Found) -> str:
        is_name = isinstance(agent, str) and not (":" in agent or os.path.isfile(agent))
        return str(agent) if is_name else refs.find(agent, self.settings).agent.name

    def _start(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: object,
        id: str | None,
        stream: bool,
        options: RunOptions,
    ) -> httpx.Response:
        options = starting.checked_start(prompt := _text_of(agent, prompt), options)
        files = [{"name": one.name, "data": one.data} for one in starting.attachments_of(options)]
        body = {**options, "agent": self._name_of(agent), "prompt": prompt, "id": id}
        body |= {"attachments": files, "traceparent": options.get("traceparent") or caller_trace()}
        return self._post("/v1/runs", {**body, "stream": stream})

    def _tell(self, run_id: str, request: Request, stream: bool) -> httpx.Response:
        # As on a local store, a call that is not named is the one that is pending now.
        unnamed = isinstance(request, CallRequest) and request.call is None
        if unnamed and (pending := self.show(run_id).undecided):
            call = choose_pending(run_id, {item.id: item.tool for item in pending}, None)
            request = request.model_copy(update={"call": call})
        if isinstance(request, Send):
            body = request.model_dump(exclude={"name"})
            return self._post(path_of(run_id, request.verb, _quoted(request.name)), body)
        if isinstance(request, Score):
            return self._post(path_of(run_id, request.verb), dict(request))
        return self._post(path_of(run_id, request.verb), {**dict(request), "stream": stream})

    def _carrying_on(self, response: httpx.Response, agent: AgentOrRef | None) -> RunHandle:
        return self._handle(response, int(response.headers["steadrun-after"]), agent)

    def _post(self, path: str, body: dict[str, Any]) -> httpx.Response:
        given = json.dumps({name: value for name, value in body.items() if value is not None})
        return self.store.request(
            "POST", path, content=given, headers={"content-type": "application/json"}
        )

    def _handle(self, response: httpx.Response, after: int, agent: object) -> RunHandle:
        run_id = response.json()["run_id"]
        shape = _shape_of(agent)
        if isinstance(agent, Blueprint) and (takers := takers_of(agent)):
            shape = ByAgent({it.name: _shape_of(it) for it in (agent, *takers.values())})
        hint = getattr(agent, "result_hint", Any)
        task = self._background.begin(self._rested(run_id, shape if hint is Any else hint))
        return RunHandle(
            run_id, self._background, task, lambda: self._updates(run_id, after), self.store.tenant
        )

    async def _rested(self, run_id: str, shape: Any, to_the_end: bool = False) -> Result:
        pauses = iter(RECONNECT_PAUSES)
        query: dict[str, str | int] = {
            "wait": WAIT_SECONDS,
            "until": "end" if to_the_end else "rest",
        }
        with explaining_errors(self.store.address.location):
            while True:
                try:
                    response = await self._client.get(
                        path_of(run_id), params=query, headers=self.store.headers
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
                if result.ended_at:
                    return typed(result, shape)
                if result.status == "waiting" and not to_the_end:
                    if result.wakes_within(STAY_SECONDS, self.store.now()) is None:
                        return result
                    await asyncio.sleep(TIMER_POLL_SECONDS)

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
                "GET", path_of(run_id, "events"), params=query, headers=self.store.headers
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


def _shape_of(agent: object) -> Any:
    return agent.output if isinstance(agent, Blueprint) and isinstance(agent.output, type) else None


def _text_of(agent: object, prompt: object) -> str:
    """A name alone does not say whether it is a workflow's, so the server checks."""
    if isinstance(agent, Blueprint):
        return agent._prompt_for(prompt)
    if isinstance(prompt, str):
        return prompt
    return json.dumps(storable(prompt, "the input", MAX_RESULT_BYTES), ensure_ascii=False)


def _query_of(where: Filter) -> dict[str, Any]:
    tags = [f"{key}={value}" for key, value in where.tags.items()]
    return where.model_dump(mode="json", exclude_defaults=True, exclude={"tags"}) | {"tag": tags}


def _quoted(name: str) -> str:
    return quote(name, safe="", errors="replace")
