"""Prompts and replies in the shape of the GenAI conventions, for those who opt in."""

import json
from collections.abc import Iterable
from typing import Any

from steadrun.events.messages import AssistantMessage, Message, ToolMessage

MAX_CHARACTERS = 8000
"""For each attribute. Collectors refuse large requests, and the log has the whole text."""
MAX_MESSAGES = 20


def cut(text: str, limit: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit} more)"


def instructions_json(text: str) -> str:
    return json.dumps([{"type": "text", "content": cut(text)}], ensure_ascii=False)


def messages_json(messages: Iterable[Message], **extra: str) -> str:
    latest = list(messages)[-MAX_MESSAGES:]
    limit = MAX_CHARACTERS // max(1, len(latest))
    return json.dumps([{**_shaped(one, limit), **extra} for one in latest], ensure_ascii=False)


def _shaped(message: Message, limit: int) -> dict[str, Any]:
    text = cut(message.text, limit)
    if isinstance(message, ToolMessage):
        response = {"type": "tool_call_response", "id": message.call_id, "response": text}
        return {"role": "tool", "parts": [response]}
    parts = [{"type": "text", "content": text}] if text else []
    if not isinstance(message, AssistantMessage):
        return {"role": "user", "parts": parts}
    for call in message.tool_calls:
        arguments = cut(call.arguments, limit // len(message.tool_calls))
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}
        )
    return {"role": "assistant", "parts": parts}
