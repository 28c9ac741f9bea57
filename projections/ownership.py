"""Who may act for a run. Whether that owner still lives is the store's to say."""

from dataclasses import dataclass, replace

from steadrun.events import authored, checks, run, tree
from steadrun.events.base import Event


@dataclass(frozen=True, slots=True)
class Ownership:
    owner: str | None = None
    claims: int = 0
    parked: bool = False
    """The kernel found nothing to do, and nothing has come in since."""
    takeovers: int = 0
    """Claims from a dead owner since the run last made progress."""
    kernel: int = 1
    """The version of the rules by which its latest owner decides."""


_PROGRESS = {
    run.ModelReplied,
    run.ToolReturned,
    run.ToolReturnedLate,
    run.CallDoubted,
    checks.CheckReturned,
    tree.ChildEnded,
}
_WAKING = {
    run.CallApproved,
    run.CallRejected,
    run.DoubtResolved,
    authored.QuestionAnswered,
    run.ToolReturnedLate,
    run.CancelRequested,
    run.HostFailed,
    tree.ChildEnded,
}


def evolve_ownership(ownership: Ownership, event: Event) -> Ownership:
    if ownership.takeovers and type(event) in _PROGRESS:
        ownership = replace(ownership, takeovers=0)
    if ownership.parked and type(event) in _WAKING:
        ownership = replace(ownership, parked=False)
    match event:
        case run.RunClaimed():
            takeovers = ownership.takeovers + (ownership.owner is not None)
            return Ownership(event.owner, ownership.claims + 1, False, takeovers, event.kernel)
        case run.RunReleased() | run.RunEnded():
            return replace(ownership, owner=None)
        case run.RunParked():
            return replace(ownership, owner=None, parked=True)
        case run.RunForked():
            return Ownership(kernel=ownership.kernel)
    return ownership
