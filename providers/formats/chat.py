"""The Chat Completions format, as OpenAI and the many compatible servers speak it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from pydantic_core import from_json, to_json

from steadrun.events.messages import (
    AssistantMessage,
    Attachment,
    Finish,
    Message,
    Tokens,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from steadrun.events.request import ModelRequest
from steadrun.providers.attachments import data_url
from steadrun.providers.cards import Card
from steadrun.providers.formats.bodies import (
    BLANK,
    arguments_text,
    as_named,
    body_of,
    cost_of,
    declaration,
    json_text,
    output_of,
)
from steadrun.providers.formats.parts import (
    END_OF_STREAM,
    UNSIGNED,
    Part,
    TextFeed,
    message_of,
    parts_of,
)
from steadrun.providers.formats.schemas import openai_format, with_prompt
from steadrun.providers.http_errors import NO_FINISH, broken_off, reply_error
from steadrun.providers.model import OnText, Reply, VendorError
from steadrun.providers.vendors import name_of, vendor_of

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}
_UNFINISHED = (None, "error", "abort", "insufficient_system_resource")
_REASONING_TEXTS = ("reasoning_content", "reasoning")
_REASONING_LISTS = ("reasoning_details", "thinking_blocks")
_SIGNED = ("extra_content", "provider_specific_fields")
"""Where gateways put a call's signature."""
_GARBLING = re.compile(r"^functions\.|<\|.*", re.DOTALL)
"""What a server's parser leaves of a model's own markup in a tool's name."""


def request_body(request: ModelRequest, card: Card) -> bytes:
    preamble, sampling = request.preamble, request.preamble.sampling
    instructions, shape = preamble.instructions, None
    if preamble.output:
        shape = {"type": "json_schema", "json_schema": openai_format(preamble.output)}
        if card.shape == "json-mode":
            shape = {"type": "json_object"}
        if card.shape != "schema":
            instructions = with_prompt(instructions, preamble.output)
    tools = [{"type": "function", "function": declaration(spec)} for spec in preamble.tools]
    options = {
        "model": name_of(request.model),
        # Left out, not forbidden by `tool_choice`, which several compatible servers ignore.
        "tools": tools if tools and request.allow_tools else None,
        "response_format": shape,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "seed": sampling.seed,
        "stop": sampling.stop,
        "reasoning_effort": sampling.reasoning_effort,
        "max_completion_tokens": request.max_output_tokens,
        "stream": True,
        "stream_options": None if card.refuses("stream") else {"include_usage": True},
    }
    encode = _encoder(vendor_of(request.model), card.reasoning)
    messages = request.messages.encoded(encode)
    if instructions and card.system_role:
        messages.insert(0, to_json({"role": "system", "content": instructions}))
    elif instructions:
        first = next(iter(request.messages))
        messages[0] = encode(first.model_copy(update={"text": f"{instructions}\n\n{first.text}"}))
    return body_of(as_named(options, request, card), "messages", messages)


@cache
def _encoder(vendor: str, reasoning: str) -> Callable[[Message], bytes]:
    return partial(_encoded, vendor, reasoning)


def _encoded(vendor: str, reasoning: str, message: Message) -> bytes:
    match message:
        case UserMessage(attachments=()):
            return to_json({"role": "user", "content": message.text or BLANK})
        case UserMessage():
            text = {"type": "text", "text": message.text or BLANK}
            content = [*map(_attached, message.attachments), text]
            return to_json({"role": "user", "content": content})
        case ToolMessage():
            return to_json(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.text or BLANK}
            )
    return to_json(_assistant(vendor, reasoning, message))


def _assistant(vendor: str, reasoning: str, message: AssistantMessage) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": "assistant", "content": message.text or None}
    if reasoning == "required":
        # DeepSeek demands it once tools are in play, and takes an empty one on others' turns.
        fields["reasoning_content"] = ""
    for part in parts_of(message, vendor):
        if isinstance(call := part.content, ToolCall):
            function = {"name": call.name, "arguments": arguments_text(call)}
            made = {"id": call.id, "type": "function", "function": function, **part.own}
            fields.setdefault("tool_calls", []).append(made)
        elif reasoning != "refused":
            fields |= part.own
    if reasoning == "signed" and message.tool_calls:
        placeholder = {"google": {"thought_signature": UNSIGNED}}
        fields["tool_calls"][0].setdefault("extra_content", placeholder)
    return fields


def _attached(file: Attachment) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(file)}}
    return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)

    def part(self) -> Part:
        arguments = "".join(self.arguments)
        if arguments.startswith('"{'):  # Some servers encode them twice.
            with suppress(ValueError):
                arguments = from_json(arguments)
        name = _GARBLING.sub("", self.name).strip()
        return Part(ToolCall(id=self.id, name=name, arguments=arguments), self.own)


