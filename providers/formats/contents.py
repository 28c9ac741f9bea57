"""Gemini's generateContent format."""

from collections.abc import Callable
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import Any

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
from steadrun.providers.formats.bodies import (
    BLANK,
    arguments_of,
    declaration,
    given,
    json_text,
    maker_of,
    with_extra,
)
from steadrun.providers.formats.parts import UNSIGNED, Part, TextFeed, message_of, parts_of
from steadrun.providers.formats.schemas import gemini_schema
from steadrun.providers.http_errors import broken_off, reply_error
from steadrun.providers.model import OnText, Reply, VendorError

SIGNATURE = "thoughtSignature"

_THINKING_BUDGETS = {"minimal": 512, "low": 2048, "medium": 8192, "high": 24_576}
_FINISHES: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_BOTCHED = {
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
    "OTHER",
}


def request_body(request: ModelRequest) -> dict[str, Any]:
    preamble, output = request.preamble, request.preamble.output
    tools = [declaration(spec, "parametersJsonSchema") for spec in preamble.tools]
    encoded = filter(
        itemgetter(1), request.messages.encoded(_encoder(maker_of(request.model, "gemini")))
    )
    contents = [
        {"role": role.partition(" ")[0], "parts": [part for _, parts in group for part in parts]}
        for role, group in groupby(encoded, key=itemgetter(0))
    ]
    generation = given(
        temperature=preamble.sampling.temperature,
        topP=preamble.sampling.top_p,
        seed=preamble.sampling.seed,
        stopSequences=preamble.sampling.stop and list(preamble.sampling.stop),
        maxOutputTokens=request.max_output_tokens,
        thinkingConfig=_thinking(request),
        responseMimeType=output and "application/json",
        responseJsonSchema=output and gemini_schema(output),
    )
    no_calls = {"functionCallingConfig": {"mode": "NONE"}}
    system = {"parts": [{"text": preamble.instructions}]}
    body = given(
        contents=contents,
        systemInstruction=system if preamble.instructions else None,
        tools=[{"functionDeclarations": tools}] if tools else None,
        toolConfig=no_calls if tools and not request.allow_tools else None,
        generationConfig=generation or None,
    )
    return with_extra(body, request)


def _thinking(request: ModelRequest) -> dict[str, Any] | None:
    if (effort := request.preamble.sampling.reasoning_effort) is None:
        return None
    if "gemini-2." in request.model and effort in _THINKING_BUDGETS:
        return {"thinkingBudget": _THINKING_BUDGETS[effort]}
    return {"thinkingLevel": effort.upper()}


@cache
def _encoder(maker: str) -> Callable[[Message], tuple[str, list[dict[str, Any]]]]:
    return partial(_encoded, maker)


def _encoded(maker: str, message: Message) -> tuple[str, list[dict[str, Any]]]:
    """Return its role and its parts. The results of one turn's calls have a turn to themselves."""
    match message:
        case UserMessage():
            files = [
                {"inlineData": {"mimeType": file.media_type, "data": file.data}}
                for file in message.attachments
            ]
            return "user", [*files, {"text": message.text or BLANK}]
        case ToolMessage():
            response = {"error" if message.is_error else "output": message.text}
            result = {"id": message.call_id, "name": message.tool, "response": response}
            return "user results", [{"functionResponse": result}]
        case AssistantMessage():
            laid_out = parts_of(message, maker)
            parts = [_wire_part(part) for part in laid_out if part.content or part.own]
            if first_call := next((part for part in parts if "functionCall" in part), None):
                first_call.setdefault(SIGNATURE, UNSIGNED)
            return "model", parts


def _wire_part(part: Part) -> dict[str, Any]:
    match part.content:
        case ToolCall() as call:
            fields = {"id": call.id, "name": call.name, "args": arguments_of(call)}
            return {"functionCall": fields, **part.own}
        case str(text):
            return {"text": text, **part.own}
    return part.own


class ContentsReply:
    """Gathers a reply. A whole one is a stream of a single chunk."""

    def __init__(self, model: str, on_text: OnText | None) -> None:
        self._maker, self._feed = maker_of(model, "gemini"), TextFeed(on_text)
        self._parts: list[Part] = []
        self._usage: dict[str, Any] = {}
        self._reason: str | None = None
        self._blocked = False

    def add(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error"):
            raise reply_error(chunk)
        self._usage |= given(**chunk.get("usageMetadata") or {})
        self._blocked |= bool((chunk.get("promptFeedback") or {}).get("blockReason"))
        for candidate in (chunk.get("candidates") or ())[:1]:
            self._reason = candidate.get("finishReason") or self._reason
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._add_part(part)

    def _add_part(self, part: dict[str, Any]) -> None:
        own = {SIGNATURE: part[SIGNATURE]} if part.get(SIGNATURE) else {}
        if call := part.get("functionCall"):
            arguments = json_text(call.get("args") or {})
            made = ToolCall(id=call.get("id") or "", name=call["name"], arguments=arguments)
            self._parts.append(Part(made, own))
        elif part.get("thought") or "text" not in part:
            if own:
                self._parts.append(Part(None, part))
        else:
            self._feed(part["text"])
            last = self._parts[-1] if self._parts else None
            # A signed part may not be merged with another.
            if last and isinstance(last.content, str) and not last.own and not own:
                last.content += part["text"]
            else:
                self._parts.append(Part(part["text"], own))

    def finished(self) -> Reply:
        finish: Finish
        parts = self._parts
        if self._blocked:
            finish = "refusal"
        elif self._reason in (None, "FINISH_REASON_UNSPECIFIED"):
            raise broken_off()
        elif self._reason == "MISSING_THOUGHT_SIGNATURE":
            raise VendorError(
                "invalid-input", "a thought signature is missing", stale_reasoning=True
            )
        elif self._reason in _BOTCHED:
            # It is paid for, so it counts as an empty reply, and the model is asked again.
            finish, parts = "stop", []
        else:
            # Every other reason names a filter.
            finish = _FINISHES.get(self._reason or "", "refusal")
        count = self._usage.get
        tokens = Tokens(
            input=count("promptTokenCount", 0) + count("toolUsePromptTokenCount", 0),
            cached_input=count("cachedContentTokenCount", 0),
            output=count("candidatesTokenCount", 0) + count("thoughtsTokenCount", 0),
        )
        return Reply(message_of(parts, self._maker), finish, tokens)
