"""What an ended run leaves to the later runs of its session."""

from steadrun.events.messages import AssistantMessage, Prompt
from steadrun.events.transcript import Transcript
from steadrun.projections.context import head_and_tail
from steadrun.projections.state import RunState

CALLS_NAMED, ARGUMENT_CHARACTERS = 20, 200


def conversation_after(turn: RunState, before: Transcript) -> Transcript:
    """Leave out what a policy kept from the model, and what a vendor would refuse again."""
    progress, prompt, ending = turn.progress, turn.setup.prompt, turn.ending
    if ending is None or ending.status == "success":
        return turn.context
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
        return before.plus(_without_files(prompt), account) if calls else before
    if failure and prompt.attachments and not has_worked:
        # Some servers fail on a file with the words that they use for an outage.
        return before.plus(_without_files(prompt), AssistantMessage(text=ending.output))
    return turn.context


def _without_files(prompt: Prompt) -> Prompt:
    notes = (f"[{file.name} was attached, and is left out.]" for file in prompt.attachments)
    return Prompt(text="\n".join([prompt.text, *notes]))
