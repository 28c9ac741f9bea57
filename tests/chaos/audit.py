"""Holding the store against the witness, once the killing is over."""

from collections import Counter, defaultdict
from itertools import pairwise

from chaos.workload import ORDER_STEPS, SCRIPTS
from steadrun.events.run import run_stream
from steadrun.projections.index import list_runs
from steadrun.runtime.reading import replay
from steadrun.settings import load_settings

KILLED_TOO_OFTEN = ("crashes", "host_failure")
"""The reasons with which a run may end when its actors die again and again."""


class Audit:
    def __init__(self, store, witness):
        self._store, self._notes = store, witness.notes
        self._results = {row.result.run_id: row.result for row in list_runs(store)}
        self._logs = defaultdict(list, {run: store.read(run_stream(run)) for run in self._results})

    def violations(self):
        return [*self._losses(), *self._repeats(), *self._endings(), *self._unfinished()]

    def figures(self):
        events = [record.event for log in self._logs.values() for record in log]
        found = Counter(f"kills: {note['role']}" for note in self._notes("killed"))
        found.update(
            f"runs: {result.status}" + f" ({result.reason})" * (result.status == "error")
            for result in self._results.values()
        )
        found.update(f"doubts: {e.verdict}" for e in events if e.kind == "doubt_resolved")
        found.update(
            f"run again: {e.effect}" for e in events if e.kind == "tool_started" and e.attempt > 1
        )
        nodes = self._notes("killed", role="node")
        found["kills of a node that held runs"] = sum(note["held"] > 0 for note in nodes)
        found["retries"] = sum(event.kind == "run_retried" for event in events)
        found["due: after an outage"] = sum(event.kind == "time_reached" for event in events)
        found["due: an approval lapsed"] = sum(event.kind == "call_rejected" for event in events)
        found["undos"] = sum(event.kind == "undo_started" for event in events)
        found["takeovers"] = sum(map(_takeovers, self._logs.values()))
        found["writes"] = len(self._notes("write"))
        found["events"] = len(events)
        found["events streamed to a driver"] = len(self._notes("streamed"))
        found["errors raised to a driver"] = len(self._notes("raised"))
        return found

    def _events(self, note, kind):
        log = self._logs[note["run"]]
        return [r.event for r in log if r.kind == kind and r.event.call == note["call"]]

    def _losses(self):
        for note in self._notes("streamed"):
            if [r.id for r in self._logs[note["run"]] if r.seq == note["seq"]] != [note["id"]]:
                yield f"an event that a driver was sent is lost: {note}"
        for note in self._notes("decided"):
            if not self._events(note, note["kind"]):
                yield f"a decision that was accepted is lost: {note}"
        for note in self._notes("settled"):
            result = self._results.get(note["run"])
            if not result or (result.status, result.output) != (note["status"], note["output"]):
                yield f"a result that a driver was given has changed: {note}"
        for receipt in {text for note in self._notes("shown") for text in note["receipts"]}:
            log = self._logs[receipt.split()[1]]
            if not any(getattr(record.event, "output", None) == receipt for record in log):
                yield f"a result that the model was shown is lost: {receipt}"
        for (run, call), entries in _count(self._notes("entered"), "run", "call").items():
            if entries > len(self._events({"run": run, "call": call}, "tool_started")):
                yield f"{call} of {run} ran more often than its log says"

    def _repeats(self):
        retries = _count(self._notes("retrying"), "run", "call")
        for place, entries in _count(self._notes("entered", effect="write"), "run", "call").items():
            if entries > 1 + retries[place]:
                yield f"the write {place} began {entries} times, with {retries[place]} retries"
        for place, times in _count(self._notes("write"), "run", "step").items():
            if times > 1:
                yield f"the write {place} took effect {times} times"
        approved = _count(self._notes("approving"), "run", "call")
        for place in _count(self._notes("entered", gated=True), "run", "call").keys() - approved:
            yield f"the write {place} ran without approval"
        keys = _count(self._notes("entered", effect="idempotent"), "run", "call", "key")
        for place, different in Counter(key[:2] for key in keys).items():
            if different > 1:
                yield f"the call {place} had {different} idempotency keys"

    def _endings(self):
        for run, log in self._logs.items():
            marks = [record.kind for record in log if record.kind in ("run_ended", "run_retried")]
            if any(one == other for one, other in pairwise(["run_retried", *marks])):
                yield f"{run} ended twice"
        for place, times in _count(self._notes("exited"), "run", "seq").items():
            if times > 1:
                yield f"the hook at the end of {place} fired {times} times"

    def _unfinished(self):
        settings, written = load_settings(), _count(self._notes("write"), "run")
        for run in {note["run"] for note in self._notes("starting")} - self._results.keys():
            yield f"{run} is not in the store"
        for run, result in self._results.items():
            prompt = self._logs[run][0].event.prompt
            writes = sum("step" in given for calls in SCRIPTS.get(prompt, ()) for _, given in calls)
            writes -= _count_of(self._logs[run], "call_rejected")
            if result.reason in ("returned", "exception"):
                if (steps := {n["step"] for n in self._notes("write", run=run)}) != ORDER_STEPS[
                    prompt
                ]:
                    yield f"the workflow {run} ended with the writes {steps}"
            elif result.reason == "step_failure" and _count_of(self._logs[run], "call_rejected"):
                pass  # Its approval lapsed.
            elif result.status == "success":
                if written[run,] != writes:
                    yield f"{run} succeeded with {written[run,]} of its {writes} writes"
            elif result.parent and result.reason == "model_failure":
                pass  # Its parent's model was told, and went on.
            elif (prompt, result.status) != ("ignored", "waiting") and (
                result.reason not in KILLED_TOO_OFTEN
            ):
                yield f"{run} is {result.status}: {result.reason}, {result.error}"
            if diverged := replay(self._store, run, None, settings).diverged:
                yield f"{run} does not replay: {diverged}"
        for note in self._notes("raised", known=False):
            yield f"a driver met an error that is not steadrun's: {note}"


def _count(notes, *fields):
    return Counter(tuple(note[field] for field in fields) for note in notes)


def _count_of(log, kind):
    return sum(record.kind == kind for record in log)


def _takeovers(log):
    marks = ("run_claimed", "run_parked", "run_released")
    kinds = [record.kind for record in log if record.kind in marks]
    return sum(pair == ("run_claimed",) * 2 for pair in pairwise(kinds))
