"""What a server's sweep reads from the index: never the runs that only wait."""

from datetime import UTC, datetime, timedelta
from functools import partial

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


def test_only_runs_with_work_or_of_some_age_are_read(location):
    clerk = scripted(call("pay"), "Paid.", name="clerk", tools=[pay])
    boss = scripted(call("clerk", prompt="Pay."), "Done.", tools=[clerk.as_tool()])
    before = datetime.now(UTC) - timedelta(seconds=1)
    with LocalRuntime(store=location) as runtime:
        store = runtime._control.store
        for run_id, agent in {"ended": scripted("Hi."), "parked": clerk, "tree": boss}.items():
            runtime.run(agent, "Go.", run_id)
        assert index.with_work(store) == index.parked_and_older(store, before) == []
        assert ids(index.parked_and_older(store, datetime.now(UTC))) == ["parked", "tree", "tree~1"]

        signal(store, "tree~1", partial(signals.approve, call_id=None, edit=None))
        assert ids(index.with_work(store)) == ["tree", "tree~1"]
        assert ids(index.parked_and_older(store, datetime.now(UTC))) == ["parked"]

        runtime.resume("tree")
        assert index.with_work(store) == []
