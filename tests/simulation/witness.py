"""The record outside the log: who really did what. It judges each act as it happens.

It never folds events with the product's code, so a mistake there cannot excuse itself.
"""

import traceback
from collections import Counter, defaultdict

from simulation.scheduler import current
from steadrun.events.base import Decision, Outcome
from support.runs import assert_paired

LOST = "no acknowledged event is lost"
UNLOGGED = "nothing is done before it is logged"
REPEATED = "no write repeats unasked"
TWO_OWNERS = "one owner acts at a time"
OVERSPENT = "caps hold"
DISOBEYED = "decisions hold"
STUCK = "every run ends or waits"
DIVERGED = "every run replays"
OFF_DISK = "no users' code runs while a result is off disk"
LEAKED = "a blocked prompt reaches no model"
UNDONE = "exactly what took effect is undone"
SIGNALLED = "no signal is lost or taken twice"
MESSAGED = "each message is read once, in order"
TOUCHED = "a run on recorded tools runs none"
UNFIT = "every history is one that strict servers accept"
BROKE = "nothing raises unexpectedly"

INTRUDER = "intruder"
"""The id, the prompt and the sender of a session's first turn, which a policy blocks."""
LETTING_GO = ("run_parked", "run_released", "run_ended")
STOPPING = {"cancel_requested", "host_failed", "run_ended"}
STARTS = ("tool_started", "model_requested")


def root_of(run):
    return run.partition("~")[0]


