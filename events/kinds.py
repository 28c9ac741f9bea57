"""Every stored kind, and the upcasters that bring its old versions up to date."""

from collections.abc import Callable
from typing import Any, get_args

from steadrun.events import (
    allowance,
    authored,
    checks,
    conversation,
    erasure,
    evaluation,
    flows,
    knowledge,
    memory,
    run,
    schedules,
    session,
    tokens,
    tree,
    workflows,
)
from steadrun.events.base import Event, Signal
from steadrun.events.transcript import digest_of

Upcaster = Callable[[dict[str, Any]], dict[str, Any]]

KINDS: dict[str, type[Event]] = {
    member.kind: member
    for module in (
        run,
        authored,
        flows,
        knowledge,
        checks,
        tree,
        session,
        memory,
        erasure,
        workflows,
        schedules,
        allowance,
        tokens,
        conversation,
        evaluation,
    )
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Event) and "kind" in vars(member)
}

RunEvent = (
    run.RunStarted | run.RunForked | run.RunClaimed | run.RunRestored | run.RunReleased
    | run.RunParked | run.DeadlinePassed | run.CancelRequested | run.HostFailed | run.HookFailed
    | run.RunEnded | run.ModelRequested | run.ModelReplied | run.ModelFailed | run.Nudged
    | run.ContextCompressed | run.CallScreened | run.ApprovalRequested | run.CallApproved
    | run.CallRejected | run.CallSkipped | run.ToolStarted | run.ToolReturned | run.ToolInterrupted
    | run.CallDoubted | run.ToolReturnedLate | run.DoubtResolved
    | authored.RevisionCalled | authored.QuestionAsked | authored.QuestionAnswered
    | checks.CheckStarted | checks.CheckReturned | checks.SkillLoaded | checks.MemoryRecalled
    | tree.StepStarted | tree.ChildStarted | tree.ChildStopped | tree.ChildEnded
    | run.ModelDeferred | run.HostDeferred | run.TimeReached | run.RunRetried
    | workflows.WorkflowAdvanced | workflows.UndoStarted | workflows.SignalReceived
    | workflows.SignalPassedOn
    | tree.StrategyChosen | erasure.Erased | run.ModelWithheld | run.AllowanceChanged
    | conversation.TurnCame | conversation.MessageReceived | conversation.MessageRead
    | conversation.HandedOff | run.ToolProgressed | evaluation.Scored
)  # fmt: skip
"""All that a run's stream can hold. A match over it that ends in `assert_never` misses no kind."""

FAMILIES: dict[str, tuple[type[Event], ...]] = {
    "run": get_args(RunEvent),
    "session": (session.SessionContinued, session.MessagesAdded, session.SessionRewound),
    "memory": (memory.MemoryForgotten, memory.MemoryLimitSet),
    "knowledge": (knowledge.RecipeEvent,),
    "schedule": (schedules.ScheduleEvent,),
    "schedules": (schedules.ScheduleListed,),
    "allowance": (allowance.AllowanceEvent,),
    "tools": (authored.ToolListed,),
    "tool": (
        *(authored.RevisionInstalled, authored.RevisionActivated, authored.RevisionVerified),
        *(authored.GrantDecided, authored.GrantRevoked),
    ),
    "grants": (authored.GrantDecided, authored.GrantRevoked),
    "evaluation": (evaluation.CaseListed,),
    "turns": (authored.TurnTaken,),
}
"""What each of a tenant's streams can hold, by the first part of its name."""

UPCASTERS: dict[tuple[str, int], Upcaster] = {
    (run.CallApproved.kind, 1): lambda data: {**data, "notice": data["note"], "note": None},
}
"""Maps (kind, version) to a function from that version's data to the next one's."""

FOREIGN_KINDS = (
    run.RunClaimed.kind,
    *(kind for kind, event in KINDS.items() if issubclass(event, Signal)),
)
"""What may enter a run's stream behind its owner's back."""

SCHEDULING_KINDS = (
    *(kind for kind, event in KINDS.items() if event.wakes or event.waits),
    *(
        event.kind
        for event in (run.RunStarted, run.RunForked, tree.ChildStarted, tree.ChildStopped)
    ),
    *(event.kind for event in (run.RunParked, run.RunReleased, run.RunEnded)),
    *(kind for kind, event in KINDS.items() if issubclass(event, schedules.ScheduleEvent)),
    allowance.AllowanceSet.kind,
)
"""What may change when a run's tree is next due."""

KNOWN = digest_of(
    repr(sorted((kind, event.version) for kind, event in KINDS.items())).encode()
).hex()[:8]
"""In a projection's name, so that an upgrade reads the runs that were too new before it."""
