"""Anthropic's Messages format."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, groupby
from operator import itemgetter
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
from steadrun.events.transcript import digest_of
from steadrun.providers.cards import Card
from steadrun.providers.formats import schemas
from steadrun.providers.formats.bodies import (
    BLANK,
    arguments_of,
    as_named,
    body_of,
    cost_of,
    declaration,
    given,
    items_json,
    json_text,
    maker_of,
)
from steadrun.providers.formats.parts import Part, TextFeed, message_of, parts_of
from steadrun.providers.http_errors import broken_off, reply_error
from steadrun.providers.model import OnText, Reply
from steadrun.providers.vendors import name_of

DEFAULT_MAX_TOKENS = 16_384
"""The vendor requires a limit."""
DEEP_MAX_TOKENS = {"xhigh": 64_000, "max": 64_000}
"""At these efforts, thinking alone can use the default up."""

_CACHE = {"type": "ephemeral"}
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}


@dataclass(frozen=True, slots=True)
class ClaudePreamble:
    system: str
    tools: list[dict[str, Any]]
    format: dict[str, Any] | None
    maker: str
    binding: str
    """A thinking block holds only under the system prompt and tools that it was made with."""


def preamble_of(request: ModelRequest) -> ClaudePreamble:
    system, shape = request.preamble.instructions, None
    if (output := request.preamble.output) and not (shape := schemas.claude_format(output)):
        system = schemas.with_prompt(system, output)
    tools = [declaration(spec, "input_schema") for spec in request.preamble.tools]
    maker = maker_of(request.model, "anthropic")
    return ClaudePreamble(system, tools, shape, maker, digest_of(to_json([system, tools])).hex())


def request_body(request: ModelRequest, preamble: ClaudePreamble, card: Card) -> bytes:
    effort, tools = request.preamble.sampling.reasoning_effort, preamble.tools
    may_call = tools and request.allow_tools
    if not tools:
        # A history with calls is refused unless tools are declared, as after a change of agent.
        called = dict.fromkeys(chain.from_iterable(request.messages.encoded(_called)))
        tools = [{"name": name, "input_schema": {"type": "object"}} for name in called]
    default = DEEP_MAX_TOKENS.get(effort or "", DEFAULT_MAX_TOKENS)
    wanted = request.preamble.sampling.max_output_tokens or default
    limit = min(filter(None, (wanted, request.max_output_tokens, card.max_output)))
    # One cache mark serves all the runs of an agent, and the other follows this conversation.
    system = [{"type": "text", "text": preamble.system, "cache_control": _CACHE}]
    options = {
        "model": name_of(request.model),
        "max_tokens": limit,
        "system": system if preamble.system.strip() else None,
        "cache_control": _CACHE,
        "tools": tools or None,
        "tool_choice": {"type": "none"} if tools and not may_call else None,
        "temperature": request.preamble.sampling.temperature,
        "top_p": request.preamble.sampling.top_p,
        "stop": request.preamble.sampling.stop,
        "thinking": {"type": "adaptive"} if effort else None,
        "output_config": given(effort=effort, format=preamble.format) or None,
        "stream": True,
    }
    encoded = request.messages.encoded(_encoder(preamble.maker, preamble.binding))
    if card.refuses("cache_control"):
        # Where the request as a whole takes no mark, its last block does.
        role, last = encoded[-1]
        encoded[-1] = role, b'%b,"cache_control":%b}' % (last[:-1], to_json(_CACHE))
    turns = (
        b'{"role":"%b","content":[%b]}' % (role, b",".join(blocks for _, blocks in group))
        for role, group in groupby(filter(itemgetter(1), encoded), key=itemgetter(0))
    )
    return body_of(as_named(options, request, card), "messages", turns)


def _called(message: Message) -> list[str]:
    return [c.name for c in message.tool_calls] if isinstance(message, AssistantMessage) else []


@lru_cache(maxsize=1024)
def _encoder(maker: str, binding: str) -> Callable[[Message], tuple[bytes, bytes]]:
    return partial(_encoded, maker, binding)


def _encoded(maker: str, binding: str, message: Message) -> tuple[bytes, bytes]:
    """Return its role and its blocks, as neighbours of one role share a turn."""
    match message:
        case UserMessage():
            text = {"type": "text", "text": message.text if message.text.strip() else BLANK}
            return b"user", items_json([*map(_attached, message.attachments), text])
        case ToolMessage():
            result = {
                "type": "tool_result",
                "tool_use_id": message.call_id,
                "content": message.text if message.text.strip() else BLANK,
                "is_error": message.is_error,
            }
            return b"user", to_json(result)
        case AssistantMessage():
            parts = parts_of(message, maker, binding)
            blocks = [block for block in map(_block, parts) if block]
            # A turn may not end in thought, as it would once its calls are stripped.
            while blocks and blocks[-1]["type"] not in ("text", "tool_use"):
                blocks.pop()
            return b"assistant", items_json(blocks)


def _block(part: Part) -> dict[str, Any] | None:
    match part.content:
        case ToolCall() as call:
            return {
                "type": "tool_use",
                "id": call.id,
                "name": call.name,
                "input": arguments_of(call),
            }
        case str(text):
            return {"type": "text", "text": text} if text.strip() else None
    return part.own


def _attached(file: Attachment) -> dict[str, Any]:
    source = {"type": "base64", "media_type": file.media_type, "data": file.data}
    return {
        "type": "image" if file.media_type.startswith("image/") else "document",
        "source": source,
    }


class MessagesReply:
    def __init__(self, preamble: ClaudePreamble, on_text: OnText | None) -> None:
        self._maker, self._binding = preamble.maker, preamble.binding
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._feed = TextFeed(on_text)
        self._blocks: dict[int, dict[str, Any]] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason: str | None = None

    def add(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "message_start":
                self._usage = given(**event["message"].get("usage") or {})
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                self._feed(block.get("text") or "")
            case "content_block_delta":
                delta = event["delta"]
                for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                    self._pieces.setdefault((event["index"], name), []).append(delta[name])
                self._feed(delta.get("text") or "")
            case "message_delta":
                self._usage |= given(**event.get("usage") or {})
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason

    def finished(self) -> Reply:
        for (index, name), pieces in self._pieces.items():
            self._blocks[index][name] = "".join([self._blocks[index].get(name) or "", *pieces])
        blocks = list(self._blocks.values())
        return self._reply(
            {"content": blocks, "usage": self._usage, "stop_reason": self._stop_reason}
        )

    def whole(self, body: dict[str, Any]) -> Reply:
        reply = self._reply(body)
        self._feed(reply.message.text)
        return reply

    def _reply(self, body: dict[str, Any]) -> Reply:
        if body.get("error"):
            raise reply_error(body)
        if not (reason := body["stop_reason"]):
            raise broken_off()
        usage = body.get("usage") or {}
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        tokens = Tokens(
            input=(usage.get("input_tokens") or 0) + read + written,
            cached_input=read,
            cache_write=written,
            output=usage.get("output_tokens") or 0,
        )
        # Such a reply must be discarded. It is paid for, so it counts as an empty one.
        blocks = [] if reason == "schema_enforcement_failed" else body["content"]
        parts = [part for part in map(_part, blocks) if part]
        message = message_of(parts, self._maker, self._binding)
        return Reply(message, _FINISHES.get(reason, "stop"), tokens, cost_of(usage))


def _part(block: dict[str, Any]) -> Part | None:
    match block["type"]:
        case "text":
            return Part(block["text"])
        case "tool_use":
            arguments = block.get("partial_json") or json_text(block.get("input"))
            return Part(ToolCall(id=block.get("id") or "", name=block["name"], arguments=arguments))
        case "thinking" if not block.get("signature"):
            # It was cut off, and would be refused.
            return None
    return Part(None, block)
