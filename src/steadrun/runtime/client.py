"""What a runtime asks of wherever its runs are: in a store of its own, or behind a server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, Unpack

from steadrun.events.messages import AddedMessage
from steadrun.events.spending import Usage
from steadrun.events.store import Store
from steadrun.kernel.signals import Request
from steadrun.projections.allowance import Allowance
from steadrun.projections.chat import ChatMessage
from steadrun.projections.filters import EVERY_RUN, Filter
from steadrun.projections.index import Listing
from steadrun.projections.result import Result
from steadrun.projections.schedules import Schedule
from steadrun.projections.state import RunState
from steadrun.runtime.allowances import AllowanceLimits
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.refs import AgentOrRef, Found, Prepared
from steadrun.runtime.schedules import Change, Timing
from steadrun.runtime.sessions import SessionSummary
from steadrun.runtime.starting import Asked, RunOptions
from steadrun.scheduler.reservations import Worker
from steadrun.settings import Settings


@dataclass(frozen=True)
class Fork:
    """Where a fork leaves its source, and what it changes."""

    at: int
    agent: AgentOrRef | None = None
    model: str | None = None
    instructions: str | None = None
    tool_result: str | None = None
    allow_writes: bool = False
    id: str | None = None
    recorded_tools: bool = False


class RunClient(Protocol):
    """Each method checks, then records. Those that return a handle also carry the run on."""

    settings: Settings

    @property
    def store(self) -> Store: ...

    @property
    def is_inherited(self) -> bool:
        """Whether it was opened by the process that this one was forked from."""

    def of_tenant(self, tenant: str) -> Self: ...

    def warm_up(self) -> None: ...

    def prepare(
        self, agent: AgentOrRef | Found, model: str | None, skill: str | None = None
    ) -> Prepared:
        """Check an agent once, ahead of many runs."""

    def existing(self, run_id: str, asked: Asked) -> RunState | None: ...

    def start(
        self,
        agent: AgentOrRef | Found,
        prompt: object,
        id: str | None = None,
        stream: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunHandle: ...

    def submit(
        self,
        agent: AgentOrRef | Found,
        prompt: object,
        id: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Like `start`, but leave the run to a worker."""

    def call_tool(
        self, name: str, arguments: object, id: str | None, model: str | None, unattended: bool
    ) -> RunHandle: ...

    def resume(
        self, run_id: str, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle: ...

    def signal(
        self, run_id: str, request: Request, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        """The one door for all that anyone tells a run."""

    def send(self, run_id: str, request: Request, agent: AgentOrRef | None = None) -> Result:
        """Like `signal`, but leave the run to a worker."""

    def fork(self, run_id: str, fork: Fork, stream: bool = False) -> RunHandle: ...

    def watch(self, run_id: str, after: int | None, to_the_end: bool) -> RunHandle:
        """Return a handle that only looks on, from event `after` or else from now."""

    def show(self, run_id: str) -> Result: ...

    def listings(
        self, status: str | None, limit: int | None, offset: int = 0, where: Filter = EVERY_RUN
    ) -> list[Listing]: ...

    def usage(self, by: str, where: Filter, of_all: bool = False) -> dict[str, Usage]:
        """`of_all` adds up every tenant's."""

    def tenants(self) -> list[str]: ...

    def set_allowance(self, limits: AllowanceLimits) -> Allowance | None: ...

    def allowance(self) -> Allowance | None: ...

    def set_schedule(
        self,
        name: str,
        agent: AgentOrRef | Found,
        prompt: object,
        timing: Timing,
        options: RunOptions,
    ) -> Schedule: ...

    def change_schedule(self, name: str, change: Change) -> None: ...

    def schedules(self) -> list[Schedule]: ...

    def schedule_history(self, name: str, limit: int) -> list[dict[str, Any]]:
        """Return its latest events, oldest first."""

    def sessions(self, limit: int | None, offset: int) -> list[SessionSummary]: ...

    def messages(self, session: str, limit: int | None, tools: bool) -> list[ChatMessage]: ...

    def add_messages(self, session: str, messages: Sequence[AddedMessage], first: bool) -> None: ...

    def rewind(self, session: str, run_id: str) -> None: ...

    def workers(self) -> list[Worker]: ...

    def close(self, drain: float = 0) -> None: ...
