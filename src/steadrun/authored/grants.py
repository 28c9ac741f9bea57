"""Whether an authored tool may make a subtask: by a grant, or else by a person's word."""

from dataclasses import replace
from datetime import UTC, datetime

from steadrun.authored.registry import SHORT, entry_of
from steadrun.authored.steps import call_of, place_of
from steadrun.authored.targets import ruling_on, targets_of
from steadrun.events.authored import GrantRequest
from steadrun.projections.calls import Call
from steadrun.projections.state import RunState
from steadrun.settings import load_settings
from steadrun.tools.context import ToolContext
from steadrun.tools.results import ToolError
from steadrun.tools.screening import Screening, unjudged


def with_grants(verdict: Screening, context: ToolContext) -> Screening:
    """Add the grants' word to a subtask's own screening."""
    try:
        request = _undecided(context)
    except Exception as error:
        return unjudged(error, context)
    if request is None:
        return verdict
    reason = f"{request.tool}@{request.revision[:SHORT]} asks for {', '.join(request.targets)}."
    return replace(
        verdict, approval=True, reason=f"{reason} {verdict.reason}".strip(), grants=request
    )


def _undecided(context: ToolContext) -> GrantRequest | None:
    store, run = place_of(context)
    call = call_of(run, context.call_id)
    asker = call_of(run, call.parent)
    if asker.revision is None:
        return None  # One of steadrun's own tools asks.
    standing = entry_of(store, asker.tool).revision(asker.revision).grants_at(datetime.now(UTC))
    decided = _decided_in_call(run, call, asker.revision)
    decided |= {target: grant.allow for target, grant in standing.items()}
    targets = targets_of(call, context)
    for target in targets:
        if ruling_on(target, decided) is False:
            raise ToolError(
                f"a person denied {asker.tool} the use of {target}.", "permission-denied"
            )
    # An approval with an edit is for the arguments that the person gave.
    missing = tuple(target for target in targets if ruling_on(target, decided) is None)
    if call.approved or not missing:
        return None
    direct = run.setup.started.direct
    if (direct and direct.unattended) or load_settings().unattended:
        message = f"{asker.tool} has no grant for {', '.join(missing)}, and nobody is there to ask."
        raise ToolError(message, "permission-denied")
    return GrantRequest(tool=asker.tool, revision=asker.revision, targets=missing)


def _decided_in_call(run: RunState, call: Call, revision: str) -> dict[str, bool]:
    """A plain approval or rejection holds until the call that the model or the user made ends."""
    return {
        target: other.approved
        for other in run.calls
        if other.root == call.root and other.id != call.id and (other.approved or other.denied)
        if other.screening and (asked := other.screening.grants) and asked.revision == revision
        for target in asked.targets
    }
