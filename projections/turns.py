"""What an ended run leaves to the later runs of its session."""

from steadrun.events.messages import AssistantMessage, UserMessage, files_in
from steadrun.events.transcript import Transcript, transcript_of
from steadrun.projections.compression import without_files, without_native
from steadrun.projections.context import head_and_tail
from steadrun.projections.progress import SENT_BACK
from steadrun.projections.state import RunState

CALLS_NAMED, ARGUMENT_CHARACTERS = 20, 200
MOST_FILE_BYTES = 12_000_000
"""As base64. With a new turn's own, that is about what the strictest vendor takes."""
WITHHELD = UserMessage(text="[That answer was withheld, and the user never saw it.]")


def conversation_after(turn: RunState, before: Transcript) -> Transcript:
    """Leave out what a policy kept from the model, and what a vendor would refuse again."""
    if turn.hearing.is_held or turn.hearing.answered:
        return before
    return _with_files_that_fit(_kept(turn, before))


def _kept(turn: RunState, before: Transcript) -> Transcript:
    progress, prompt, ending = turn.progress, turn.setup.prompt, turn.ending
    if ending is None or ending.status == "success":
        return turn.context
    if ending.reason == SENT_BACK and turn.spend.rounds:
        return turn.context.plus(WITHHELD, AssistantMessage(text=ending.output))
    has_worked = bool(turn.spend.rounds or turn.children or progress.steps)
    _, verdict = progress.findings.get("round", (None, None))
    passed = verdict and not (getattr(verdict, "value", None) or getattr(verdict, "problem", None))
    if turn.profile.has_policy("round") and not (has_worked or passed):
        return before
    failure = progress.failure.kind if progress.failure else None
    if ending.reason == "refusal" or failure in ("invalid-input", "context-overflow"):
        # Its calls took effect all the same, and the next turn must not make them again.
        calls = [call for call in turn.past if not call.failed][:CALLS_NAMED][::-1]
        made = (f"{c.tool}({head_and_tail(str(c.arguments), ARGUMENT_CHARACTERS)})" for c in calls)
        account = AssistantMessage(text=f"I had to stop, after these calls: {', '.join(made)}")
        return before.plus(without_files(prompt), account) if calls else before
    if failure and prompt.attachments and not has_worked:
        # Some servers fail on a file with the words that they use for an outage.
        return before.plus(without_files(prompt), AssistantMessage(text=ending.output))
    return turn.context


def _with_files_that_fit(conversation: Transcript) -> Transcript:
    """The newest stay. Half the room is cleared at once, since each rewrite loses a cache."""
    if conversation.size <= MOST_FILE_BYTES:
        return conversation
    room, kept = MOST_FILE_BYTES // 2, []
    for message in reversed(list(conversation)):
        room -= sum(len(file.data) for file in files_in(message))
        kept.append(without_native(without_files(message) if room < 0 else message))
    return transcript_of(*reversed(kept))
