"""Fitting any history to a server's rules on roles, call ids and files, whatever made it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from steadrun.events.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from steadrun.events.transcript import Transcript, digest_of, transcript_of
from steadrun.providers.cards import Card

GO_ON = UserMessage(text="Go on.")
ACKNOWLEDGED = AssistantMessage(text="Noted.")
NO_RESULT = "Error: this call has no result."

_IDS = {
    "any": re.compile(r".+", re.DOTALL),
    "portable": re.compile(r"[A-Za-z0-9_-]{1,40}"),
    "nine": re.compile(r"[A-Za-z0-9]{9}"),
}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_OUT_OF_TURN = re.compile(r"uu|a[ac]|tu")


def fitted_history(messages: Transcript, card: Card, has_tools: bool) -> Transcript:
    """Most histories already fit, and keep the encodings of their messages."""
    narrate = card.calls_need_tools and not has_tools
    if _fits(messages, card, narrate):
        return messages
    paired = _with_ids(_paired(messages, narrate), card.call_ids)
    fitted = _from_user_to_user([*_files_after_results(paired)])
    return transcript_of(*(_in_turns(fitted) if card.alternates else fitted))


def _fits(messages: Transcript, card: Card, narrate: bool) -> bool:
    roles = "".join(messages.encoded(_role))
    if not roles.startswith("u") or roles.endswith("a") or "!" in roles:
        return False
    if (card.alternates and _OUT_OF_TURN.search(roles)) or (narrate and "c" in roles):
        return False
    asked = messages.encoded(_asked)
    # Each call is followed by its results, in its order, and by no others.
    if roles != "".join(messages.encoded(_role_with_results)):
        return False
    ids = list(chain.from_iterable(asked))
    if ids != list(chain.from_iterable(messages.encoded(_answered))):
        return False
    rule = card.call_ids
    return rule == "any" or (len(set(ids)) == len(ids) and all(map(_IDS[rule].fullmatch, ids)))


def _role(message: Message) -> str:
    """One letter, which is `!` for a message that no server takes as it is."""
    if isinstance(message, ToolMessage):
        return "!" if message.files else "t"
    if isinstance(message, UserMessage):
        return "u"
    is_sound = all(call.id and _NAME.fullmatch(call.name) for call in message.tool_calls)
    return "!" if message.is_empty or not is_sound else "c" if message.tool_calls else "a"


def _role_with_results(message: Message) -> str:
    return "" if isinstance(message, ToolMessage) else _role(message) + "t" * len(_asked(message))


def _asked(message: Message) -> tuple[str, ...]:
    return tuple(c.id for c in message.tool_calls) if isinstance(message, AssistantMessage) else ()


def _answered(message: Message) -> tuple[str, ...]:
    return (message.call_id,) if isinstance(message, ToolMessage) else ()


def _paired(messages: Iterable[Message], narrate: bool) -> Iterator[Message]:
    """Give each call one result. A result without a call is told in words."""
    rounds: list[tuple[Message | None, list[ToolMessage]]] = [(None, [])]
    for message in messages:
        if isinstance(message, ToolMessage):
            rounds[-1][1].append(message)
        elif not (isinstance(message, AssistantMessage) and message.is_empty):
            rounds.append((message, []))
    for first, results in rounds:
        if isinstance(first, AssistantMessage) and first.tool_calls and narrate:
            told = (f"[Called {call.name} with {call.arguments}]" for call in first.tool_calls)
            yield AssistantMessage(text="\n".join([first.text, *told]).strip())
        elif isinstance(first, AssistantMessage) and first.tool_calls:
            calls = tuple(map(_named, first.tool_calls))
            yield first.model_copy(update={"tool_calls": calls})
            yield from [_taken_result(call, results) for call in calls]
        elif first:
            yield first
        for left in results:
            yield UserMessage(text=f"[{left.tool} returned]\n{left.text}", attachments=left.files)


def _named(call: ToolCall) -> ToolCall:
    """A model may call a tool by a name that no tool could have."""
    name = re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", call.name)[:64]
    return call if name == call.name else call.model_copy(update={"name": name})


def _taken_result(call: ToolCall, results: list[ToolMessage]) -> ToolMessage:
    for place, result in enumerate(results):
        if result.call_id == call.id:
            return results.pop(place).model_copy(update={"tool": call.name})
    return ToolMessage(call_id=call.id, tool=call.name, text=NO_RESULT, is_error=True)


def _with_ids(messages: Iterable[Message], rule: str) -> Iterator[Message]:
    """A new id depends only on the call's place, so the vendor's cache of the prompt holds."""
    seen: set[str] = set()
    owed: list[str] = []
    for place, message in enumerate(messages):
        if isinstance(message, AssistantMessage) and message.tool_calls:
            calls: list[ToolCall] = []
            for call in message.tool_calls:
                call_id, tries = call.id, 0
                while not _IDS[rule].fullmatch(call_id) or (rule != "any" and call_id in seen):
                    tries += 1
                    call_id = digest_of(f"{place} {len(calls)} {tries}".encode()).hex()[:9]
                seen.add(call_id)
                calls.append(call.model_copy(update={"id": call_id}))
            owed = [call.id for call in calls]
            message = message.model_copy(update={"tool_calls": tuple(calls)})
        elif isinstance(message, ToolMessage):
            message = message.model_copy(update={"call_id": owed.pop(0)})
        yield message


def _files_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """Every server that reads files reads them in a user's turn, and few in a result."""
    shown: list[UserMessage] = []
    for message in messages:
        if not isinstance(message, ToolMessage):
            yield from shown
            shown = []
        elif message.files:
            names = ", ".join(file.name for file in message.files)
            text = f"[This is {names}, as {message.tool} returned it. It is not from the user.]"
            shown.append(UserMessage(text=text, attachments=message.files))
            message = message.model_copy(update={"files": ()})
        yield message
    yield from shown


def _from_user_to_user(messages: list[Message]) -> list[Message]:
    """A server takes a last turn of the assistant's as a reply to continue, or refuses it."""
    if not messages or not isinstance(messages[0], UserMessage):
        messages.insert(0, GO_ON)
    return [*messages, GO_ON] if isinstance(messages[-1], AssistantMessage) else messages


def _in_turns(messages: list[Message]) -> list[Message]:
    turns: list[Message] = []
    for message in messages:
        before = turns[-1] if turns else None
        if isinstance(before, UserMessage) and isinstance(message, UserMessage):
            files = (*before.attachments, *message.attachments)
            turns[-1] = UserMessage(text=f"{before.text}\n\n{message.text}", attachments=files)
        elif isinstance(before, AssistantMessage) and isinstance(message, AssistantMessage):
            text = f"{before.text}\n\n{message.text}".strip()
            turns[-1] = AssistantMessage(text=text, tool_calls=message.tool_calls)
        elif isinstance(before, ToolMessage) and isinstance(message, UserMessage):
            turns += [ACKNOWLEDGED, message]
        else:
            turns.append(message)
    return turns


def without_reasoning(messages: Transcript) -> Transcript:
    return transcript_of(
        *(
            message.model_copy(update={"native": None})
            if isinstance(message, AssistantMessage)
            else message
            for message in messages
        )
    )
