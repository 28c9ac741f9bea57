"""The guard: fits a request to what its model and its server take, and says what it changed."""

from dataclasses import replace
from typing import Any

from steadrun.events.messages import Message, UserMessage, files_in
from steadrun.events.profile import Sampling, ToolSpec
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.transcript import transcript_of
from steadrun.providers.cards import Card
from steadrun.providers.formats.schemas import with_prompt
from steadrun.providers.formats.tool_schemas import fitted_schema
from steadrun.providers.history import fitted_history

DEFAULT_EFFORT = "medium"
REMEMBERED_TOOL_SETS = 256

_LEAST_FIRST = ("none", "minimal", "low")
_tool_sets: dict[tuple[bytes, bool], tuple[ToolSpec, ...] | None] = {}


def guarded(request: ModelRequest, card: Card) -> tuple[ModelRequest, list[str]]:
    changes: list[str] = []
    preamble = request.preamble
    has_tools = bool(preamble.tools) and request.allow_tools
    sampling = _sampling(preamble.sampling, card, has_tools, changes)
    tools = _fitted_tools(preamble, card.references)
    if changes or tools:
        preamble = replace(preamble, sampling=sampling, tools=tools or preamble.tools)
    cap = request.output_cap
    if card.max_output and (request.max_output_tokens or 0) > card.max_output:
        cap = card.max_output
        # What a budget could pay for is a ceiling, and nobody's wish.
        if (sampling.max_output_tokens or 0) > card.max_output:
            changes.append(f"lowered max_output_tokens to {card.max_output}")
    # Chat Completions forbids calls by declaring no tools.
    messages = fitted_history(request.messages, card, has_tools or card.api != "openai-chat")
    if not (card.images and card.pdfs) and any(messages.encoded(files_in)):
        messages = transcript_of(*(_readable(message, card, changes) for message in messages))
    return replace(request, preamble=preamble, messages=messages, output_cap=cap), changes


def _fitted_tools(preamble: Preamble, references: bool) -> tuple[ToolSpec, ...] | None:
    """None if they fit as they are."""
    if (key := (preamble.digest, references)) not in _tool_sets:
        if len(_tool_sets) >= REMEMBERED_TOOL_SETS:
            _tool_sets.clear()
        tools = tuple(
            spec.model_copy(update={"parameters": fitted_schema(spec.parameters, references)})
            for spec in preamble.tools
        )
        _tool_sets[key] = None if tools == preamble.tools else tools
    return _tool_sets.get(key)


def _sampling(wanted: Sampling, card: Card, has_tools: bool, changes: list[str]) -> Sampling:
    update: dict[str, Any] = {}
    if wanted.temperature is not None:
        if card.max_temperature is None:
            update["temperature"] = None
        elif wanted.temperature > card.max_temperature:
            update["temperature"] = card.max_temperature
    effort = wanted.reasoning_effort
    if has_tools and card.effort_with_tools and effort != card.effort_with_tools:
        update["reasoning_effort"] = card.effort_with_tools
    elif effort is not None and card.efforts is not None and effort not in card.efforts:
        # One who asked for as little as possible gets the least that there is.
        least = _LEAST_FIRST if effort.lower() in _LEAST_FIRST else ()
        choices = (effort.lower(), *least, DEFAULT_EFFORT)
        update["reasoning_effort"] = next((it for it in choices if it in card.efforts), None)
    for name in ("temperature", "reasoning_effort", "top_p", "seed", "stop"):
        if getattr(wanted, name) is not None and card.refuses(name):
            update[name] = None
    for name, value in update.items():
        is_lowered = isinstance(value, (int, float))
        change = f"lowered {name} to {value:g}" if is_lowered else f"set {name} to {value}"
        changes.append(f"dropped {name}" if value is None else change)
    return wanted.model_copy(update=update) if update else wanted


def _readable(message: Message, card: Card, changes: list[str]) -> Message:
    """A tool, a fork or a session can bring a file to a model that was never checked for it."""
    if not isinstance(message, UserMessage):
        return message
    names = [file.name for file in message.attachments if not card.takes(file.media_type)]
    changes.extend(f"left out {name}" for name in names)
    notes = "".join(f"\n[{name} was attached, but you cannot read such files.]" for name in names)
    kept = tuple(file for file in message.attachments if card.takes(file.media_type))
    return UserMessage(text=message.text + notes, attachments=kept)


def with_enforceable_output(request: ModelRequest, card: Card) -> ModelRequest:
    """Move the answer's schema to the prompt, unless the vendor can enforce it here."""
    preamble, output = request.preamble, request.preamble.output
    if output is None:
        return request
    has_tools = bool(preamble.tools) and request.allow_tools
    native = card.structured == "always" or (card.structured == "without-tools" and not has_tools)
    is_object = output.json_schema.get("type") == "object"
    if native and is_object and not output.json_schema.keys() & {"anyOf", "oneOf", "allOf"}:
        return request
    instructions = with_prompt(preamble.instructions, output)
    return replace(request, preamble=replace(preamble, instructions=instructions, output=None))
