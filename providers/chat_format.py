"""The Chat Completions wire format: requests out, whole and streamed replies in."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from steadrun.events.messages import (
    AssistantMessage,
    Finish,
    Message,
    Tokens,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from steadrun.events.request import ModelRequest
from steadrun.providers.model import OnText, Reply, VendorError

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refusal"}


def request_body(request: ModelRequest, stream: bool) -> bytes:
    preamble, sampling = request.preamble, request.preamble.sampling
    tools = [
        {
            "type": "function",
            "function": spec.model_dump(include={"name", "description", "parameters"}),
        }
        for spec in preamble.tools
    ]
    options = {
        "model": request.model.partition(":")[2],
        # Left out, not forbidden by `tool_choice`, which several compatible servers ignore.
        "tools": tools if tools and request.allow_tools else None,
        "temperature": sampling.temperature,
        "reasoning_effort": sampling.reasoning_effort,
        "max_completion_tokens": request.max_output_tokens,
        "stream": stream,
        "stream_options": {"include_usage": True} if stream else None,
    }
    messages = request.messages.encoded(_encoded)
    if preamble.instructions:
        messages.insert(0, to_json({"role": "system", "content": preamble.instructions}))
    head = to_json({name: value for name, value in options.items() if value is not None})
    return b'%b,"messages":[%b]}' % (head[:-1], b",".join(messages))


def _encoded(message: Message) -> bytes:
    match message:
        case UserMessage():
            return to_json({"role": "user", "content": message.text})
        case ToolMessage():
            return to_json(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            )
        case AssistantMessage(tool_calls=()):
            return to_json({"role": "assistant", "content": message.text})
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": _object_text(call.arguments)},
        }
        for call in message.tool_calls
    ]
    return to_json({"role": "assistant", "content": message.text or None, "tool_calls": calls})


def _object_text(arguments: str) -> str:
    """Servers refuse a history with broken arguments, even those that their own model wrote."""
    try:
        return arguments if isinstance(from_json(arguments, allow_inf_nan=False), dict) else "{}"
    except ValueError:
        return "{}"


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


class ChatReply:
    """Gathers a reply. A whole one is read as a stream of a single chunk."""

    def __init__(self, on_text: OnText | None) -> None:
        self._on_text = on_text
        self._text = ""
        self._calls: list[_PartialCall] = []
        self._by_index: dict[object, _PartialCall] = {}
        self._refused = False
        self._finish: str | None = None
        self._tokens = Tokens()

    def whole(self, body: dict[str, Any]) -> Reply:
        choice = body["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        delta, finish = {**message, "tool_calls": calls}, choice.get("finish_reason") or "stop"
        self.add({**body, "choices": [{"delta": delta, "finish_reason": finish}]})
        return self.finished()

    def add(self, chunk: dict[str, Any]) -> None:
        if usage := chunk.get("usage"):
            self._tokens = Tokens(
                input=usage.get("prompt_tokens") or 0,
                cached_input=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
                output=usage.get("completion_tokens") or 0,
            )
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            self._finish = choice.get("finish_reason") or self._finish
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
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def finished(self) -> Reply:
        if self._finish in (None, "error"):
            raise VendorError("unavailable", "the reply broke off before its end")
        calls = tuple(ToolCall(**vars(call)) for call in self._calls)
        finish = "refusal" if self._refused else _FINISHES.get(self._finish or "", "stop")
        return Reply(AssistantMessage(text=self._text, tool_calls=calls), finish, self._tokens)
