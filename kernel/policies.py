"""The policies that may end a run, asked before each round."""

from steadrun.kernel import endings
from steadrun.kernel.checks import consult
from steadrun.kernel.commands import Check, Command, Note
from steadrun.projections.state import RunState


def police(state: RunState) -> Command | None:
    if not state.profile.has_policy("round"):
        return None
    found = consult(state, "round", state.spend.rounds + len(state.progress.steps))
    if isinstance(found, Check):
        return found
    if found.problem:
        return Note(endings.check_failed("policy", found.problem).ending())
    if found.value:
        stop = endings.Stop("blocked", "policy", "permission-denied", str(found.value))
        return Note(stop.ending_with_tally(state.progress.tools_used))
    return None
