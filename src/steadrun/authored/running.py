"""One attempt at a call of an authored tool: its code runs until it returns or needs the world."""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from steadrun.authored import sandbox
from steadrun.authored.chains import result_of, run_chains
from steadrun.authored.nesting import require_shallow
from steadrun.authored.registry import entry_of
from steadrun.authored.schemas import misfit
from steadrun.authored.steps import Steps, Suspended
from steadrun.events.authored import Chains
from steadrun.projections.outcomes import IS_TEXT, failure_of
from steadrun.tools.context import ToolContext
from steadrun.tools.results import MAX_ERROR_CHARACTERS, ToolError, ToolOutput

MAX_RESULT_CHARACTERS = 2_000_000
MAX_PRINTED_CHARACTERS = 2000


def run_authored(arguments: Mapping[str, Any], context: ToolContext) -> ToolOutput:
    return _Attempt(Steps(context)).output(arguments)


class _Attempt:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._printed = steps, ""
        call = steps.call
        if not (entry := entry_of(steps.store, call.tool)).revisions:
            raise ToolError(f"{call.tool} is not installed in this store.", "not-found")
        self._definition = entry.revision(call.revision).definition
        # Every attempt at one call sees the same time and the same random numbers.
        self._clock = str(call.carried.get("clock") or datetime.now(UTC).isoformat())
        self._seed = str(call.carried.get("seed") or secrets.token_hex(16))
        clock = datetime.fromisoformat(self._clock)
        self._around = sandbox.Surroundings(clock, self._seed, self._host, self._print)
        self._waited = 0.0

    def output(self, arguments: Mapping[str, Any]) -> ToolOutput:
        if problem := misfit(self._definition.parameters, arguments):
            raise ToolError(f"invalid arguments: {problem}")
        try:
            text = sandbox.execute(
                self._definition.code, arguments, self._around, self._steps.context.stop
            )
            value = _parsed(text, "its result")
        except Suspended as suspended:
            return ToolOutput("", facts=self._facts(), subtasks=self._delayed(suspended.chains))
        except ToolError as error:
            return ToolOutput(
                self._steps.store.scrub.text(str(error))[:MAX_ERROR_CHARACTERS],
                error.kind,
                facts=self._facts(),
            )
        if isinstance(value, str):
            return ToolOutput(value, facts={**self._facts(), IS_TEXT: True})
        return ToolOutput(to_json(value).decode(), facts=self._facts())

    def _delayed(self, chains: Chains) -> Chains:
        """A sleep can be seen only by what follows it, so it is served as a delay of that."""
        delay = {"delay": self._around.slept - self._waited}
        return tuple((first.model_copy(update=delay), *rest) for first, *rest in chains)

    def _host(self, kind: str, payload: str) -> object:
        steps = self._steps
        if kind == "history":
            return [
                {"tool": call.tool, "arguments": call.arguments}
                | (
                    {"error": f.message}
                    if (f := failure_of(call))
                    else {"result": result_of(call, steps)}
                )
                for call in steps.recorded[: steps.taken]
            ]
        taken = steps.taken
        answer = run_chains(_parsed(payload, "a subtask"), steps, self._definition)
        if steps.taken > taken:
            self._waited = self._around.slept
        return answer

    def _print(self, text: str) -> None:
        # What it printed before its latest recorded subtask is in the log already.
        if self._steps.taken == len(self._steps.recorded):
            self._printed = (self._printed + text)[-MAX_PRINTED_CHARACTERS:]

    def _facts(self) -> dict[str, JsonValue]:
        facts: dict[str, JsonValue] = {"clock": self._clock, "seed": self._seed}
        return {**facts, "progress": [*self._printed.splitlines()]} if self._printed else facts


def _parsed(text: str, what: str) -> Any:
    if len(text) > MAX_RESULT_CHARACTERS:
        raise ToolError(f"{what} is over the limit of {MAX_RESULT_CHARACTERS:,} characters.")
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"{what} cannot be written as JSON: {error}", "internal-error") from None
    require_shallow(value, what)
    return value
