"""Sitting out a vendor's outage, or a failure of the agent's resources."""

from datetime import UTC, datetime, timedelta

import pytest

from steadrun import Agent, Budget, FanOut, Refused, tool
from steadrun.testing import LocalRuntime, call
from support.runs import Flaky, events_of, kinds, scripted, until
from support.vendor import completion, failure

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def still():
    with LocalRuntime(now=NOON) as runtime:
        yield runtime


@pytest.fixture
def down():
    return [True]


def test_a_run_parks_with_growing_pauses_and_goes_on_when_the_vendor_is_back(still, down):
    paid = []

    def pay() -> str:
        paid.append(1)
        return "paid"

    model = Flaky(call("pay"), "Done.", down=lambda request: down and request.turn)
    waiting = still.run(Agent(model=model, tools=[pay], outage="1h"), "Go.", "r")
    (item,) = waiting.pending
    assert (waiting.status, item.kind, item.reason) == ("waiting", "outage", "the vendor is down.")
    assert item.due_at == NOON + timedelta(seconds=5)
    assert kinds(still, "r")[-1] == "run_parked"
    with pytest.raises(Refused, match="nothing is pending"):
        still.approve("r")
    assert still.resume("r") == waiting
    still.advance("20m")
    pauses = [event.seconds for event in events_of(still, "r", "model_deferred")]
    assert pauses == [5, 10, 20, 40, 80, 160, 300, 300, 300]
    down.clear()
    still.advance("5m")
    assert (still.show("r").output, paid) == ("Done.", [1])
    assert still.replay("r").diverged is None


def test_it_gives_up_when_its_time_is_over_and_can_then_be_retried(still, down):
    still.run(Agent(model=Flaky("Done.", down=lambda _: down), outage="10m"), "Go.", "r")
    still.advance("1d")
    failed = still.show("r")
    assert (failed.reason, failed.ended_at) == ("model_failure", NOON + timedelta(minutes=10))
    assert still.retry("r").pending[0].due_at == still.now + timedelta(seconds=5)
    assert still.cancel("r").status == "aborted"
    assert still.replay("r").diverged is None


@pytest.mark.parametrize(("kind", "outage"), [("unavailable", None), ("permission-denied", "1h")])
def test_only_a_passing_failure_of_an_agent_that_asks_for_it_parks(still, kind, outage):
    agent = Agent(model=Flaky(down=lambda _: True, kind=kind), outage=outage)
    assert still.run(agent, "Go.").status == "error"


def test_children_inherit_it_and_a_worker_wakes_them(tmp_path, down):
    clerk = Agent("clerk", model=Flaky("Done.", down=lambda _: down))
    strategy, budget = FanOut(["a", "b"], agent=clerk), Budget(tokens=9000)
    team = Agent("team", model="fake", strategy=strategy, outage="1h", budget=budget)
    with LocalRuntime(home=tmp_path, now=NOON) as caller:
        assert [item.id for item in caller.run(team, "Go.", "r").pending] == [
            "1.outage",
            "2.outage",
        ]
    down.clear()
    with LocalRuntime(home=tmp_path, now=NOON) as reader:
        assert reader.show("r").unserved
    with LocalRuntime(home=tmp_path, now=NOON, serve=[team]) as worker:
        worker.advance("4s")
        assert worker.show("r").status == "waiting"
        worker.advance("1s")
        assert worker.show("r").status == "success"


def test_a_real_outage_waits_at_no_breaker_and_uses_no_working_time(vendor, still):
    vendor.answers(failure(503, "overloaded"))
    agent = Agent(model="openai-chat:m", outage="2h", budget=Budget(seconds=2))
    still.run(agent, "Go.", "r")
    still.advance("1h")
    assert still.show("r").diagnostics["breaker_openings"] == 1
    vendor.answers(completion("Back."))
    still.advance("5m")
    assert still.show("r").output == "Back."


def failing(errors):
    def connect():
        if errors:
            raise errors.pop()

    return connect


def test_a_caller_stays_through_a_short_failure_of_its_resources(runtime):
    agent = scripted("Done.", resources=failing([ConnectionError("restarting"), RuntimeError()]))
    result = runtime.run(agent, "Go.")
    assert (result.status, result.diagnostics) == ("success", {"deferrals": 2})


def test_resources_that_stay_down_end_a_new_run_and_a_mistake_ends_it_at_once(runtime):
    errors = [ConnectionError("gone")] * 6
    assert (
        runtime.run(scripted("Done.", resources=failing(errors)), "Go.", "r").reason
        == "host_failure"
    )
    assert (errors, runtime.retry("r").status) == ([], "success")
    mistaken = runtime.run(scripted("Done.", resources=failing([KeyError("DATABASE")])), "Go.")
    assert (mistaken.reason, mistaken.diagnostics) == ("host_failure", {})


def test_a_run_with_work_behind_it_waits_for_its_resources_however_long(tmp_path):
    @tool(approval=True)
    def refund() -> str:
        return "refunded"

    agent = scripted(call("refund"), "Done.", tools=[refund], resources=failing(errors := []))
    with LocalRuntime(home=tmp_path) as first:
        first.run(agent, "Go.", "r")
    errors += [ConnectionError("gone")] * 7
    with LocalRuntime(home=tmp_path) as runtime:
        (item,) = runtime.approve("r").pending
        assert (item.kind, item.tool) == ("outage", "resources")
        until(lambda: runtime.show("r").status == "success")
