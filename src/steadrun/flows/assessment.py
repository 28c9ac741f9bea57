"""How far a result can be trusted to do what was asked."""

from typing import Literal

from steadrun.events.base import Value
from steadrun.flows.brief import Brief
from steadrun.flows.document import Flow
from steadrun.flows.manifests import matches
from steadrun.flows.validation import fault_in, spec_of
from steadrun.flows.wording import traits_of

Status = Literal["not-fulfilled", "partial", "uncertain", "fulfilled"]

REASONS: dict[str, tuple[Status, str]] = {
    "run_failed": ("not-fulfilled", "The run failed."),
    "no_success": ("not-fulfilled", "The run reported no success."),
    "missing_capabilities": ("partial", "Some capabilities have no block."),
    "generic_template": ("uncertain", "A step was not understood, and got a generic template."),
    "mock_model": ("uncertain", "The model was a mock, so nothing shows how a real one would do."),
    "rules_only": ("uncertain", "The model gave no task graph, so the rules read the request."),
    "unreviewed": ("uncertain", "No model has read what the flow gives on a sample."),
    "synthetic_sample": ("uncertain", "The sample input was invented."),
    "json_not_enabled": ("uncertain", "JSON was asked for, but the flow gives text."),
    "json_without_schema": ("uncertain", "JSON was asked for, but has no schema."),
    "text_became_json": ("uncertain", "Plain text was asked for, but the flow gives JSON."),
}
"""The gravest come first."""


class Reason(Value):
    code: str
    message: str


class Assessment(Value):
    status: Status
    reasons: tuple[Reason, ...]

    def lines(self) -> list[str]:
        return [f"Assessment: {self.status}", *(f"  {r.code}: {r.message}" for r in self.reasons)]


def assess(**facts: object) -> Assessment:
    """Each argument is a reason's code, and counts if it is true."""
    codes = sorted((code for code, holds in facts.items() if holds), key=list(REASONS).index)
    return Assessment(
        status=REASONS[codes[0]][0] if codes else "fulfilled",
        reasons=tuple(Reason(code=code, message=REASONS[code][1]) for code in codes),
    )


def json_doubts(flow: Flow, brief: Brief, request: str) -> dict[str, bool]:
    if fault_in(flow, brief.pool):
        return {}
    asking = [node for node in spec_of(flow, brief.pool).nodes if node.action == "generate"]
    shaped = [
        node
        for node in asking
        if node.config.get("output_schema") or any(wire.port == "schema" for wire in node.wires)
    ]
    loose = [node for node in asking if node.config.get("json_output") and node not in shaped]
    texts = [request, *(node.label for node in flow.nodes if node.label)]
    wanted = bool(matches(brief.rules.wants_json, request)) or any(
        traits_of(text, brief.rules).format == "json" for text in texts
    )
    return {
        "json_not_enabled": wanted and bool(asking) and not (shaped or loose),
        "json_without_schema": wanted and bool(loose),
        "text_became_json": not wanted and bool(shaped or loose),
    }
