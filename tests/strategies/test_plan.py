import pytest

from steadrun import Agent, Plan, tool
from support.plans import roles, step
from support.runs import events_of, scripted


@pytest.fixture
def calls():
    return []


@pytest.fixture
def planned(calls):
    @tool(effect="read")
    def find() -> dict:
        calls.append("find")
        return {"orders": [{"id": "17"}]}

    def refund(order: str) -> str:
        calls.append(f"refund {order}")
        return "refunded"

    def flaky(until: int) -> str:
        calls.append("flaky")
        if calls.count("flaky") < until:
            raise ConnectionError("reset")
        return "reached"

    tools = [
        find,
        refund,
        tool(refund, name="gated", approval=True),
        tool(flaky, effect="read"),
        tool(flaky, name="flaky_write"),
    ]
    return lambda *plans, **more: scripted(roles(*plans, **more), tools=tools, strategy=Plan())


FOUND = {"$fromStep": "a", "path": "orders.0.id"}


def test_steps_run_in_order_and_use_earlier_results(runtime, planned, calls):
    thought = {"id": "t", "mode": "reasoning", "reasoning": "It is broken."}
    plan = [
        step("a", "find"),
        thought,
        step("b", "refund", order=FOUND),
        step("z", mode="finalize"),
        step("never", "find"),
    ]
    result = runtime.run(planned(plan), "Refund it.")
    assert (result.status, calls, result.usage.model_calls) == ("success", ["find", "refund 17"], 3)
    assert set(result.output) == {"summary", "success", "next_actions", "design_details", "payload"}
    assert "It is broken." in result.output["payload"] and "refunded" in result.output["payload"]


@pytest.mark.parametrize(
    "bad, told",
    [
        (step("b", "refund", order={"$fromStep": "nope"}), "'nope', which is no finished step"),
        (step("b", "refund", order={**FOUND, "path": "orders.5"}), "nothing at 'orders.5'"),
        (step("b", "find refund", "parallel-tools", order="1"), "cannot run in parallel"),
        (step("b", "find find"), "cannot have 2 calls"),
        (step("b", "absent"), "there is no tool 'absent'"),
    ],
)
def test_a_failed_step_earns_one_new_plan_and_then_forbids_success(
    runtime, planned, calls, bad, told
):
    mended = runtime.run(
        planned([step("a", "find"), bad], [step("c", "refund", order=FOUND)]), "go"
    )
    assert (mended.status, calls, told in mended.output["payload"]) == (
        "success",
        ["find", "refund 17"],
        True,
    )
    failed = runtime.run(planned([step("a", "find"), bad]), "go")
    assert (failed.status, failed.output["success"], told in failed.error.message) == (
        "blocked",
        False,
        True,
    )


def test_what_the_reflector_misses_is_planned_for(runtime, planned, calls):
    def missing(prompt):
        return [] if "refunded" in prompt else ["the refund"]

    result = runtime.run(
        planned([step("a", "find")], [step("b", "refund", order="17")], missing=missing), "go"
    )
    assert (result.status, calls) == ("success", ["find", "refund 17"])


@pytest.mark.parametrize(
    "name, until, attempts, status",
    [("flaky", 3, 3, "success"), ("flaky", 9, 6, "blocked"), ("flaky_write", 9, 1, "waiting")],
)
def test_only_reads_are_tried_again_on_a_passing_error(
    runtime, planned, calls, name, until, attempts, status
):
    result = runtime.run(planned([step("a", name, until=until)]), "go")
    assert (result.status, len(calls)) == (status, attempts)
    delays = [event.delay for event in events_of(runtime, result.run_id, "step_started")]
    assert delays[:3] == ([0, 0.05, 0.1] if name == "flaky" else [0])


def test_parallel_reads_give_a_list(runtime, planned, calls):
    second = {"$fromStep": "a", "path": "1.orders.0.id"}
    runtime.run(
        planned([step("a", "find find", "parallel-tools"), step("b", "refund", order=second)]), "go"
    )
    assert calls == ["find", "find", "refund 17"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_step_waits_for_approval_and_a_rejected_one_is_skipped(runtime, planned, calls, approved):
    runtime.run(planned([step("a", "gated", order="1"), step("b", "find")]), "go", id="r")
    result = runtime.approve("r", edit={"order": "2"}) if approved else runtime.reject("r")
    assert (result.status, calls) == ("success", ["refund 2", "find"] if approved else ["find"])


def test_the_fake_model_can_play_every_role(runtime):
    assert runtime.run(Agent(model="fake", strategy=Plan()), "go").status == "success"
