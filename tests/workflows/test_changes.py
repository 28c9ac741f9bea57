"""Changing code under open runs."""

import pytest

from steadrun import Agent, Refused, Run, workflow
from support.runs import kinds, scripted
from support.shell import write
from workflows.shop import waits


def version(shop, opening):
    @workflow
    async def order(run: Run) -> str:
        await opening(run)
        await run.call(shop.sign, "17")
        return "done"

    return order


async def nothing(run):
    pass


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda shop, run: run.call(shop.look, "17"), "asks for ship #1.*asks for look #1"),
        (lambda shop, run: run.call(shop.ship, "18"), "'17'.*the code asks for ship #1.*'18'"),
        (lambda shop, run: run.sleep("1h"), "the code asks for a sleep"),
        (lambda shop, run: nothing(run), "the code asks for sign"),
        (lambda shop, run: 1 / 0, "the code raises.*division"),
    ],
)
def test_a_disagreement_is_refused_by_name_and_loses_nothing(runtime, shop, change, words):
    old = version(shop, lambda run: run.call(shop.ship, "17"))
    new = version(shop, lambda run: change(shop, run))
    runtime.run(old, None, id="r")
    before = kinds(runtime, "r")
    with pytest.raises(Refused, match=words):
        runtime.approve("r", agent=new)
    assert kinds(runtime, "r") == before
    assert runtime.replay("r", agent=new).diverged
    assert runtime.approve("r", agent=old).output == "done"
    assert shop.done == ["ship 17", "sign 17"]


def test_a_run_that_wakes_under_other_code_stays_as_it_was(runtime, shop):
    old = version(shop, lambda run: run.wait_for("go"))
    runtime.close()
    with type(runtime)(store="s") as first:
        first.run(old, None, id="r")
    with type(runtime)(store="s") as second:
        second.signal("r", "go")
        before = kinds(second, "r")
        with pytest.raises(Refused, match=r"the signal go.*the signal start"):
            second.resume("r", agent=version(shop, lambda run: run.wait_for("start")))
        assert kinds(second, "r") == before
        assert waits(second.resume("r", agent=old)) == [("approval", "sign")]


def test_patched_lets_both_versions_go_on(runtime, shop):
    async def patched(run):
        await run.call(shop.look if run.patched("look first") else shop.ship, run.id)

    old, new = version(shop, lambda run: run.call(shop.ship, run.id)), version(shop, patched)
    runtime.run(old, None, id="old")
    runtime.run(new, None, id="new")
    assert [runtime.approve(run_id, agent=new).output for run_id in ("old", "new")] == ["done"] * 2
    assert shop.done[:2] == ["ship old", "look new"]
    assert not any(runtime.replay(run_id, agent=new).diverged for run_id in ("old", "new"))


def test_a_child_that_starts_after_a_deploy_is_todays_agent(runtime, shop):
    def deployed(answer):
        writer = scripted(answer, name="writer", instructions=f"Say {answer}")

        @workflow
        async def flow(run: Run) -> str:
            await run.call(shop.sign, "17")
            return (await run.agent(writer, "Write")).output

        return flow, writer

    (old, _), (new, writer) = deployed("old"), deployed("new")
    runtime.run(old, None, id="r")
    assert runtime.approve("r", agent=new).output == "new"
    assert "Say new" in writer.model.requests[0].preamble.instructions
    assert runtime.replay("r").diverged is None


def test_a_workflow_cannot_become_an_agent(runtime, shop):
    runtime.run(version(shop, nothing), None, id="r")
    with pytest.raises(Refused, match="is now an agent"):
        runtime.approve("r", agent=Agent("order", model="fake"))


CODE = """
    from steadrun import Agent, Run, tool, workflow
    from steadrun.testing import ScriptedModel, call

    @tool(approval=True)
    def sign({parameter}: str) -> str:
        return "signed"

    @workflow
    async def order(run: Run):
        await run.wait_for("{signal}")

    clerk = Agent("clerk", model=ScriptedModel(call("sign", item="a"), "Done."), tools=[{tools}])
"""


def test_check_is_the_gate_before_a_deploy_for_workflows_and_agents(cli):
    write("old.py", CODE.format(parameter="item", signal="paid", tools="sign"))
    write("new.py", CODE.format(parameter="item", signal="settled", tools=""))
    assert cli("check", "--agent", "new.py:order").code == 0
    assert cli("run", "--agent", "old.py:order", "--id", "o").code == 3
    assert cli("run", "Go", "--agent", "old.py:clerk", "--id", "c").code == 3
    same = cli("check", "--agent", "old.py:order")
    assert (same.code, same.out) == (0, "1 open run checked: 0 could not go on.\n")
    assert "Not checked: 1 open run of the agent clerk" in same.err
    changed = cli("check", "--agent", "new.py:order", "new.py:clerk", "--json")
    assert (changed.code, changed.json["checked"]) == (1, 2)
    assert "the signal settled" in changed.json["stuck"]["o"]
    assert "sign" in changed.json["stuck"]["c"]
