"""Asking for a check, and reading what it found."""

from pydantic import JsonValue

from steadrun.events.checks import CheckReturned, CheckStarted
from steadrun.kernel.commands import Check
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
