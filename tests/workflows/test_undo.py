"""Undos: on failure and on cancel, newest first, and only of what took effect."""

import threading
from itertools import count

import pytest

from steadrun import InDoubt, Refused, Run, tool, workflow
from steadrun.testing import LocalRuntime
from support.crashes import dying, see_through
from support.runs import until
from workflows.shop import Shop, waits

TAKEN = ["reserve 17", "charge 17"]
UNDONE = [*TAKEN, "refund 17", "release 17"]


def ordering(shop, waiting=False):
    @workflow
    async def order(run: Run, item: str) -> str:
        await run.call(shop.reserve, item)
        await run.call(shop.charge, item)
        if waiting:
            await run.wait_for("packed")
        return await run.call(shop.ship, item)

    return order


def test_a_success_undoes_nothing_and_a_failure_undoes_newest_first(runtime, shop):
    assert runtime.run(ordering(shop), "1").status == "success"
    assert shop.done == ["reserve 1", "charge 1", "ship 1"]
    shop.done.clear()
    shop.failing["ship 17"] = ValueError("no van")
    result = runtime.run(ordering(shop), "17", id="r")
    assert (result.status, result.warnings, shop.done) == ("error", [], UNDONE)
    with pytest.raises(Refused, match="has undone its steps"):
        runtime.retry("r")


def test_a_step_that_failed_is_not_undone(runtime, shop):
    shop.failing["charge 17"] = ValueError("declined")
    runtime.run(ordering(shop), "17")
    assert shop.done == ["reserve 17", "release 17"]


@pytest.mark.parametrize("undo, done, warnings", [(True, UNDONE, 0), (False, TAKEN, 2)])
def test_a_cancel_undoes_unless_told_not_to(runtime, shop, undo, done, warnings):
    runtime.run(ordering(shop, waiting=True), "17", id="r")
    result = runtime.cancel("r", undo=undo)
    assert (result.status, shop.done, len(result.warnings)) == ("aborted", done, warnings)


def test_a_cancel_reaches_a_childs_undos(runtime, shop):
    order = ordering(shop, waiting=True)

    @workflow
    async def parent(run: Run):
        await run.call(shop.reserve, "van")
        await run.agent(order, "17")

    runtime.run(parent, None, id="r")
    assert runtime.cancel("r").status == "aborted"
    assert shop.done == ["reserve van", *UNDONE, "release van"]


def test_a_cancel_waits_for_a_write_in_flight_and_then_undoes_it(runtime, shop):
    began, may_end = threading.Event(), threading.Event()

    @tool(undo=shop.release)
    def hold(item: str) -> None:
        began.set()
        may_end.wait(20)
        shop.done.append("held")

    @workflow
    async def flow(run: Run):
        await run.call(hold, "17")

    handle = runtime.start(flow, None, id="r")
    began.wait(20)
    canceller = threading.Thread(target=runtime.cancel, args=["r"])
    canceller.start()
    until(lambda: any(r.kind == "cancel_requested" for r in runtime.events("r")))
    may_end.set()
    canceller.join()
    assert (handle.result().status, shop.done) == ("aborted", ["held", "release 17"])


@pytest.mark.parametrize(
    "verdict, undone",
    [({"result": "charged"}, ["refund 17", "release 17"]), ({"fail": True}, ["release 17"])],
)
def test_a_write_in_doubt_is_undone_only_if_a_person_says_that_it_happened(
    runtime, shop, verdict, undone
):
    shop.failing["charge 17"] = InDoubt("the line went dead")
    runtime.run(ordering(shop), "17", id="r")
    assert waits(runtime.cancel("r")) == [("in_doubt", "charge")]
    assert runtime.resolve("r", **verdict).status == "aborted"
    assert shop.done == ["reserve 17", *undone]


@pytest.mark.parametrize("verdict, refunds, warnings", [("retry", 1, 0), ("fail", 0, 1)])
def test_an_undo_that_fails_waits_for_a_person(runtime, shop, verdict, refunds, warnings):
    shop.failing = {"ship 17": ValueError("no van"), "refund 17": ValueError("bank closed")}
    waiting = runtime.run(ordering(shop), "17", id="r")
    assert waits(waiting) == [("in_doubt", "refund")]
    assert (
        "undo of step c2" in waiting.pending[0].reason
        and "bank closed" in waiting.pending[0].reason
    )
    shop.failing.clear()
    result = runtime.resolve("r", **{verdict: True})
    assert (result.status, len(result.warnings)) == ("error", warnings)
    assert shop.done == [*TAKEN, *["refund 17"] * refunds, "release 17"]


def test_an_undo_gets_its_steps_defaults_and_not_its_own(runtime):
    freed = []

    @tool(undo=tool(lambda size=3: freed.append(size), name="free"))
    def allot(size: int = 9) -> None: ...

    @workflow
    async def flow(run: Run):
        await run.call(allot)
        raise ValueError("never mind")

    runtime.run(flow)
    assert freed == [9]


def test_an_undo_gets_the_arguments_that_a_person_approved(runtime, shop):
    @workflow
    async def flow(run: Run):
        await run.call(tool(shop.reserve, approval=True), "17")
        raise ValueError("never mind")

    runtime.run(flow, None, id="r")
    runtime.approve("r", edit={"item": "18"})
    assert shop.done == ["reserve 18", "release 18"]


@pytest.mark.parametrize("after", [False, True])
def test_undos_happen_once_wherever_a_crash_falls(tmp_path, after):
    for commit in count(1):
        shop, path = Shop(), tmp_path / str(commit)
        shop.failing["ship 17"] = ValueError("no van")
        with dying(path, commit, after) as first:
            first.run(ordering(shop), "17", id="r")

        def took_effect(item, shop=shop):
            return "yes" if f"{item.tool} 17" in shop.done else None

        with LocalRuntime(store=path) as runtime:
            result = see_through(runtime, ordering(shop), took_effect, prompt="17")
        assert (result.status, shop.done) == ("error", UNDONE), commit
        if first.commits < commit:
            break
    assert commit > 5