class Witness:
    def __init__(self, world):
        self._world, self._reached, self._require = world, world.reached, world.require
        self.logs = defaultdict(list)
        self.results, self.accepted_decisions = [], Counter()
        self._on_disk, self._denied, self._outputs = set(), set(), set()
        self._owners, self._runs_by_prompt, self._cancelled = {}, {}, set()
        self._licences = Counter()
        """Each start that a process committed lets it act once."""
        self._asked, self._begun, self._keys, self.billed = Counter(), Counter(), {}, Counter()
        self.turns, self.messages = [], set()
        """Those of all sessions, in their order, and the messages that were acknowledged."""
        self.allowance = None
        """The most tokens that anyone has asked the tenant to have."""
        self._lost, self.forked, self.rewritten = set(), set(), set()
        """`rewritten` has the runs whose lost events could not be put back."""

    def committed(self, record, writer):
        run, event, kind = record.run_id, record.event, record.kind
        if kind == "session_continued" and event.run_id not in self.turns:
            self.turns.append(event.run_id)
        if not record.stream.startswith("run:"):
            return self._on_disk.add(record.id)
        self._require(record.seq == len(self.logs[run]) + 1, LOST, f"{run} has a hole")
        if record.id in self._lost or record.inherited:
            self._reached["a lost event was put back"] += not record.inherited
            self._lost.discard(record.id)
            self._on_disk.add(record.id)
            self._outputs.add((run, getattr(event, "output", None)))
            return self.logs[run].append(record)
        if self._lost and run == self._failed_over:
            self.rewritten.add(run)
        self._require(record.id not in self._denied, LOST, "a refused commit landed")
        self._require(record.id not in self._on_disk, LOST, "an event was stored twice")
        self._on_disk.add(record.id)
        self._outputs.add((run, getattr(event, "output", None)))
        self.logs[run].append(record)
        owner = self._owners.get(run)
        if kind == "run_claimed":
            self._claimed(run, owner, writer)
        elif isinstance(event, (Decision, Outcome)):
            self._require(writer is owner, TWO_OWNERS, f"{writer.name} wrote {kind} in {run}")
        if kind in STARTS:
            may = run not in self._cancelled or getattr(event, "call", "").startswith("u")
            self._require(may, DISOBEYED, f"{kind} after a cancel of {run}")
            self._licences[writer, run, getattr(event, "call", None)] += 1
        elif kind in LETTING_GO:
            self._owners.pop(run, None)
        elif kind == "run_started":
            self._runs_by_prompt[event.prompt] = run
            # A cancelled fan-out still opens a log for each of its items.
            if event.lineage and event.lineage.parent in self._cancelled:
                self._cancelled.add(run)
        elif kind == "message_read":
            self._runs_by_prompt[event.turn] = run
        elif kind == "cancel_requested":
            self._cancelled.add(run)
        elif kind == "run_retried":
            self._cancelled.discard(run)
        elif kind == "run_forked":
            self._runs_by_prompt[run] = run
            self.forked.add(run)
        return None

    def lost(self, run, kept):
        self._lost, self._failed_over = {record.id for record in self.logs[run][kept:]}, run
        del self.logs[run][kept:]

    def policy_asked(self, prompt, turn):
        """The call was named by a reply, so that reply must be on disk."""
        run = self._runs_by_prompt[prompt]
        replies = sum(record.kind == "model_replied" for record in self.logs[run])
        excused = self._lost or self.rewritten
        self._require(replies > turn or excused, OFF_DISK, f"a policy judged a call of {run}")

    def acknowledged(self, records):
        for record in records:
            self._require(record.id in self._on_disk, LOST, f"{record.kind} of {record.run_id}")

    def refused(self, records):
        self._reached["a commit met a conflict"] += 1
        if len({record.run_id for record in records if record.seq > 1}) > 1:
            self._reached["a commit of several runs met a conflict"] += 1
        # The journal tries the runs of a refused group again, one by one.
        elif records and not (self._lost or self._reached["fault: failover"]):
            self._require(records[0].id not in self._on_disk, LOST, "a commit was denied")
            self._denied.add(records[0].id)

    def tool_began(self, context, effect, gated):
        """Return the receipt that the tool gives as its result."""
        place = run, call = context.run_id, context.call_id
        self._acted(run, call)
        is_recorded = any(getattr(record.event, "recording", None) for record in self.logs[run])
        self._require(not is_recorded, TOUCHED, f"{call} of {run} began")
        self._begun[place] += 1
        times = self._begun[place]
        if times > 1:
            self._reached[f"ran again: {effect}"] += 1
        if effect == "write":
            allowed = 1 + self._asked[run, call, "retry"]
            if self.logs[run][0].event.profile.is_workflow:  # A retry takes its failed step again.
                retries = sum(record.kind == "run_retried" for record in self.logs[run])
                allowed += min(retries, self._asked[run, call, "fail"])
            allowed += self._asked[run, call, "approve"] if run in self.rewritten else 0
            self._require(times <= allowed, REPEATED, f"{call} of {run} began {times} times")
        if gated or (run in self.forked and effect != "read"):
            self._require(self._asked[run, call, "approve"], DISOBEYED, f"{place} is unapproved")
        key = self._keys.setdefault(place, context.idempotency_key)
        self._require(key == context.idempotency_key, REPEATED, f"{place} has a new key")
        return f"receipt {call}.{times}"

    def undo_began(self, run, call):
        step = f"c{call[1:]}"
        is_claimed = self._asked[run, step, "result"]
        self._require(self._begun[run, step] or is_claimed, UNDONE, f"{step} of {run} never ran")

    def history_sent(self, messages):
        try:
            assert_paired(messages)
        except (AssertionError, IndexError):
            self._require(False, UNFIT, list(messages))

    def model_asked(self, prompt, messages, results, cost):
        run = self._runs_by_prompt[prompt]
        self._acted(run, None)
        line = [run, *(self.turns[: self.turns.index(run)] if run in self.turns else ())]
        for text in results:
            known = not text.startswith("receipt") or any(
                (it, text) in self._outputs for it in line
            )
            self._require(known, UNLOGGED, f"the model of {run} saw {text}")
        heard = [text for text in messages if text in self.turns and text not in self.forked]
        in_order = heard == [turn for turn in self.turns if turn in heard]
        self._require(in_order, MESSAGED, f"the model of {run} read {heard}")
        self._require(INTRUDER not in messages, LEAKED, f"the model of {run} saw it")
        self.billed["tenant"] += cost["tokens"]
        holds = self.allowance is None or self.billed["tenant"] <= self.allowance
        self._require(holds, OVERSPENT, f"{self.billed['tenant']} of {self.allowance} allowed")
        root, budget = root_of(run), self._world.agents[root_of(run)].budget
        for unit, cap in (("tokens", budget.tokens), ("usd", budget.usd)):
            billed = self.billed[root, unit] = self.billed[root, unit] + cost[unit]
            holds = cap is None or billed <= cap + 1e-9 or self.rewritten
            self._require(holds, OVERSPENT, f"{billed} of {cap} {unit}")

    def asked(self, run, call, choice):
        self._world.log(f"asks to {choice} {call} of {run}")
        self._asked[run, call, choice] += 1

    def turned_down(self, run, call, choice):
        self._reached["a decision came too late"] += 1
        self._asked[run, call, choice] -= 1

    def accepted(self, run, call, choice):
        self._world.log(f"is told that {choice} of {run} {call or ''} holds")
        if choice == "signal":
            ids = [r.event.id for r in self.logs[run] if r.kind == "signal_received"]
            self._require(ids.count(call) == 1, SIGNALLED, f"{call} of {run}")
        elif call:
            self.accepted_decisions[run, call, choice] += 1
        else:
            proof = {"run_started"} if choice == "start" else STOPPING
            self._require(proof & {r.kind for r in self.logs[run]}, LOST, f"the {choice} of {run}")

    def was_told(self, result):
        self._world.log(f"is told that {result.run_id} is {result.status}")
        self.results.append(result)

    def has_begun(self, run, call):
        return bool(self._begun[run, call])

    def unexpected(self, error):
        self._require(False, BROKE, "".join(traceback.format_exception(error)))

    def _claimed(self, run, owner, writer):
        if owner and owner is not writer:
            may = owner.dead or self._world.faults.has_lapsed(owner)
            self._require(may, TWO_OWNERS, f"{writer.name} took {run} from {owner.name}")
            self._reached[f"takeover from a {'dead' if owner.dead else 'living'} owner"] += 1
        if writer.role == "client":
            self._reached["a run moved without an actor"] += 1
        self._owners[run] = writer

    def _acted(self, run, call):
        actor, what = current(), f"{call or 'a model call'} of {run}"
        self._world.log(f"begins {what}")
        self._require(self._licences[actor, run, call] > 0, UNLOGGED, f"{actor.name} began {what}")
        self._licences[actor, run, call] -= 1
        if self._owners.get(run, actor) is not actor:
            # No fence can stop a call whose start was committed before the lease lapsed.
            self._reached["a deposed owner began a call that it had logged"] += 1
            may = self._world.faults.has_lapsed(actor)
            self._require(may, TWO_OWNERS, f"{actor.name} began {what}, which is another's")
