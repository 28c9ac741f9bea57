"""What waits for a person as AG-UI's interrupts, and a client's answers as our requests."""

from typing import Any

from ag_ui.core import Interrupt, ResumeEntry

from steadrun.errors import Refused
from steadrun.kernel.signals import Answer, Approve, Cancel, Reject, Request, Resolve
from steadrun.projections.chat import call_id
from steadrun.projections.result import Pending

_TEXT, _YES_OR_NO = {"type": "string"}, {"type": "boolean"}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "approval": {
        "properties": {"approved": _YES_OR_NO, "editedArgs": {"type": "object"}, "reason": _TEXT},
        "required": ["approved"],
    },
    "in_doubt": {"properties": {"result": _TEXT, "retry": _YES_OR_NO, "fail": _YES_OR_NO}},
}


def interrupt_id(run_id: str, pending: str) -> str:
    return f"{run_id}#{pending}"


def interrupt_of(run_id: str, item: Pending) -> Interrupt:
    # A child's calls, and a tool's subtasks, are not among the thread's messages.
    call = item.id.partition("@")[0]
    is_shown = call.removeprefix("c").isdecimal()
    if item.kind == "question":
        asked = item.arguments["questions"]
        fields = {
            it["id"]: {**_TEXT, "title": it["question"], "examples": it["options"]} for it in asked
        }
        reason, schema = "input_required", {"properties": fields, "required": list(fields)}
        message = " ".join(it["question"] for it in asked)
    else:
        is_approval, schema = item.kind == "approval", _SCHEMAS[item.kind]
        reason = (
            "steadrun:in_doubt" if not is_approval else "tool_call" if is_shown else "confirmation"
        )
        message = f"{item.tool} {'needs approval' if is_approval else 'may have taken effect'}."
    return Interrupt(
        id=interrupt_id(run_id, item.id),
        reason=reason,
        message=" ".join(filter(None, [message, item.reason])),
        tool_call_id=call_id(run_id, call) if is_shown else None,
        response_schema={"type": "object", **schema},
        expires_at=item.due_at.isoformat() if item.due_at else None,
        metadata={"tool": item.tool, "arguments": item.arguments},
    )


def request_of(item: Pending, entry: ResumeEntry) -> Request:
    """To put an approval aside is to reject it. To put anything else aside is to give up."""
    if entry.status == "cancelled":
        return Reject(call=item.id) if item.kind == "approval" else Cancel()
    if not isinstance(payload := entry.payload, dict):
        raise Refused(f"the answer to {entry.interrupt_id} must be an object")
    if item.kind == "question":
        return Answer.of(call=item.id, answers=payload)
    if item.kind == "in_doubt":
        return Resolve.of(
            call=item.id, **{it: payload[it] for it in ("result", "retry", "fail") if it in payload}
        )
    if not isinstance(approved := payload.get("approved"), bool):
        raise Refused(f"the answer to {entry.interrupt_id} needs `approved`: true or false")
    if approved:
        return Approve.of(call=item.id, arguments=payload.get("editedArgs"))
    return Reject.of(call=item.id, reason=payload.get("reason"))
