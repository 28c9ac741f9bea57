"""What is judged, and counted, once a schedule has come to rest."""

from collections import Counter
from dataclasses import replace

from simulation.witness import (
    BROKE,
    DISOBEYED,
    DIVERGED,
    LOST,
    MESSAGED,
    SIGNALLED,
    STUCK,
    TOUCHED,
    TWO_OWNERS,
    UNDONE,
    root_of,
)
from steadrun import SteadrunError
from steadrun.events.store import Conflict
from steadrun.kernel.verify import verify
from steadrun.projections.runs import history_before

SIGNALS = {"approve": "call_approved", "reject": "call_rejected"}
WAKING = {"call_approved", "call_rejected", "doubt_resolved", "tool_returned_late", "child_ended"}
NOTABLE = {
    "tool_returned_late",
    "run_released",
    "deadline_passed",
    "child_ended",
    "child_stopped",
    "run_forked",
    "run_restored",
    "run_retried",
    "time_reached",
    "undo_started",
    "model_withheld",
    "turn_came",
    "message_read",
    "handed_off",
    "allowance_changed",
    "signal_received",
    "scored",
}


def waits_for(logs, run):
    """Return the calls that a resting tree waits on, or None if some part of it has work to do."""
    kinds = [
        r.kind for r in logs[run] if r.kind not in ("run_restored", "message_received", "scored")
    ]
    if _ending(logs[run]):
        return []
    if kinds == ["run_started"] and logs[run][0].event.queued:
        return [(run, None, "turn")]
    if not kinds or kinds[-1] != "run_parked":
        return None
    calls, skipped, children, started = {}, {}, {}, {}
    for record in logs[run]:
        event = record.event
        if record.kind == "run_forked":
            calls.clear()
        elif record.kind == "run_retried":
            calls, skipped = calls | skipped, {}
            children |= {key: started[key] for key in event.children}
        elif record.kind in ("approval_requested", "call_doubted"):
            calls[event.call] = "approval" if record.kind == "approval_requested" else "doubt"
        elif record.kind == "model_withheld":
            calls[None] = "allowance"
        elif record.kind in ("allowance_changed", "run_ended"):
            calls.pop(None, None)
        elif record.kind == "child_started":
            children[event.key] = started[event.key] = f"{run}~{event.number}"
        elif record.kind == "child_ended":
            children.pop(event.key, None)
        elif record.kind == "call_skipped" and event.call in calls:
            skipped[event.call] = calls.pop(event.call)
        elif record.kind in WAKING and not _is_outdated(event, logs[run]):
            calls.pop(event.call, None)
    below = [waits_for(logs, child) for child in children.values()]
    stops = [
        r.kind
        for r in logs[run]
        if r.kind in ("cancel_requested", "run_retried") and not r.inherited
    ]
    # A workflow that is cancelled may still need a person, for its undos.
    if not all(below) or (stops[-1:] == ["cancel_requested"] and "workflow_advanced" not in kinds):
        return None
    own = [(run, call, kind) for call, kind in calls.items()]
    return [*own, *(item for items in below for item in items)] or None


def _is_outdated(event, log):
    """A late result of an earlier attempt settles nothing."""
    attempts = [
        r.event.attempt for r in log if r.kind == "tool_started" and r.event.call == event.call
    ]
    return event.kind == "tool_returned_late" and event.attempt != attempts[-1]


def audit(world):
    witness, require = world.witness, world.require
    logs = {run: world.store.read(f"run:{run}") for run, log in witness.logs.items() if log}
    for run, log in logs.items():
        require(_ending(log), STUCK, f"{run} did not end")
        counts = Counter(record.kind for record in log if not record.inherited)
        require(counts["run_ended"] == counts["run_retried"] + 1, TWO_OWNERS, f"{run} ended twice")
        require(
            [r.seq for r in log] == [r.seq for r in witness.logs[run]], LOST, f"the log of {run}"
        )
        require(
            not (found := verify(log, history_before(world.store, log[0]))[1]),
            DIVERGED,
            f"{run}: {found}",
        )
        broken = [
            record for record in log if "internal-error" in str(vars(record.event).get("failure"))
        ]
        require(not broken, BROKE, broken)
        world.reached.update(_states(log))
        if log[0].event.case:
            _audit_trial(world, logs, run)
        elif log[0].event.profile.is_workflow and _ending(log) and not log[0].event.evaluation:
            _audit_workflow(world, run, log)
    for session in {
        log[0].event.session for log in logs.values() if log[0].event.profile.name == "chat"
    }:
        _audit_conversation(world, logs, session)
    for result in witness.results:
        endings = [record.event for record in logs[result.run_id] if record.kind == "run_ended"]
        if result.reason:
            outputs = [(e.status, e.value if e.reason == "returned" else e.output) for e in endings]
            same = (result.status, result.output) in outputs
            require(same, LOST, f"the ending of {result.run_id} changed")
    for (run, call, choice), times in witness.accepted_decisions.items():
        _audit_decision(world, logs.get(run, []), run, call, choice, times)
    for loop in world.scheduler.loops:
        for error in loop.errors():
            if not isinstance(error, (SteadrunError, Conflict)):
                witness.unexpected(error)


