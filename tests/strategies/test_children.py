import asyncio
import threading

import pytest

from steadrun import Agent, FanOut, Hooks, Item, Refused, SetupError, tool
from steadrun.events.failures import Failure
from steadrun.testing import LocalRuntime, assert_replays, call, save_run
from support.runs import kinds, results_seen, scripted, seq_of, until


@pytest.fixture
def ran():
    return []


@pytest.fixture
def boss(ran):
    def work(what: str) -> str:
        ran.append(what)
        return what

    steps = call("work", what="A"), call("gated", what="B"), "Both done."
    clerk = scripted(*steps, name="clerk", tools=[work, tool(work, name="gated", approval=True)])
    return scripted(call("clerk", prompt="Do A and B."), "Finished.", tools=[clerk.as_tool()])


def test_an_agent_is_a_tool_with_one_parameter():
    spec = Agent("fact checker", instructions="You check facts.\nCarefully.").as_tool().spec
    assert (spec.name, list(spec.parameters["properties"])) == ("fact_checker", ["prompt"])
    assert spec.description.endswith("You check facts.")


def test_a_pause_inside_a_child_surfaces_on_its_parent_and_survives_a_restart(tmp_path, boss, ran):
    with LocalRuntime(home=tmp_path) as first:
        waiting = first.run(boss, "go", id="r")
        assert first.list(status="waiting")[-1] == waiting
    assert [(item.id, item.tool) for item in waiting.pending] == [("1.c2", "gated")]
    assert [(child.run_id, child.status) for child in waiting.children] == [("r~1", "waiting")]
    with LocalRuntime(home=tmp_path) as second:
        result = second.approve("r")
        assert (kinds(second, "r~1").count("approval_requested"), len(second.list())) == (1, 2)
        assert second.list()[-1] == result
        save_run(second, "r", "tree.jsonl")
    assert (result.output, ran, results_seen(boss)) == ("Finished.", ["A", "B"], ["Both done."])
    assert (result.usage.model_calls, result.usage.tool_calls) == (5, 3)
    assert_replays("tree.jsonl", boss)


def test_deciding_on_the_child_itself_carries_the_whole_tree_on(runtime, boss):
    runtime.run(boss, "go", id="r")
    assert (runtime.reject("r~1").output, runtime.show("r").output) == ("Both done.", "Finished.")


def test_a_changed_child_is_found_by_replay(runtime, boss):
    runtime.run(boss, "go", id="r")
    boss.tools[0].agent.instructions = "Changed."
    diverged = runtime.replay("r", agent=boss).diverged
    assert (diverged.run_id, diverged.seq) == ("r~1", 3)


def test_a_childs_events_reach_the_parents_handle_and_hooks(runtime, boss):
    told = []

    class Pager(Hooks):
        def on_waiting(self, record):
            told.append(("waiting", record.run_id))

        def on_exit(self, record):
            told.append(("exit", record.run_id))

    boss.hooks = (Pager(),)
    seen = list(runtime.start(boss, "go", id="r").events())
    assert [record for record in seen if record.run_id == "r~1"] == runtime.events("r~1")
    runtime.approve("r")
    assert told == [("waiting", "r~1"), ("exit", "r")]


def test_a_childs_failure_goes_back_to_the_model(runtime):
    broken = scripted(Failure(kind="not-found", message="no such model"), name="broken")
    agent = scripted(
        [call("broken", prompt="x"), call("broken", prompt=" ")], "ok", tools=[broken.as_tool()]
    )
    assert runtime.run(agent, "go").status == "success"
    failed, invalid = results_seen(agent)
    assert (
        "ended as error" in failed and "no such model" in failed and "invalid arguments" in invalid
    )


def test_a_cancel_flows_down_to_running_waiting_and_unstarted_children(runtime, boss):
    async def sleep() -> None:
        await asyncio.sleep(60)

    sleeper = scripted(call("sleep"), tools=[sleep])
    items = [Item("a", agent=sleeper), Item("b", agent=boss), Item("c", agent=sleeper, tier=2)]
    handle = runtime.start(Agent(model="fake", strategy=FanOut(items)), "go", id="r")
    until(lambda: runtime.show("r").pending and "tool_started" in kinds(runtime, "r~1"))
    result = runtime.cancel("r")
    assert (result.status, [child.status for child in result.children]) == (
        "aborted",
        ["aborted"] * 3,
    )
    assert {run.status for run in runtime.list()} == {"aborted"}
    assert (handle.result(), runtime.show("r~3").usage.model_calls) == (result, 0)
    assert runtime.replay("r").diverged is None


def test_a_late_write_in_a_child_wakes_the_tree(runtime):
    gate = threading.Event()
    payer = scripted(
        call("pay"), "Paid.", tools=[tool(lambda: gate.wait(30), name="pay", timeout=0.05)]
    )
    waiting = runtime.run(Agent(model="fake", strategy=FanOut(["x"], agent=payer)), "go", id="r")
    assert waiting.pending[0].kind == "in_doubt"
    gate.set()
    assert until(lambda: runtime.show("r").reason) == "answered"


def test_a_fork_cannot_cut_a_child_and_its_own_children_ask_before_writing(runtime, boss, ran):
    runtime.run(boss, "go", id="r")
    runtime.approve("r")
    with pytest.raises(Refused, match="inside the child r~1"):
        runtime.fork("r", seq_of(runtime, "r", "child_started"))
    later = runtime.fork("r", seq_of(runtime, "r", "child_ended"))
    assert (later.output, later.children[0].run_id, runtime.replay(later.run_id).diverged) == (
        "Finished.",
        "r~1",
        None,
    )
    earlier = runtime.fork("r", seq_of(runtime, "r", "model_replied"), id="f")
    assert (earlier.children[0].run_id, earlier.pending[0].tool, ran) == ("f~1", "work", ["A", "B"])


def test_depth_breadth_and_ids_have_limits(runtime):
    agent = Agent("level0", model="fake")
    for level in range(1, 10):
        assert runtime.run(agent, "go").status == "success"
        agent = Agent(f"level{level}", model="fake", strategy=FanOut(["down"], agent=agent))
    with pytest.raises(SetupError, match="limit of 8 levels"):
        runtime.run(agent, "go")
    with pytest.raises(SetupError, match="1 to 1,000 items"):
        FanOut(iter(lambda: "endless", None))
    with pytest.raises(SetupError, match="kept for child runs"):
        runtime.run(scripted("hi"), "go", id="r~1")
