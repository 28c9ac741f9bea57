"""The gate on an answer. It stands before every ending that may hold a model's words."""

from steadrun.events.run import Nudged, RunEnded
from steadrun.kernel import endings
from steadrun.kernel.checks import consult
from steadrun.kernel.commands import Check, Command, Note
from steadrun.projections.progress import SENT_BACK
from steadrun.projections.state import RunState

MOST_SENT_BACK = 2
NUDGE = "That answer was not shown to the user. {reason}\nAnswer again."
STOPS = ("stop", "degrade")


def gated(state: RunState, command: Command) -> Command:
    ending = command.event if state.profile.gated and isinstance(command, Note) else None
    if not isinstance(ending, RunEnded) or _is_wordless(ending):
        return command
    question = ending.model_dump(mode="json", include={"status", "output", "value"})
    found = consult(state, "verdict", _subject(state), **question)
    if isinstance(found, Check):
        return found
    if not isinstance(verdict := found.value, dict):
        return Note(endings.check_failed("gate", str(found.problem)).ending())
    action, reason = verdict["action"], str(verdict["reason"])
    if action == "pass":
        return command
    if ending.error:
        stop = endings.Stop(ending.status, ending.reason, ending.error.kind, ending.error.message)
        return Note(stop.ending())
    # A strategy's answer is its children's, which have ended.
    is_its_own = state.spend.rounds and not state.progress.closing
    if action not in STOPS and is_its_own and state.progress.sent_back < MOST_SENT_BACK:
        return Note(Nudged(reason=SENT_BACK, text=NUDGE.format(reason=reason)))
    message = f"its answer did not pass the gate. {reason}".strip()
    return Note(endings.Stop("blocked", SENT_BACK, "permission-denied", message).ending())


def _subject(state: RunState) -> str:
    """Differs for each answer, also after a retry."""
    ended = sum(child.ended is not None for child in state.children.values())
    return f"{state.spend.rounds} {ended} {state.diagnostics.get('retries', 0)}"


def _is_wordless(ending: RunEnded) -> bool:
    return ending.error is not None and ending.output == f"The run stopped: {ending.error.message}"
