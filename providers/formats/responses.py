"""OpenAI's Responses format. Nothing is stored at the vendor, so reasoning travels encrypted."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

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
    arguments_text,
    as_named,
    body_of,
    cost_of,
    declaration,
    given,
    items_json,
    json_text,
    maker_of,
    output_of,
)
from steadrun.providers.formats.parts import Part, TextFeed, message_of, parts_of
from steadrun.providers.formats.schemas import openai_format
from steadrun.providers.http_errors import broken_off, reply_error
from steadrun.providers.model import OnText, Reply
from steadrun.providers.vendors import name_of


def request_body(request: ModelRequest, card: Card) -> bytes:
    preamble, sampling, output = (
        request.preamble,
        request.preamble.sampling,
        request.preamble.output,
    )
    tools = [{"type": "function", **declaration(spec), "strict": False} for spec in preamble.tools]
    options = {
        "model": name_of(request.model),
        "instructions": preamble.instructions or None,
        "tools": tools or None,
        "tool_choice": "none" if tools and not request.allow_tools else None,
        "text": output and {"format": {"type": "json_schema", **openai_format(output)}},
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "reasoning": given(effort=sampling.reasoning_effort) or None,
        "include": ["reasoning.encrypted_content"] if card.efforts else None,
        "max_output_tokens": request.max_output_tokens,
        "prompt_cache_key": preamble.digest.hex(),
        "store": False,
        "stream": True,
    }
    items = request.messages.encoded(_encoder(maker_of(request.model, "openai")))
    return body_of(as_named(options, request, card), "input", items)


@cache
def _encoder(maker: str) -> Callable[[Message], bytes]:
    return partial(_encoded, maker)


def _encoded(maker: str, message: Message) -> bytes:
    items: list[dict[str, Any]]
    match message:
        case UserMessage(attachments=()):
            items = [{"role": "user", "content": message.text}]
        case UserMessage():
            text = {"type": "input_text", "text": message.text}
            items = [{"role": "user", "content": [*map(_attached, message.attachments), text]}]
        case ToolMessage():
            kind = "function_call_output"
            items = [{"type": kind, "call_id": message.call_id, "output": message.text}]
        case AssistantMessage():
            parts = [part for part in parts_of(message, maker) if part.content != ""]
            # Reasoning is refused without the item that followed it.
            while parts and parts[-1].content is None:
                parts.pop()
            items = [_item(part) for part in parts]
    return items_json(items)


def _item(part: Part) -> dict[str, Any]:
    match part.content:
        case ToolCall() as call:
            fields = {"call_id": call.id, "name": call.name, "arguments": arguments_text(call)}
            return {"type": "function_call", **fields, **part.own}
        case str(text) if "id" in part.own:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            fixed = {"type": "message", "role": "assistant", "status": "completed"}
            return {**fixed, "content": content, **part.own}
        case str(text):
            return {"role": "assistant", "content": text, **part.own}
    return part.own


def _attached(file: Attachment) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": data_url(file)}


class ResponsesReply:
    """Gathers a reply. In a stream, the deltas are only for show: whole items follow them."""

    def __init__(self, model: str, on_text: OnText | None) -> None:
        self._maker, self._feed = maker_of(model, "openai"), TextFeed(on_text)
        self._items: list[dict[str, Any]] = []
        self._response: dict[str, Any] | None = None

    def add(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._feed(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]
            case "error":
                raise reply_error(event)

    def finished(self) -> Reply:
        if self._response is None:
            raise broken_off()
        # The last event repeats the items, or none of them, or adds one that was cut off.
        rest = (self._response.get("output") or [])[len(self._items) :]
        return self._reply({**self._response, "output": [*self._items, *rest]})

    def whole(self, body: dict[str, Any]) -> Reply:
        reply = self._reply(body)
        self._feed(reply.message.text)
        return reply

    def _reply(self, body: dict[str, Any]) -> Reply:
        if body.get("error"):
            raise reply_error(body)
        if body.get("status") not in ("completed", "incomplete", None):
            raise broken_off()
        items, usage = body["output"], body.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        tokens = Tokens(
            input=usage.get("input_tokens") or 0,
            cached_input=details.get("cached_tokens") or 0,
            cache_write=details.get("cache_write_tokens") or 0,
            output=output_of(usage, "input_tokens", "output_tokens"),
        )
        return Reply(message_of(_parts(items), self._maker), _finish(body), tokens, cost_of(usage))


def _parts(items: list[dict[str, Any]]) -> list[Part]:
    reasoning = [item for item in items if item["type"] == "reasoning"]
    # Reasoning without its content would be looked up by id, and nothing is stored. The ids of
    # other items tie them to their reasoning, so they go back with it or not at all.
    replayable = bool(reasoning) and all(
        item.get("encrypted_content") or item.get("content") for item in reasoning
    )
    parts = []
    for item in items:
        own = given(id=item.get("id") if replayable else None, phase=item.get("phase"))
        if item["type"] == "message":
            pieces = (piece.get("text") or piece.get("refusal") or "" for piece in item["content"])
            parts.append(Part("".join(pieces), own))
        elif item["type"] == "function_call":
            call_id, arguments = item.get("call_id") or "", json_text(item.get("arguments"))
            parts.append(Part(ToolCall(id=call_id, name=item["name"], arguments=arguments), own))
        elif item["type"] == "reasoning" and replayable:
            parts.append(Part(None, given(**{**item, "status": None})))
    return parts


def _finish(body: dict[str, Any]) -> Finish:
    messages = (item for item in body["output"] if item["type"] == "message")
    refused = any(piece.get("type") == "refusal" for item in messages for piece in item["content"])
    if refused or (body.get("incomplete_details") or {}).get("reason") == "content_filter":
        return "refusal"
    return "length" if body.get("status") == "incomplete" else "stop"
