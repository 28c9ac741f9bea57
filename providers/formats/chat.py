"""The Chat Completions format, as OpenAI, DeepSeek, Ollama and compatible servers speak it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pydantic_core import to_json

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
from steadrun.providers.formats.bodies import (
    arguments_text,
    body_of,
    declaration,
    json_text,
    output_of,
)
from steadrun.providers.formats.parts import Part, message_of, parts_of
from steadrun.providers.formats.schemas import openai_format, with_prompt
from steadrun.providers.http_errors import broken_off, reply_error
from steadrun.providers.model import OnText, Reply
from steadrun.providers.vendors import name_of

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refusal"}
_UNFINISHED = (None, "error", "insufficient_system_resource")


def request_body(request: ModelRequest, vendor: str, stream: bool) -> bytes:
    preamble, sampling = request.preamble, request.preamble.sampling
    instructions, shape = preamble.instructions, None
    if preamble.output:
        shape = {"type": "json_schema", "json_schema": openai_format(preamble.output)}
        if vendor == "deepseek":
            shape = {"type": "json_object"}
        if vendor != "openai-chat":
            # Their models see a schema only if it is in the prompt.
            instructions = with_prompt(instructions, preamble.output)
    tools = [{"type": "function", "function": declaration(spec)} for spec in preamble.tools]
    limit = "max_completion_tokens" if vendor == "openai-chat" else "max_tokens"
    options = {
        "model": name_of(request.model),
        # Left out, not forbidden by `tool_choice`, which several compatible servers ignore.
        "tools": tools if tools and request.allow_tools else None,
        "response_format": shape,
        "temperature": sampling.temperature,
        "reasoning_effort": sampling.reasoning_effort,
        limit: request.max_output_tokens,
        "stream": stream,
        "stream_options": {"include_usage": True} if stream else None,
    }
    messages = request.messages.encoded(_encoder(vendor))
    if instructions:
        messages.insert(0, to_json({"role": "system", "content": instructions}))
    return body_of(options, "messages", messages)


@cache
def _encoder(vendor: str) -> Callable[[Message], bytes]:
    return partial(_encoded, vendor)


def _encoded(vendor: str, message: Message) -> bytes:
    match message:
        case UserMessage(attachments=()):
            return to_json({"role": "user", "content": message.text})
        case UserMessage():
            content = [*map(_attached, message.attachments), {"type": "text", "text": message.text}]
            return to_json({"role": "user", "content": content})
        case ToolMessage():
            return to_json(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            )
    return to_json(_assistant(vendor, message))


def _assistant(vendor: str, message: AssistantMessage) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": "assistant", "content": message.text}
    if vendor == "deepseek":
        # It demands the field once tools are in play, and takes an empty one on others' turns.
        fields["reasoning_content"] = ""
    for part in parts_of(message, vendor):
        fields |= part.own
    if message.tool_calls:
        fields["content"] = message.text or None
        fields["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments_text(call)},
            }
            for call in message.tool_calls
        ]
    return fields


def _attached(file: Attachment) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(file)}}
    return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


class ChatReply:
    """Gathers a reply. A whole one is read as a stream of a single chunk."""

    def __init__(self, vendor: str, on_text: OnText | None) -> None:
        self._vendor = vendor
        self._reasoning_field = "reasoning" if vendor == "ollama" else "reasoning_content"
        self._reasoning = ""
        self._on_text = on_text
        self._text = ""
        self._calls: list[_PartialCall] = []
        self._by_index: dict[object, _PartialCall] = {}
        self._refused = False
        self._finish: str | None = None
        self._tokens = Tokens()

    def whole(self, body: dict[str, Any]) -> Reply:
        if body.get("error"):
            raise reply_error(body)
        choice = body["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        delta, finish = {**message, "tool_calls": calls}, choice.get("finish_reason") or "stop"
        self.add({**body, "choices": [{"delta": delta, "finish_reason": finish}]})
        return self.finished()

    def add(self, chunk: dict[str, Any]) -> None:
        if usage := chunk.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
            self._tokens = Tokens(
                input=usage.get("prompt_tokens") or 0,
                cached_input=cached or 0,
                cache_write=details.get("cache_write_tokens") or 0,
                output=output_of(usage, "prompt_tokens", "completion_tokens"),
            )
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            self._finish = choice.get("finish_reason") or self._finish
            self._reasoning += delta.get(self._reasoning_field) or ""
            self._refused |= bool(delta.get("refusal"))
            self._add_text(delta.get("content") or delta.get("refusal") or "")
            for fragment in delta.get("tool_calls") or ():
                self._add_call(fragment)

    def _add_text(self, content: str | list[dict[str, Any]]) -> None:
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        if content and self._on_text:
            self._on_text(len(self._text), content)
        self._text += content

    def _add_call(self, fragment: dict[str, Any]) -> None:
        index, call_id = fragment.get("index"), fragment.get("id") or ""
        function = fragment.get("function") or {}
        call = self._by_index.get(index)
        # Some servers give every call index 0, and only a new id tells them apart.
        if call is None or (function.get("name") and call.name and call_id not in ("", call.id)):
            call = self._by_index[index] = _PartialCall()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or function.get("name") or ""
        call.arguments += json_text(function.get("arguments"))

    def finished(self) -> Reply:
        if self._finish in _UNFINISHED:
            raise broken_off()
        parts = [Part(self._text), *(Part(ToolCall(**vars(call))) for call in self._calls)]
        if self._reasoning:
            parts.insert(0, Part(None, {self._reasoning_field: self._reasoning}))
        finish = "refusal" if self._refused else _FINISHES.get(self._finish or "", "stop")
        return Reply(message_of(parts, self._vendor), finish, self._tokens)
