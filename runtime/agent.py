"""`Agent`: what to run."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import ValidationError

from steadrun.actors.code import Code
from steadrun.errors import SetupError, explain
from steadrun.events.profile import Budget, Profile, Sampling
from steadrun.projections.result import Result
from steadrun.providers.endpoints import FAKE
from steadrun.providers.scripted import ScriptedModel
from steadrun.runtime.hooks import Hook
from steadrun.tools.function import Tool
from steadrun.tools.registry import ToolEntry, ToolSet


class Agent:
    """A model, its instructions, its tools and its limits. Holds no state of any run.

    `model` defaults to STEADRUN_MODEL. `resources` builds, once in each actor, what tools reach
    through `ToolContext.resources`. `hooks` observe the run's events from the caller's process.
    """

    def __init__(
        self,
        name: str = "agent",
        *,
        model: str | ScriptedModel | None = None,
        instructions: str = "",
        tools: Iterable[ToolEntry] = (),
        budget: Budget | None = None,
        temperature: float | None = None,
        reasoning_effort: str | None = None,
        max_output_tokens: int | None = None,
        resources: Callable[[], Any] | None = None,
        hooks: Iterable[Hook] = (),
    ) -> None:
        caller = sys._getframe(1)
        self._declared_in = caller.f_globals
        _require(model is None or isinstance(model, (str, ScriptedModel)), "model must be a string")
        _require(resources is None or callable(resources), "resources must be a function")
        for argument, value in {"tools": tools, "hooks": hooks}.items():
            _require(isinstance(value, Iterable), f"{argument} must be a list")
        self.name, self.model, self.instructions = name, model, instructions
        self._toolset = ToolSet(tools, caller.f_locals)
        self.tools = self._toolset.entries
        self.budget = budget or Budget()
        self.temperature, self.reasoning_effort = temperature, reasoning_effort
        self.max_output_tokens = max_output_tokens
        self.resources, self.hooks = resources, tuple(hooks)
        profile_of(self, FAKE)

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r}, model={self.model!r}, tools={list(self.tools)})"

    def run(self, prompt: str, *, id: str | None = None, session: str | None = None) -> Result:
        """Run on the shared default runtime, until the run ends or waits for a person."""
        from steadrun.runtime.runtime import default_runtime

        return default_runtime().run(self, prompt, id=id, session=session)

    async def run_async(
        self, prompt: str, *, id: str | None = None, session: str | None = None
    ) -> Result:
        from steadrun.runtime.runtime import default_runtime

        return await default_runtime().run_async(self, prompt, id=id, session=session)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise SetupError(f"Agent: {problem}")


def own_model(agent: Agent) -> str | None:
    return FAKE if isinstance(agent.model, ScriptedModel) else agent.model


def tools_of(agent: Agent) -> tuple[Tool[..., Any], ...]:
    return agent._toolset.resolve()


def profile_of(agent: Agent, model: str) -> Profile:
    try:
        return Profile(
            name=agent.name,
            model=model,
            instructions=agent.instructions,
            tools=tuple(tool.spec for tool in tools_of(agent)),
            budget=agent.budget,
            sampling=Sampling(
                temperature=agent.temperature,
                reasoning_effort=agent.reasoning_effort,
                max_output_tokens=agent.max_output_tokens,
            ),
        )
    except ValidationError as error:
        raise SetupError(f"Agent: {explain(error)}") from None


def code_of(agent: Agent) -> Code:
    script = agent.model if isinstance(agent.model, ScriptedModel) else None
    return Code(tools_of(agent), agent.resources, script)
