"""A workflow's coroutine, kept level with its log.

It is told one result at a time, in the log's order, and runs until all its tasks wait. So it asks
for the same steps in any process, and a turn that is in the log is only compared with the record.
"""

import asyncio
import threading
import traceback
from collections import Counter
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from steadrun.errors import Diverged, NotDurable, SetupError, StepFailed, explain
from steadrun.events.profile import Profile
from steadrun.events.store import Store
from steadrun.events.tree import MAX_DEPTH
from steadrun.events.workflows import (
    MAX_OPEN_STEPS,
    MAX_RESULT_BYTES,
    MAX_STEPS,
    ChildStep,
    Raised,
    Returned,
    Step,
    ToolStep,
    WorkflowAdvanced,
)
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.variables import as_declared
from steadrun.projections.calls import Call
from steadrun.projections.context import head_and_tail
from steadrun.projections.state import RunState
from steadrun.projections.workflow import StepResult, Turn
from steadrun.tools.function import Tool
from steadrun.values import NO_SECRETS, adapter_of, storable
from steadrun.workflows.definition import Workflow
from steadrun.workflows.discovery import LIBRARIES
from steadrun.workflows.loop import WorkflowLoop
from steadrun.workflows.run import Run

MESSAGE_CHARACTERS, ARGUMENT_CHARACTERS = 4000, 200
STUCK = (
    "it waits for something that is no step, and that nothing will bring about: a workflow awaits "
    "only `run.call`, `run.agent`, `run.sleep` and `run.wait_for`, and tasks made of those"
)


