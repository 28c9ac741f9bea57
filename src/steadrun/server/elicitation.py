"""Asking the person behind an MCP client about a pending call, past the client's model."""

import json
from dataclasses import dataclass
from typing import Any

from mcp import types

from steadrun.events.transcript import digest_of
from steadrun.kernel.signals import Answer, Approve, CallRequest, Reject, Resolve
from steadrun.projections.result import Pending

PERSON = "the MCP client's user"
TOOK_EFFECT, RUN_AGAIN, FAILED = "It took effect", "It did not: run it again", "Mark it as failed"


@dataclass(frozen=True)
class Form:
    run_id: str
    item: Pending
    edit: dict[str, Any] | None = None
    """Arguments that the client's model proposes in place of the call's own."""

    @property
    def key(self) -> str:
        """An answer counts only for the very words that were shown."""
        return digest_of(self.params.model_dump_json().encode()).hex()

    @property
    def params(self) -> types.ElicitRequestFormParams:
        item = self.item
        shown = json.dumps(item.arguments if self.edit is None else self.edit, ensure_ascii=False)
        call = f"Call {item.id} of run {self.run_id}, {item.tool}({shown}),"
        fields: dict[str, Any]
        if item.kind == "approval":
            message, required = f"{call} needs your approval.", ["approve"]
            fields = {"approve": {"type": "boolean", "title": "Let it run"}}
            fields["reason"] = {"type": "string", "title": "Reason, if you reject"}
        elif item.kind == "in_doubt":
            message, required = f"{call} is in doubt. Find out whether it took effect.", ["verdict"]
            fields = {"verdict": {"type": "string", "enum": [TOOK_EFFECT, RUN_AGAIN, FAILED]}}
            fields["result"] = {"type": "string", "title": "What it returned"}
        else:
            message = f"Run {self.run_id} has a question ({item.id})."
            fields = {
                asked["id"]: {
                    "type": "string",
                    "title": asked["question"],
                    "description": " | ".join(asked["options"]),
                }
                for asked in item.arguments["questions"]
            }
            required = list(fields)
        return types.ElicitRequestFormParams(
            message=" ".join(filter(None, [message, item.reason])),
            requested_schema={"type": "object", "properties": fields, "required": required},
        )

    def request_from(self, reply: object) -> CallRequest | None:
        """Return None unless the person decided. A form put aside leaves the run waiting."""
        if not isinstance(reply, types.ElicitResult) or reply.action != "accept":
            return None
        given, signed = reply.content or {}, {"call": self.item.id, "by": PERSON}
        if self.item.kind == "question":
            return Answer.of(answers=given, **signed)
        if self.item.kind == "approval":
            if given.get("approve") is True:
                return Approve.of(arguments=self.edit, **signed)
            is_no = given.get("approve") is False
            return Reject.of(reason=given.get("reason") or None, **signed) if is_no else None
        verdicts: dict[str, dict[str, object]] = {
            TOOK_EFFECT: {"result": given.get("result") or "done"},
            RUN_AGAIN: {"retry": True},
            FAILED: {"fail": True},
        }
        verdict = verdicts.get(str(given.get("verdict")))
        return Resolve.of(**verdict, **signed) if verdict else None
