"""What a server's sweep reads from the index: never the runs that only wait."""

from datetime import UTC, datetime, timedelta

from steadrun import tool
from steadrun.actors.draft import signal
from steadrun.kernel import signals
from steadrun.projections import index
from steadrun.testing import LocalRuntime, call
from support.runs import scripted


@tool(approval=True)
def pay() -> str:
    return "paid"


def ids(rows):
    return [row.result.run_id for row in rows]


def test_only_runs_with_work_or_a_lapsed_approval_are_read(location, monkeypatch):
    monkeypatch.setenv("STEADRUN_APPROVAL_EXPIRY_SECONDS", "60")
    clerk = scripted(call("pay"), "Paid.", name="clerk", tools=[pay])
    boss = scripted(call("clerk", prompt="Pay."), "Done.", tools=[clerk.as_tool()])
    before, later = datetime.now(UTC), datetime.now(UTC) + timedelta(minutes=5)
    with LocalRuntime(store=location) as runtime:
        store = runtime._control.store
        for run_id, agent in {"ended": scripted("Hi."), "parked": clerk, "tree": boss}.items():
            runtime.run(agent, "Go.", run_id)
        assert index.with_work(store) == index.due_by(store, before) == []
        assert ids(index.due_by(store, later)) == ["parked", "tree", "tree~1"]

        signal(store, "tree~1", signals.Approve().event_for)
        assert ids(index.with_work(store)) == ["tree", "tree~1"]
        assert ids(index.due_by(store, later)) == ["parked"]

        runtime.resume("tree")
        assert index.with_work(store) == []
