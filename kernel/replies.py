"""Making a model's reply fit to record."""

from steadrun.events.messages import AssistantMessage
from steadrun.events.request import ModelRequest


def with_distinct_ids(message: AssistantMessage, request: ModelRequest) -> AssistantMessage:
    """Replace blank and repeated call ids, so that each result pairs with one call."""
    taken = {call.id for call in message.tool_calls}
    if len(taken) == len(message.tool_calls) and all(map(str.strip, taken)):
        return message
    seen: set[str] = set()
    calls = []
    for index, call in enumerate(message.tool_calls):
        usable = call.id.strip() and call.id not in seen
        seen.add(call.id)
        replacement = f"call_{request.hash[:16]}_{index}"
        calls.append(call if usable else call.model_copy(update={"id": replacement}))
    return message.model_copy(update={"tool_calls": tuple(calls)})
