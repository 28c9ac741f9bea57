"""What the bodies of all requests have in common."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json, to_json

from steadrun.events.messages import AssistantMessage, Message, ToolCall, ToolMessage
from steadrun.events.profile import ToolSpec
from steadrun.events.transcript import Transcript, digest_of, transcript_of

BLANK = "(empty)"
"""Stands in for blank text, where a vendor refuses that."""

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def body_of(options: Mapping[str, Any], key: str, items: Iterable[bytes]) -> bytes:
    """Join options, without those that are None, and a list of items that are JSON already."""
    head = to_json(given(**options))
    return b'%b,"%b":[%b]}' % (head[:-1], key.encode(), b",".join(filter(None, items)))


def items_json(items: list[dict[str, Any]]) -> bytes:
    """Encode a piece of a list."""
    return to_json(items)[1:-1]


def declaration(spec: ToolSpec, schema_key: str = "parameters") -> dict[str, Any]:
    return {"name": spec.name, "description": spec.description, schema_key: spec.parameters}


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a history with broken arguments, even those that their own model wrote."""
    try:
        arguments = from_json(call.arguments, allow_inf_nan=False)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def arguments_text(call: ToolCall) -> str:
    return call.arguments if arguments_of(call) else "{}"


def json_text(value: object) -> str:
    """Some servers send JSON as text, and others as a value."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def with_portable_ids(messages: Transcript) -> Transcript:
    """Replace the call ids that repeat between turns or have odd characters."""
    ids = [call_id for ids in messages.encoded(_portable_ids) for call_id in ids]
    if all(ids) and len(set(ids)) == len(ids):
        return messages
    seen: set[str] = set()
    renamed: dict[str, str] = {}
    rewritten: list[Message] = []
    for place, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            renamed = {
                call.id: f"call_{digest_of(f'{place} {call.id}'.encode()).hex()}"
                for call in message.tool_calls
                if call.id in seen or not _PORTABLE_ID.fullmatch(call.id)
            }
            seen.update(call.id for call in message.tool_calls)
            calls = (
                call.model_copy(update={"id": renamed.get(call.id, call.id)})
                for call in message.tool_calls
            )
            message = message.model_copy(update={"tool_calls": tuple(calls)})
        elif isinstance(message, ToolMessage) and message.call_id in renamed:
            message = message.model_copy(update={"call_id": renamed[message.call_id]})
        rewritten.append(message)
    return transcript_of(*rewritten)


def _portable_ids(message: Message) -> list[str]:
    """An id that is not portable comes back blank."""
    calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
    return [call.id if _PORTABLE_ID.fullmatch(call.id) else "" for call in calls]


def output_of(usage: dict[str, Any], read: str, written: str) -> int:
    """Some servers count reasoning apart from the output. It is billed as output all the same."""
    output, total = usage.get(written) or 0, usage.get("total_tokens") or 0
    reasoning = (usage.get(f"{written}_details") or {}).get("reasoning_tokens") or 0
    apart = reasoning if reasoning > output else 0
    return int(max(output + apart, total - usage[read] if usage.get(read) else 0))
