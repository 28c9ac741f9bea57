"""The parameter guard: fits a request to what its model takes, and says what it changed."""

from dataclasses import replace

from steadrun.events.messages import AssistantMessage, Message, UserMessage
from steadrun.events.profile import Sampling
from steadrun.events.request import ModelRequest
from steadrun.events.transcript import Transcript, transcript_of
from steadrun.providers.cards import Card
from steadrun.providers.formats.schemas import with_prompt

DEFAULT_EFFORT = "medium"


def guarded(request: ModelRequest, card: Card) -> tuple[ModelRequest, list[str]]:
    changes: list[str] = []
    sampling = _sampling(request.preamble.sampling, card, changes)
    if changes:
        request = replace(request, preamble=replace(request.preamble, sampling=sampling))
    if card.max_output and (request.max_output_tokens or 0) > card.max_output:
        request = replace(request, output_cap=card.max_output)
        # What a budget could pay for is a ceiling, and nobody's wish.
        if (sampling.max_output_tokens or 0) > card.max_output:
            changes.append(f"lowered max_output_tokens to {card.max_output}")
    if not (card.images and card.pdfs) and any(request.messages.encoded(_has_attachments)):
        messages = (_readable(message, card, changes) for message in request.messages)
        request = replace(request, messages=transcript_of(*messages))
    return request, changes


def _sampling(wanted: Sampling, card: Card, changes: list[str]) -> Sampling:
    temperature, effort = wanted.temperature, wanted.reasoning_effort
    if temperature is not None:
        if card.max_temperature is None:
            temperature = None
            changes.append("dropped temperature")
        elif temperature > card.max_temperature:
            temperature = card.max_temperature
            changes.append(f"lowered temperature to {temperature:g}")
    if effort is not None and card.efforts is not None and effort not in card.efforts:
        usable = (choice for choice in (effort.lower(), DEFAULT_EFFORT) if choice in card.efforts)
        effort = next(usable, None)
        changes.append(
            f"set reasoning_effort to {effort}" if effort else "dropped reasoning_effort"
        )
    update = {"temperature": temperature, "reasoning_effort": effort}
    return wanted.model_copy(update=update) if changes else wanted


def _has_attachments(message: Message) -> bool:
    return isinstance(message, UserMessage) and bool(message.attachments)


def _readable(message: Message, card: Card, changes: list[str]) -> Message:
    """A fork or a session can bring a file to a model that was never checked for it."""
    if not isinstance(message, UserMessage):
        return message
    names = [file.name for file in message.attachments if not card.takes(file.media_type)]
    changes.extend(f"left out {name}" for name in names)
    notes = "".join(f"\n[{name} was attached, but you cannot read such files.]" for name in names)
    kept = tuple(file for file in message.attachments if card.takes(file.media_type))
    return UserMessage(text=message.text + notes, attachments=kept)


def with_enforceable_output(request: ModelRequest, card: Card) -> ModelRequest:
    """Move the answer's schema to the prompt, unless the vendor can enforce it here."""
    preamble, output = request.preamble, request.preamble.output
    if output is None:
        return request
    has_tools = bool(preamble.tools) and request.allow_tools
    native = card.structured == "always" or (card.structured == "without-tools" and not has_tools)
    if native and output.json_schema.get("type") == "object":
        return request
    instructions = with_prompt(preamble.instructions, output)
    return replace(request, preamble=replace(preamble, instructions=instructions, output=None))


def without_reasoning(messages: Transcript) -> Transcript:
    return transcript_of(
        *(
            message.model_copy(update={"native": None})
            if isinstance(message, AssistantMessage)
            else message
            for message in messages
        )
    )