class ChatReply:
    """Gathers a reply. A whole one is read as a stream of a single chunk."""

    def __init__(self, model: str, on_text: OnText | None) -> None:
        self._vendor, self._feed = vendor_of(model), TextFeed(on_text)
        self._text: list[str] = []
        self._reasoning: dict[str, list[Any]] = {}
        self._own: dict[str, Any] = {}
        self._calls: list[_PartialCall] = []
        self._by_index: dict[object, _PartialCall] = {}
        self._refused = self._ended = False
        self._finish: str | None = None
        self._usage: dict[str, Any] = {}

    def whole(self, body: dict[str, Any]) -> Reply:
        if body.get("error") or body.get("object") == "error":
            raise reply_error(body)
        choice = body["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        delta, finish = {**message, "tool_calls": calls}, choice.get("finish_reason") or "stop"
        self.add({**body, "choices": [{**choice, "delta": delta, "finish_reason": finish}]})
        return self.finished()

    def add(self, chunk: dict[str, Any]) -> None:
        if chunk.get("object") == "error":
            raise reply_error(chunk)
        self._ended = chunk is END_OF_STREAM
        self._usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            if choice.get("error"):
                raise reply_error(choice)
            delta = choice.get("delta") or {}
            self._finish = choice.get("finish_reason") or self._finish
            self._add_reasoning(delta)
            self._refused |= bool(delta.get("refusal"))
            self._add_text(delta.get("content") or delta.get("refusal") or "")
            for fragment in delta.get("tool_calls") or ():
                self._add_call(fragment)

    def _add_reasoning(self, delta: dict[str, Any]) -> None:
        for name in _REASONING_TEXTS:
            if isinstance(text := delta.get(name), str) and text:
                self._reasoning.setdefault(name, []).append(text)
        for name in _REASONING_LISTS:
            for piece in delta.get(name) or ():
                _add_piece(self._own.setdefault(name, []), piece)
        if delta.get("extra_content"):
            self._own["extra_content"] = delta["extra_content"]

    def _add_text(self, content: str | list[dict[str, Any]]) -> None:
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._feed(content)
        self._text.append(content)

    def _add_call(self, fragment: dict[str, Any]) -> None:
        index, call_id = fragment.get("index"), fragment.get("id") or ""
        function = fragment.get("function") or {}
        call = self._by_index.get(index)
        # Some servers give every call index 0, and only a new id or a second name tells them apart.
        if call is None or (function.get("name") and call.name and _is_another(call, call_id)):
            call = self._by_index[index] = _PartialCall()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or function.get("name") or ""
        call.arguments.append(json_text(function.get("arguments")))
        call.own |= {name: fragment[name] for name in _SIGNED if fragment.get(name)}

    def finished(self) -> Reply:
        if self._finish is None and self._ended:
            raise VendorError("unavailable", NO_FINISH, billed=True)
        if self._finish in _UNFINISHED:
            raise broken_off()
        own = {name: "".join(pieces) for name, pieces in self._reasoning.items()} | self._own
        if "reasoning_details" in own:
            own.pop("reasoning", None)  # The details hold the same text.
        parts = [Part("".join(self._text)), *(call.part() for call in self._calls)]
        message = message_of([Part(None, own), *parts] if own else parts, self._vendor)
        finish = "refusal" if self._refused else _FINISHES.get(self._finish or "", "stop")
        return Reply(message, finish, _tokens(self._usage), cost_of(self._usage))


def _is_another(call: _PartialCall, call_id: str) -> bool:
    if call_id:
        return call_id != call.id
    with suppress(ValueError):
        return isinstance(from_json("".join(call.arguments)), dict)
    return False


def _add_piece(blocks: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """A stream cuts a block of reasoning up, but its signature holds only for the whole."""
    last = blocks[-1] if blocks else None
    is_open = last and not (last.get("signature") or last.get("data") or piece.get("data"))
    if not (last and is_open) or any(last.get(it) != piece.get(it) for it in ("type", "index")):
        blocks.append(dict(piece))
        return
    for name, value in piece.items():
        if name in ("text", "summary", "thinking") and isinstance(value, str):
            last[name] = (last.get(name) or "") + value
        elif value:
            last[name] = value


def _tokens(usage: dict[str, Any]) -> Tokens:
    details = usage.get("prompt_tokens_details") or {}
    return Tokens(
        input=usage.get("prompt_tokens") or 0,
        cached_input=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
        output=output_of(usage, "prompt_tokens", "completion_tokens"),
    )