def _ending(log):
    """A late result may come after it."""
    marks = [record for record in log if record.kind in ("run_ended", "run_retried")]
    return marks[-1].event if marks and marks[-1].kind == "run_ended" else None


def _audit_conversation(world, logs, session):
    """As a next turn would have it. Only a message that was cancelled in line may be missing."""
    turns = [turn for turn in world.witness.turns if logs[turn][0].event.session == session]
    first = logs[turns[-1]][0]
    after = replace(first, event=first.event.model_copy(update={"follows": turns[-1]}))
    history = history_before(world.store, after)
    read = {r.event.turn for turn in turns for r in logs[turn] if r.kind == "message_read"}

    def was_withdrawn(turn):
        kinds = {record.kind for record in logs[turn]}
        return logs[turn][0].event.queued and "turn_came" not in kinds and turn not in read

    expected = [turn for turn in turns if not was_withdrawn(turn)]
    said = [message.text for message in history if message.text in turns]
    world.require(said == expected, MESSAGED, f"{said} of {expected}")
    world.require(
        {m for m in world.witness.messages if m.endswith(session)} <= set(turns), MESSAGED, session
    )
    world.witness.history_sent(history)
    world.reached["a steering message became a turn"] += any(
        logs[turn][0].event.steers and turn not in read for turn in turns
    )


def _audit_trial(world, logs, run):
    kinds, above = Counter(record.kind for record in logs[run]), _ending(logs[root_of(run)])
    world.require(not kinds["approval_requested"] + kinds["call_doubted"], TOUCHED, f"{run} asked")
    is_due = all(it and it.status == "success" for it in (above, _ending(logs[run])))
    world.require(is_due <= kinds["scored"] <= 1, LOST, f"the score of {run}")


def _audit_workflow(world, run, log):
    ending, events = _ending(log), [record.event for record in log]
    reserving = {e.call for e in events if e.kind == "tool_started" and e.tool == "reserve"}
    in_effect = {
        e.call
        for e in events
        if getattr(e, "call", None) in reserving
        if getattr(e, "verdict", None) == "result"
        or (e.kind in ("tool_returned", "tool_returned_late") and e.output.startswith("receipt"))
    }
    refuted = {e.call for e in events if getattr(e, "verdict", None) in ("fail", "retry")}
    undone = {e.step for e in events if e.kind == "undo_started"}
    if ending.status == "success":
        world.require(not undone, UNDONE, f"{run} succeeded")
        sent = [e.payload for e in events if e.kind == "signal_received"]
        world.require(ending.value == [p for p in sent if p in ending.value], SIGNALLED, run)
        world.reached["a signal was taken"] += bool(ending.value)
    elif ending.reason != "crashes" and not any(e.kind == "host_failed" for e in events):
        world.require(in_effect - refuted <= undone <= in_effect, UNDONE, f"{run}: {undone}")


def _audit_decision(world, log, run, call, choice, times):
    events = [
        record.event
        for record in log
        if getattr(record.event, "call", None) == call and not record.inherited
    ]
    kinds = Counter(getattr(event, "verdict", event.kind) for event in events)
    world.require(kinds[SIGNALS.get(choice, choice)] >= times, LOST, f"{choice} {call} of {run}")
    answers = kinds["call_approved"] + kinds["call_rejected"]
    verdicts = kinds["retry"] + kinds["result"] + kinds["fail"]
    once = answers <= kinds["approval_requested"] and verdicts <= kinds["call_doubted"]
    world.require(once, DISOBEYED, f"{call} of {run} was decided twice")
    if choice == "reject" and run not in world.witness.rewritten:
        world.require(not world.witness.has_begun(run, call), DISOBEYED, f"{call} of {run} ran")


def _states(log):
    running, asking, owned = set(), None, False
    for record in log:
        event, kind = record.event, record.kind
        if kind in NOTABLE:
            yield kind
        match kind:
            case "run_started" if event.lineage and event.lineage.depth > 1:
                yield "a grandchild"
            case "tool_started":
                running.add(event.call)
                yield from ["parallel calls"] * (len(running) > 1)
            case "tool_returned" | "tool_interrupted":
                running.discard(event.call)
            case "model_requested":
                asking = event
            case "model_replied" | "model_failed":
                asking = None
            case "run_claimed" | "run_released" | "run_parked":
                if asking and asking.reserved:
                    yield "a capped run lost a model call"
                running, asking, owned = set(), None, kind == "run_claimed"
            case "call_doubted":
                yield f"in doubt after a {event.cause}"
            case "doubt_resolved":
                yield f"resolved: {event.verdict}"
            case "call_approved" | "call_rejected":
                yield kind
                yield from ["a decision reached a live run"] * owned
            case "cancel_requested" if running:
                yield "a cancel landed mid-tool"
            case "run_ended":
                yield f"ended: {event.reason}"
