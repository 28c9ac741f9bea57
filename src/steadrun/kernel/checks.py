"""Asking for a check, and reading what it found."""

from pydantic import JsonValue

from steadrun.events.checks import CheckReturned, CheckStarted
from steadrun.kernel import endings
from steadrun.kernel.commands import Check, Command, Note
from steadrun.projections.state import RunState

PASSED = CheckReturned()


def consult(
    state: RunState, check: str, subject: object = "", /, **question: JsonValue
) -> Check | CheckReturned:
    """Return what the check found about this subject, or else the command that makes it."""
    latest, finding = state.progress.findings.get(check, (None, None))
    if latest != str(subject):
        return Check(CheckStarted(check=check, subject=str(subject)), question)
    return finding if isinstance(finding, CheckReturned) else PASSED


def police(state: RunState) -> Command | None:
    """Ask the policies that may end a run, before each round."""
    if not state.profile.has_policy("round"):
        return None
    found = consult(state, "round", state.spend.rounds + len(state.progress.steps))
    if isinstance(found, Check):
        return found
    if stop := objection_in(found):
        return Note(
            stop.ending() if found.problem else stop.ending_with_tally(state.progress.tools_used)
        )
    return None


def objection_in(found: CheckReturned) -> endings.Stop | None:
    if found.problem:
        return endings.check_failed("policy", found.problem)
    if found.value:
        return endings.Stop("blocked", "policy", "permission-denied", str(found.value))
    return None
