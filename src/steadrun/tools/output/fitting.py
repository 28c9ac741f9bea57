"""Cutting a result to its share of the model's context."""

from steadrun.tools.context import ToolContext
from steadrun.tools.results import ToolOutput
from steadrun.wording import counted

LIMIT = 16_000
HEAD_SHARE = 0.8
NOTICE_CHARACTERS = 90
MAX_FULL_CHARACTERS = 600_000


def room_in(context: ToolContext) -> int:
    return min(context._quota.characters, LIMIT)


def pointer(context: ToolContext, offset: int = 0) -> str:
    """How the model gets at the rest. An agent without `meta_output` is not sent to it."""
    if context._profile and not context._profile.tool("meta_output"):
        return "ask for less"
    return f'meta_output(call="{context.call_id}", offset={offset})'


def clip(text: str, room: int, remedy: str) -> str:
    """Keep the head and the tail, on line boundaries where lines are short enough."""
    if len(text) <= room:
        return text
    kept = max(min(room - NOTICE_CHARACTERS, LIMIT // 2), 10)
    head_size = int(kept * HEAD_SHARE)
    head, tail = text[:head_size], text[head_size - kept :]
    if (end := head.rfind("\n")) > len(head) // 2:
        head = head[:end]
    if 0 <= (start := tail.find("\n")) < len(tail) // 2:
        tail = tail[start + 1 :]
    omitted = text[len(head) : len(text) - len(tail)].strip("\n").count("\n") + 1
    return f"{head}\n[{counted(omitted, 'line')} omitted: {remedy}]\n{tail}"


def fitted(text: str, context: ToolContext) -> ToolOutput:
    text = context._scrub.text(text)
    shown = clip(text, room_in(context), pointer(context))
    return ToolOutput(shown, full=None if shown == text else bounded(text))


def bounded(text: str) -> str:
    """What the log keeps of an output."""
    if len(text) <= MAX_FULL_CHARACTERS:
        return text
    half = MAX_FULL_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters were not kept]\n{text[-half:]}"
