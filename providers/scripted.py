"""A model that follows a script, for tests and demos."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from steadrun.errors import explain
from steadrun.events.failures import Failure
from steadrun.events.messages import AssistantMessage, Tokens, ToolCall, UserMessage
from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelFailed, ModelReplied
from steadrun.providers.endpoints import FAKE
from steadrun.providers.model import OnText, Reply

CHARACTERS_PER_TOKEN = 4
ECHO = "This is a scripted model. You said: "

Line = str | ToolCall | Sequence[ToolCall] | Reply | Failure
Step = Line | Callable[[ModelRequest], Line]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A step of a script: the model calls a tool."""
    return ToolCall(id="", name=tool, arguments=json.dumps(arguments))


class ScriptedModel:
    """Gives a run's n-th request the n-th step, so it keeps its place across crashes and forks.

    A step is text, a `call`, a list of calls, or a function from the request to one of those.
    """

    def __init__(self, *steps: Step, repeat_last: bool = False) -> None:
        self._steps = steps
        self._repeat_last = repeat_last
        self._skipped = 0
        self.requests: list[ModelRequest] = []
        """What it was asked in this process."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "requests": []}

    def skipping(self, turns: int) -> "ScriptedModel":
        """Return the script for a run in which so many replies were another's."""
        late = object.__new__(type(self))
        vars(late).update(vars(self), _skipped=turns)
        return late

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        began = time.monotonic()
        if self._skipped:
            request = replace(request, turn=request.turn - self._skipped)
        self.requests.append(request)
        line = await self._line(request)
        worked = round(time.monotonic() - began, 4)
        if isinstance(line, Failure):
            return ModelFailed(failure=line, seconds=worked)
        reply = line if isinstance(line, Reply) else _reply_of(line, request)
        if on_text:
            for word in re.finditer(r"\S+\s*|\s+", reply.message.text):
                on_text(word.start(), word.group())
        return ModelReplied(
            model=FAKE,
            message=reply.message,
            finish=reply.finish,
            tokens=reply.tokens,
            seconds=worked,
        )

    async def _line(self, request: ModelRequest) -> Line:
        turn = min(request.turn, len(self._steps) - 1) if self._repeat_last else request.turn
        if not 0 <= turn < len(self._steps):
            message = f"the script has no step {request.turn + 1}."
            return Failure(kind="provider-error", message=message)
        step = self._steps[turn]
        try:
            return await asyncio.to_thread(step, request) if callable(step) else step
        except Exception as error:
            message = f"step {turn + 1} of the script raised {explain(error)}"
            return Failure(kind="provider-error", message=message)


def _reply_of(line: str | ToolCall | Sequence[ToolCall], request: ModelRequest) -> Reply:
    if isinstance(line, str):
        reply, written = Reply(AssistantMessage(text=line)), len(line)
    else:
        calls = (line,) if isinstance(line, ToolCall) else tuple(line)
        reply = Reply(AssistantMessage(tool_calls=calls))
        written = sum(len(call.name + call.arguments) for call in calls)
    read = request.messages.size + len(request.preamble.instructions)
    tokens = Tokens(input=read // CHARACTERS_PER_TOKEN, output=written // CHARACTERS_PER_TOKEN + 1)
    return replace(reply, tokens=tokens)


def _example(schema: dict[str, Any], definitions: dict[str, Any]) -> Any:
    """Return about the smallest value that fits a JSON Schema."""
    if "$ref" in schema:
        return _example(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return choices[0]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _example(options[-1], definitions)
    match schema.get("type"):
        case "object":
            properties = schema.get("properties", {})
            return {
                name: _example(properties.get(name, {}), definitions)
                for name in schema.get("required", ())
            }
        case "array":
            return [
                _example(schema.get("items", {}), definitions)
                for _ in range(schema.get("minItems", 0))
            ]
        case "integer" | "number":
            return schema.get("minimum", 1)
    return {"string": "scripted", "boolean": True}.get(str(schema.get("type")))


def smallest_value(schema: dict[str, Any]) -> Any:
    """What `fake` answers to a request with this shape."""
    return _example(schema, schema.get("$defs", {}))


def _echo(request: ModelRequest) -> str:
    if shape := request.preamble.output:
        return json.dumps(smallest_value(shape.json_schema))
    said = [message.text for message in request.messages if isinstance(message, UserMessage)]
    return ECHO + said[-1]


def fake_model() -> ScriptedModel:
    """What the model string `fake` means."""
    return ScriptedModel(_echo, repeat_last=True)
