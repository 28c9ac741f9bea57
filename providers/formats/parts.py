"""A reply as its vendor laid it out: text, calls and reasoning, in order.

A message's `text` and `tool_calls` are the truth. Its native data holds only what they lack: the
order, the length of each text, and the vendor's own fields, such as signatures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from steadrun.events.messages import AssistantMessage, Native, ToolCall
from steadrun.providers.model import OnText

UNSIGNED = "skip_thought_signature_validator"
"""Stands in for the signature of a call that Gemini did not make, or whose own was dropped."""
END_OF_STREAM: dict[str, Any] = {}
"""Stands for `[DONE]` among a stream's events."""


@dataclass(slots=True)
class Part:
    content: str | ToolCall | None
    """None for a part that is all the vendor's own, such as reasoning."""
    own: dict[str, Any] = field(default_factory=dict)


def message_of(parts: Sequence[Part], vendor: str, binding: str = "") -> AssistantMessage:
    """`binding` names whatever else must stay the same for the vendor to accept its own fields."""
    native = None
    if any(part.own for part in parts):
        layout: list[Any] = [_slot(part) for part in parts]
        native = Native(vendor=vendor, data={"binding": binding, "parts": layout})
    return AssistantMessage(
        text="".join(part.content for part in parts if isinstance(part.content, str)),
        tool_calls=tuple(part.content for part in parts if isinstance(part.content, ToolCall)),
        native=native,
    )


def _slot(part: Part) -> dict[str, Any]:
    if isinstance(part.content, str):
        return {"kind": "text", "length": len(part.content), "own": part.own}
    return {"kind": "call" if part.content else "own", "own": part.own}


def parts_of(message: AssistantMessage, vendor: str, binding: str = "") -> list[Part]:
    """Lay a message out again. Only its maker gets more than its text and its calls."""
    data: Any = message.native.data if message.native and message.native.vendor == vendor else None
    slots = data["parts"] if data and data["binding"] == binding else []
    text, calls = message.text, list(message.tool_calls)
    texts_left = sum(slot["kind"] == "text" for slot in slots)
    parts = []
    for slot in slots:
        if slot["kind"] == "text":
            texts_left -= 1
            # The last takes the rest, in case that scrubbing changed the length.
            length = slot["length"] if texts_left else len(text)
            parts.append(Part(text[:length], slot["own"]))
            text = text[length:]
        elif slot["kind"] == "own":
            parts.append(Part(None, slot["own"]))
        elif calls:
            parts.append(Part(calls.pop(0), slot["own"]))
    return [*parts, *([Part(text)] if text else []), *map(Part, calls)]


class TextFeed:
    """Passes a reply's text on as it comes, with its offset."""

    def __init__(self, on_text: OnText | None) -> None:
        self._on_text = on_text
        self._offset = 0

    def __call__(self, text: str) -> None:
        if text and self._on_text:
            self._on_text(self._offset, text)
        self._offset += len(text)
