import pytest
from pydantic import BaseModel

from steadrun import Budget, FanOut, Hooks, Policy, SetupError, ToolContext, handoff, tool
from steadrun.testing import LocalRuntime, call
from support.crashes import dying
from support.runs import assert_paired, results_seen, scripted

refund = tool(lambda: "refunded", name="refund")


def desk(*steps, triage=(), tools=(refund,), **options):
    billing = scripted(*steps, name="billing", instructions="You bill.", tools=tools, **options)
    steps = triage or [call("transfer_to_billing")]
    return scripted(
        *steps, name="triage", instructions="You sort.", tools=[billing.as_handoff()]
    ), billing


def test_the_history_goes_along_with_no_extra_call(runtime):
    triage, billing = desk(call("refund"), "Refunded.")
    result = runtime.run(triage, "Refund me.", "r")
    assert (result.output, result.agent, result.children) == ("Refunded.", "billing", [])
    assert result.usage.model_calls == 3
    first = billing.model.requests[0]
    assert (first.preamble.instructions, [it.name for it in first.preamble.tools]) == (
        "You bill.",
        ["refund"],
    )
    assert next(iter(first.messages)).text == "Refund me."
    assert_paired(first.messages)
    assert runtime.replay("r", agent=triage).diverged is None
    assert runtime.replay("r", agent=desk("Other.", temperature=1)[0]).diverged
    assert [it.run_id for it in runtime.list(agent="triage")] == ["r"]


def test_the_next_turn_goes_to_the_agent_that_answered_last(runtime):
    def bill(request):
        return call("transfer_to_triage") if request.messages.last.text == "Other." else "Billed."

    def sort(request):
        return call("transfer_to_billing") if request.messages.last.text == "Bill." else "Sorted."

    triage, _ = desk(bill, triage=[sort], tools=[handoff("triage")])
    turns = [runtime.run(triage, text, session="s") for text in ("Bill.", "More.", "Other.", "Hm.")]
    assert [it.agent for it in turns] == ["billing", "billing", "triage", "triage"]
    assert [it.usage.model_calls for it in turns] == [2, 1, 2, 1]
    runtime.run(triage, "Bill.", session="s")
    assert runtime.run(scripted("Mine.", name="third"), "Hi.", session="s").agent == "third"


def test_a_queued_turn_goes_to_whoever_has_answered_by_then(runtime):
    triage, _ = desk(call("refund"), "Refunded.", tools=[tool(refund, approval=True)])
    runtime.run(triage, "Refund me.", "a", session="s")
    runtime.run(triage, "Again.", "b", session="s", busy="queue")
    runtime.approve("a")
    assert (runtime.resume("b").agent, runtime.show("b").pending[0].tool) == ("billing", "refund")


def test_a_cycle_ends_with_the_callers_budget(runtime):
    billing = scripted(
        call("transfer_to_triage"), repeat_last=True, name="billing", tools=[handoff("triage")]
    )
    triage = scripted(
        call("transfer_to_billing"),
        repeat_last=True,
        name="triage",
        tools=[billing.as_handoff()],
        budget=Budget(rounds=4),
    )
    result = runtime.run(triage, "Go.")
    assert (result.reason, result.usage.model_calls) == ("rounds", 5)


def test_policies_carry_on_through_each_hand_and_below(runtime):
    class NoRefunds(Policy):
        def check_call(self, tool, arguments):
            return "no refunds." if tool == "refund" else None

    clerk = scripted(call("refund"), "Tried.", name="clerk", tools=[refund])
    last = scripted(
        [call("refund"), call("clerk", prompt="Go.")],
        "Done.",
        name="last",
        tools=[refund, clerk.as_tool()],
    )
    middle = scripted(
        call("transfer_to_last"), name="middle", tools=[last.as_handoff()], policies=[NoRefunds()]
    )
    first = scripted(call("transfer_to_middle"), name="first", tools=[middle.as_handoff()])
    result = runtime.run(first, "Go.")
    assert (result.agent, len(result.children)) == ("last", 1)
    assert "no refunds" in results_seen(last)[-2] and "no refunds" in results_seen(clerk)[0]


def test_only_the_first_of_two_is_made_and_a_rejected_one_is_not(runtime):
    one, two = scripted("One.", name="one"), scripted("Two.", name="two")
    both = [call("transfer_to_one"), call("transfer_to_two")]
    assert (
        runtime.run(scripted(both, tools=[one.as_handoff(), two.as_handoff()]), "Go.").output
        == "One."
    )
    assert "only one agent" in results_seen(one)[1]
    runtime.run(scripted(both[0], "Mine.", tools=[one.as_handoff(approval=True)]), "Go.", "r")
    assert runtime.reject("r").output == "Mine."


def test_the_taker_has_its_own_resources_shape_and_hooks(runtime):
    class Bill(BaseModel):
        cents: int

    class Exits(Hooks):
        def on_exit(self, record):
            exits.append(record.run_id)

    def look(context: ToolContext) -> str:
        return context.resources

    exits = []
    triage, billing = desk(
        call("look"),
        '{"cents": 5}',
        tools=[look],
        resources=lambda: "ledger",
        output=Bill,
        hooks=[Exits()],
    )
    assert runtime.run(triage, "Go.", "r").output == Bill(cents=5)
    assert (results_seen(billing)[-1], exits) == ("ledger", ["r"])


@pytest.mark.parametrize("commit", range(2, 8))
def test_a_crash_at_any_commit_loses_no_handoff(commit):
    triage, _ = desk(
        call("look"), "Done.", tools=[tool(lambda: "seen", name="look", effect="read")]
    )
    with dying("s.sqlite", commit=commit) as doomed:
        doomed.run(triage, "Go.", "r")
    with LocalRuntime(store="s.sqlite", serve=[triage]) as runtime:
        assert (runtime.wait("r", 20).output, runtime.replay("r").diverged) == ("Done.", None)


def test_mistakes_are_named(runtime):
    def refused(agent, problem):
        with pytest.raises(SetupError, match=problem):
            runtime.run(agent, "Go.")

    refused(scripted(name="a", tools=[handoff("bill")]), "hands off to 'bill'")
    refused(
        scripted(tools=[scripted(name="b", strategy=FanOut(["x"])).as_handoff()]), "single loop"
    )
    refused(scripted(name="a", tools=[scripted(name="a").as_handoff()]), "are named 'a'")


def test_a_final_tool_ends_the_run_with_its_result(runtime):
    tries = iter([ValueError("not yet"), "Booked for 7."])

    @tool(final=True)
    def book() -> str:
        if isinstance(outcome := next(tries), Exception):
            raise outcome
        return outcome

    agent = scripted(call("book"), [call("book"), call("refund")], tools=[book, refund])
    handle = runtime.start(agent, "Book.", "r", session="s")
    assert "".join(handle.text()) == handle.result().output == "Booked for 7."
    assert (handle.result().usage.model_calls, handle.result().usage.tool_calls) == (2, 3)
    assert runtime.session("s").messages()[-1].text == "Booked for 7."
    assert runtime.replay("r").diverged is None
