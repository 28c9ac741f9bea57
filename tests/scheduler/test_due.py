"""What a worker reads from the store: never the runs that only wait."""

import time

from steadrun import tool
from steadrun.kernel.signals import Approve
from steadrun.scheduler import due
from steadrun.scheduler.reservations import Reservations
from steadrun.testing import LocalRuntime, call
from support.runs import scripted


@tool(approval=True)
def pay() -> str:
    return "paid"


def test_only_trees_with_work_or_a_time_that_has_come_are_due(location, monkeypatch):
    clerk = scripted(call("pay"), "Paid.", name="clerk", tools=[pay])
    boss = scripted(call("clerk", prompt="Pay."), "Done.", name="boss", tools=[clerk.as_tool()])
    with LocalRuntime(store=location) as runtime:
        runtime.run(clerk, "Go.", "for ever")
    monkeypatch.setenv("STEADRUN_APPROVAL_EXPIRY_SECONDS", "60")
    with LocalRuntime(store=location) as runtime:
        for run_id, agent in {"ended": scripted("Hi."), "parked": clerk, "tree": boss}.items():
            runtime.run(agent, "Go.", run_id)

    with LocalRuntime(store=location) as runtime:
        Reservations(runtime.store).sweep(Reservations(runtime.store).describe([]))

        def due_in(seconds, agents=None):
            rows = due.unreserved(runtime.store, agents, time.time() + seconds, 10)
            return [run_id for run_id, _ in rows]

        assert due_in(0) == []
        assert due_in(300) == ["parked", "tree"]
        assert due_in(300, ["boss", "other"]) == ["tree"]

        runtime.client.send("tree", Approve())
        assert due_in(0) == ["tree"]
        runtime.rebuild()
        assert due_in(0) == ["tree"]

        runtime.resume("tree", agent=boss)
        assert due_in(300) == ["parked"]