@dataclass
class _Doing:
    """What the code has done in this turn."""

    recorded: Turn | None
    steps: list[Step] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    now: datetime | None = None
    uuids: list[str] = field(default_factory=list)
    patches: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Session:
    """`parts` has the profiles of the workflow's agents, as they are today."""

    def __init__(
        self, workflow: Workflow[Any, Any], parts: Mapping[str, Profile], store: Store
    ) -> None:
        self._workflow, self._parts, self._store = workflow, parts, store
        self._keys = {id(agent): key for key, agent in workflow.agents().items()}
        self._busy = threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._loop = WorkflowLoop()  # type: ignore[abstract]
        self._main: asyncio.Task[Any] | None = None
        self._open: dict[str, asyncio.Future[StepResult]] = {}
        self._tools: dict[str, Tool[..., Any]] = {}
        self._patches: dict[str, bool] = {}
        self._occurrences: Counter[tuple[str, str]] = Counter()
        self._turn = self._steps = 0
        self._latest: WorkflowAdvanced | None = None
        self._doing = _Doing(None)

    def catch_up(self, state: RunState) -> None:
        """Take the code through the recorded turns that it has not had, or raise Diverged."""
        assert state.workflow is not None
        turns, self._state, self.run_id = state.workflow.turns or (), state, state.run_id
        unseen = list(takewhile(lambda turn: turn.number >= self._turn, turns))
        if self._turn and (not unseen or unseen.pop().did != self._latest):
            self.close()  # Its last turn never reached the log.
            self._reset()
            unseen = list(turns)
        for turn in reversed(unseen):
            self._compare(self._take_turn(turn.told, turn), turn)
            self._latest = turn.did

    def advance(self, state: RunState) -> WorkflowAdvanced:
        with self._busy:
            self.catch_up(state)
            assert state.workflow is not None
            did = self._take_turn(state.workflow.ready[0] if self._turn else None, None)
            keys = (step.part for step in did.steps if isinstance(step, ChildStep) and step.part)
            today = {key: self._store.scrub(self._parts[key]) for key in keys}
            changed = {key: it for key, it in today.items() if state.profile.parts.get(key) != it}
            self._latest = self._store.scrub(did.model_copy(update={"parts": changed}))
            return self._latest

    def tool_for(self, call: Call) -> Tool[..., Any]:
        tool = self._tools[call.undoes or call.id]
        return tool.undo if call.undoes and tool.undo else tool

    def close(self) -> None:
        self._loop.close()

    def discard(self) -> None:
        """A turn that hangs is left to its thread."""
        if self._busy.acquire(blocking=False):
            self.close()

    # What `Run` asks for

    @property
    def is_replaying(self) -> bool:
        return self._doing.recorded is not None

    def warn(self, text: str) -> None:
        self._doing.warnings.append(self._store.scrub.text(text)[:MESSAGE_CHARACTERS])

    def take(self, step: Step, tool: Tool[..., Any] | None = None) -> Awaitable[StepResult]:
        self._loop.require_open()
        if not self._loop.is_running() or asyncio._get_running_loop() is not self._loop:
            if self._loop.is_closed():
                return self._loop.create_future()
            raise NotDurable("`run` works only inside its workflow, and not in a tool or a thread")
        if self._steps >= MAX_STEPS:
            raise SetupError(f"the workflow is over the limit of {MAX_STEPS:,} steps")
        if len(self._open) >= MAX_OPEN_STEPS:
            raise SetupError(f"the workflow is over the limit of {MAX_OPEN_STEPS:,} steps at once")
        if isinstance(step, ToolStep) and self._store.scrub.data(step.arguments) != step.arguments:
            raise SetupError(f"an argument of {step.tool.name} cannot be stored: {NO_SECRETS}")
        self._steps += 1
        step_id, branch = f"c{self._steps}", self._loop.branch
        self._doing.steps.append(step.model_copy(update={"branch": branch}) if branch else step)
        if tool is not None:
            self._tools[step_id] = tool
        future = self._open[step_id] = self._loop.create_future()

        def dropped(_: object) -> None:
            if self._open.pop(step_id, None):
                self._doing.dropped.append(step_id)

        future.add_done_callback(dropped)
        return future

    def part_of(self, agent: Blueprint) -> str | None:
        lineage = self._state.setup.started.lineage
        if lineage and lineage.depth >= MAX_DEPTH:
            raise SetupError(f"children are nested past the limit of {MAX_DEPTH} levels")
        if getattr(agent, "function", None) is self._workflow.function:
            return None
        if self._keys.get(id(agent)) not in self._parts:
            raise SetupError(
                f"the agent {agent.name!r} was made while the workflow ran, so no other process "
                "could find it: make it outside the function, and put what varies in its prompt"
            )
        return self._keys[id(agent)]

    def variables(self) -> Any:
        return as_declared(self._state.setup.started.variables, self._workflow.variables)

    def now(self) -> datetime:
        doing = self._doing
        if doing.recorded:
            return doing.recorded.did.now or doing.recorded.record.at
        doing.now = doing.now or self._store.now()
        return doing.now

    def uuid(self) -> UUID:
        doing = self._doing
        recorded = doing.recorded.did.uuids[len(doing.uuids) :] if doing.recorded else ()
        doing.uuids.append(recorded[0] if recorded else str(uuid4()))
        return UUID(doing.uuids[-1])

    def patched(self, name: str) -> bool:
        if name not in self._patches:
            recorded = self._doing.recorded
            self._patches[name] = recorded is None or name in recorded.did.patches
            self._doing.patches.append(name)
        return self._patches[name]

    # Turns

    def _take_turn(self, told: StepResult | None, recorded: Turn | None) -> WorkflowAdvanced:
        doing = self._doing = _Doing(recorded)
        self._turn += 1
        ending: Returned | Raised | None
        try:
            if told is None:
                inputs = self._workflow.inputs_in(self._state.setup.started.prompt)
                self._main = self._loop.create_task(self._workflow.function(Run(self), *inputs))
            elif waiting := self._open.pop(told.step, None):
                waiting.set_result(told)
            self._loop.run_until_idle()
            ending = self._ending()
        except BaseException as error:  # A task lets SystemExit through.
            ending = self._raised(error)
        return WorkflowAdvanced(
            steps=tuple(doing.steps),
            dropped=tuple(doing.dropped),
            ending=ending,
            now=doing.now,
            uuids=tuple(doing.uuids),
            patches=tuple(doing.patches),
            warnings=tuple(doing.warnings),
        )

    def _ending(self) -> Returned | Raised | None:
        assert self._main is not None
        if not self._main.done():
            return None if self._open else self._raised(NotDurable(STUCK))
        value, hint = self._main.result(), self._workflow.result_hint
        for unheard in self._loop.unheard_errors():
            self.warn(f"a task that nothing awaited failed: {explain(unheard)}")
        for step in filter(self._tools.__contains__, self._open):
            self.warn(f"it returned without awaiting step {step} ({self._tools[step].spec.name}).")
        try:
            checked = value if hint is Any else adapter_of(hint).validate_python(value)
            return Returned(value=storable(checked, "it", MAX_RESULT_BYTES))
        except (ValueError, SetupError) as error:
            return Raised(reason="invalid_output", message=f"its result is wrong: {explain(error)}")

    def _raised(self, error: BaseException) -> Raised:
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else [error]
        text = self._store.scrub.text("; ".join(map(_with_its_place, members)))[:MESSAGE_CHARACTERS]
        is_a_step = any(isinstance(member, StepFailed) for member in members)
        return Raised(reason="step_failure" if is_a_step else "exception", message=text)

    def _compare(self, did: WorkflowAdvanced, turn: Turn) -> None:
        recorded, scrub = turn.did, self._store.scrub
        for then, now in zip_longest(recorded.steps, did.steps):
            if not (then and now and _identity(then) in (_identity(now), _identity(scrub(now)))):
                said = self._named(then) if then else _ended(recorded)
                self._diverge(turn, said, self._named(scrub(now)) if now else _ended(did))
            if (
                isinstance(then, ToolStep)
                and isinstance(now, ToolStep)
                and then.undo
                and not now.undo
            ):
                self._diverge(
                    turn,
                    f"{self._named(then)} with the undo {then.undo.name}",
                    "has no undo for it",
                )
            self._occurrences[then.branch, _identity(then)[1]] += 1
        if (recorded.ending is None) != (did.ending is None):
            self._diverge(turn, _ended(recorded), _ended(did))
        if set(recorded.dropped) != set(did.dropped):
            then, now = (f"gives up the steps {sorted(one.dropped)}" for one in (recorded, did))
            self._diverge(turn, then, now)
        if len(did.uuids) > len(recorded.uuids):
            self._diverge(turn, "draws no further UUID", "draws one")

    def _named(self, step: Step) -> str:
        branch, name, arguments = _identity(step)
        shown = (
            "" if arguments is None else f"({head_and_tail(str(arguments), ARGUMENT_CHARACTERS)})"
        )
        place = f" in branch {branch}" if branch else ""
        return f"asks for {name} #{self._occurrences[branch, name] + 1}{shown}{place}"

    def _diverge(self, turn: Turn, recorded: str, today: str) -> None:
        raise Diverged(self.run_id, turn.record.seq, recorded, today)


def _identity(step: Step) -> tuple[str, str, object]:
    """A timer keeps its recorded deadline, so its length may change."""
    if isinstance(step, ToolStep):
        return step.branch, step.tool.name, step.arguments
    if isinstance(step, ChildStep):
        return step.branch, f"the agent {step.agent}", repr(step.prompt)
    return step.branch, f"the signal {step.signal}" if step.signal else "a sleep", None


def _with_its_place(error: BaseException) -> str:
    """The innermost line that is the user's own."""
    frames = [*traceback.walk_tb(error.__traceback__)]
    own = [
        f" ({Path(frame.f_code.co_filename).name}:{line}, in {frame.f_code.co_name})"
        for frame, line in frames
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in LIBRARIES
    ]
    return explain(error) + "".join(own[-1:])


def _ended(did: WorkflowAdvanced) -> str:
    if isinstance(did.ending, Raised):
        return f"raises {did.ending.message}"
    return "returns" if did.ending else "asks for nothing more"
