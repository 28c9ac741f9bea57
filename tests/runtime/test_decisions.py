"""Policies and people judge what the tool will get, and a decision hits only what was seen."""

import getpass
import threading
import time
from decimal import Decimal
from itertools import count
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from steadrun import Plan, Policy, Refused, tool
from steadrun.testing import LocalRuntime, call
from support.plans import roles, step
from support.runs import events_of, kinds, results_seen, scripted, seq_of, until


class Line(BaseModel):
    cents: int
    times: int = Field(default=9, exclude=True)


class Watching(Policy):
    def __init__(self):
        self.seen = []

    def needs_approval(self, tool, arguments):
        self.seen.append(arguments)
        return True


def test_arguments_are_judged_coerced_and_with_defaults(runtime):
    got, policy, serial = [], Watching(), count(1)

    def refund(
        account: int,
        line: Line,
        euros: Decimal,
        doubled: Annotated[int, AfterValidator(lambda n: 2 * n)],
        cents: int = 999,
        ticket: int = Field(default_factory=lambda: next(serial)),
    ) -> None:
        got.append((account, line.times, euros, doubled, cents, ticket))

    asked = call("refund", account="42", line={"cents": "5"}, euros="0.10", doubled=2)
    agent = scripted(asked, "Done.", tools=[refund], policies=[policy])
    (pending,) = runtime.run(agent, "Go.", "r").pending
    exact = {
        "account": 42,
        "line": {"cents": 5, "times": 9},
        "doubled": 4,
        "cents": 999,
        "ticket": 1,
    }
    assert policy.seen == [{**exact, "euros": Decimal("0.10")}]
    assert pending.arguments == {**exact, "euros": "0.10"}
    runtime.approve("r")
    assert got == [(42, 9, Decimal("0.10"), 4, 999, 1)]


def test_a_default_that_a_deploy_changed_does_not_replace_the_approved_one(runtime):
    def agent(default):
        def refund(cents: int = default) -> int:
            return cents

        return scripted(call("refund"), "Done.", tools=[tool(refund, approval=True)])

    runtime.run(agent(5), "Go.", "r")
    runtime.approve("r", agent=(later := agent(50_000)))
    assert results_seen(later) == ["5"]


def test_a_result_is_on_disk_before_a_policy_judges_the_next_call_and_a_cancel_lands(runtime):
    judging, go_on = threading.Event(), threading.Event()

    class Slow(Policy):
        def check_call(self, tool, arguments):
            if tool == "second":
                judging.set()
                go_on.wait(20)

    tools = [tool(lambda: "paid", name=name) for name in ("first", "second")]
    plan = roles([step("a", "first"), step("b", "second")])
    agent = scripted(plan, repeat_last=True, strategy=Plan(), tools=tools, policies=[Slow()])
    runtime.start(agent, "Go.", "r")
    assert judging.wait(20)
    assert "tool_returned" in kinds(runtime, "r")
    assert runtime.cancel("r").status == "aborted"
    assert not go_on.is_set() and runtime.replay("r").diverged is None
    go_on.set()


@tool(approval=True)
def refund(cents: int) -> str:
    return f"refunded {cents}"


def refunder():
    return scripted(call("refund", cents=5), call("refund", cents=50_000), "Done.", tools=[refund])


def test_a_decision_records_who_made_it_and_the_model_sees_no_note(runtime, cli):
    runtime.run(agent := refunder(), "Go.", "r")
    runtime.approve("r", "c1", by="dana", note="ticket 7")
    runtime.reject("r", "c2")
    runtime.run(refunder(), "Go.", "other")
    assert cli("cancel", "other", "--by", "eli", "--note", "a test").code == 0
    signed = [
        (record.data["by"], record.data["note"])
        for run_id in ("r", "other")
        for record in runtime.events(run_id)
        if "by" in record.data
    ]
    assert signed == [("dana", "ticket 7"), (getpass.getuser(), None), ("eli", "a test")]
    assert "ticket" not in str(results_seen(agent))
    assert "approved by dana (ticket 7)" in cli("show", "r").out


def test_an_approvals_deadline_holds_in_a_process_without_the_setting(monkeypatch):
    monkeypatch.setenv("STEADRUN_APPROVAL_EXPIRY_SECONDS", "0.05")
    with LocalRuntime(store="store") as strict:
        (pending,) = strict.run(refunder(), "Go.", "r").pending
    monkeypatch.delenv("STEADRUN_APPROVAL_EXPIRY_SECONDS")
    until(lambda: time.time() > pending.due_at.timestamp())
    with LocalRuntime(store="store") as lax:
        with pytest.raises(Refused, match="expired"):
            lax.approve("r", "c1")
        lax.resume("r")
        assert "expired" in events_of(lax, "r", "call_rejected")[0].output


@pytest.mark.parametrize("cut", ["model_replied", "tool_started"])
def test_a_fork_asks_before_an_idempotent_call(runtime, cut):
    booked = []
    tools = [tool(lambda: booked.append(1), name="book", effect="idempotent")]
    runtime.run(scripted(call("book"), "Done.", tools=tools), "Go.", "r")
    fork = runtime.fork("r", seq_of(runtime, "r", cut), id="f")
    assert ([item.kind for item in fork.pending], booked) == (["approval"], [1])
    assert (runtime.approve("f").status, booked) == ("success", [1, 1])
    assert runtime.replay("f").diverged is None
