"""The audit must pass honest runs, and notice each way in which the witness can contradict them."""

from functools import partial

from chaos import driver
from chaos.audit import Audit
from chaos.witness import Witness
from chaos.workload import PROMPTS, reply_to

PLACE = {"run": "r1", "call": "c3"}
CONTRADICTIONS = [
    ("was sent is lost", "streamed", {"run": "r1", "seq": 2, "id": "another"}),
    ("was accepted is lost", "decided", {**PLACE, "kind": "doubt_resolved"}),
    ("has changed", "settled", {"run": "r1", "status": "success", "output": "another"}),
    ("was shown is lost", "shown", {"receipts": ["receipt r1 another"]}),
    ("more often than its log says", "entered", {"run": "r1", "call": "c1", "effect": "read"}),
    ("began 2 times", "entered", {**PLACE, "effect": "write"}),
    ("took effect 2 times", "write", {**PLACE, "step": 1}),
    ("with 4 of its 2 writes", "write", {**PLACE, "step": 9}),
    ("ended with the writes", "write", {"run": "r3~1", "call": "u1", "step": -1}),
    ("without approval", "entered", {**PLACE, "effect": "write", "gated": True}),
    ("keys", "entered", {"run": "r1", "call": "c2", "effect": "idempotent", "key": "another"}),
    ("not in the store", "starting", {"run": "r9"}),
    ("not steadrun's", "raised", {"run": "r1", "known": False}),
]


def test_each_contradiction_is_a_violation(vendor, runtime, monkeypatch):
    monkeypatch.setattr(driver, "witness", witness := Witness())
    vendor.answers_with(partial(reply_to, witness))
    assert PROMPTS[1] == "gated"
    driver.see_through(runtime, 1)

    def violations():
        return "\n".join(Audit(runtime.store, witness).violations())

    driver.see_through(runtime, PROMPTS.index("process"))
    assert violations() == ""
    for words, what, facts in CONTRADICTIONS:
        assert words not in violations()
        witness.note(what, **facts)
        assert words in violations()
    assert runtime.run(driver.agent, "gated", "neglected").status == "waiting"
    assert "neglected is waiting" in violations()
