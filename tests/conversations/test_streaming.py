import asyncio
import threading
from contextlib import closing

from steadrun import Agent, FanOut, Pipeline, Runtime, Stage, TextDelta, ToolContext, tool
from steadrun.testing import LocalRuntime, ScriptedModel, call
from support.runs import events_of, scripted, until
from support.stores import location  # noqa: F401


class Halting(ScriptedModel):
    """Writes the first word of its last step, and the rest once it is let."""

    def __init__(self, *steps):
        super().__init__(*steps)
        self.go_on = threading.Event()

    async def ask(self, request, seconds, on_text):
        if request.turn == len(self._steps) - 1 and on_text:
            on_text(0, "First ")
            await asyncio.to_thread(self.go_on.wait, 20)
        return await super().ask(request, seconds, None)


def assert_streams(handle, model):
    pieces = handle.text()
    assert next(pieces) == "First "
    model.go_on.set()
    assert "".join(pieces) == "and last."


def test_another_process_reads_a_workers_reply_as_it_is_written(location):  # noqa: F811
    agent = Agent(model=(model := Halting("First and last.")))
    with (
        LocalRuntime(store=location, serve=[agent]) as worker,
        closing(Runtime(store=location)) as reader,
    ):
        acme = reader.tenant("acme")
        acme.submit(agent, "Go.", "r")
        assert_streams(acme.watch("r"), model)
        until(lambda: not worker.store.query("SELECT * FROM live_text"))
        assert "".join(acme.watch("r").text()) == "First and last."


def test_after_an_approval_and_from_the_middle(runtime):
    model = Halting(call("pay"), "First and last.")
    runtime.run(
        Agent(model=model, tools=[tool(lambda: "paid", name="pay", approval=True)]), "Go.", "r"
    )
    threading.Thread(target=runtime.approve, args=["r"]).start()
    until(lambda: len(events_of(runtime, "r", "model_requested")) == 2)
    assert_streams(runtime.watch("r", after=len(runtime.events("r"))), model)


def test_a_pipelines_last_stage_is_its_text(runtime):
    model = Halting("First and last.")
    stages = [Stage("draft", agent=scripted("A draft.")), Stage("edit", agent=Agent(model=model))]
    handle = runtime.start(scripted(strategy=Pipeline(stages)), "Go.", "r")
    assert_streams(handle, model)
    deltas = [(it.run_id, it.answers) for it in handle if isinstance(it, TextDelta)]
    assert deltas == [("r~1", False), ("r~2", True)]


def test_a_fan_outs_children_are_told_apart_and_its_answer_comes_whole(runtime):
    handle = runtime.start(scripted("Done.", strategy=FanOut(["a", "b"])), "Go.", "r")
    assert {it.run_id for it in handle if isinstance(it, TextDelta)} == {"r", "r~1", "r~2"}
    assert "".join(handle.text()) == handle.result().output


def test_a_tools_progress_is_seen_while_it_runs_and_cannot_flood_the_log(runtime):
    go_on = threading.Event()

    def copy(context: ToolContext) -> str:
        context.progress({"done": 0})
        go_on.wait(20)
        for done in range(1, 5001):
            context.progress({"done": done})
        return "copied"

    agent = scripted(call("copy"), "Done.", tools=[copy])
    handle = runtime.start(agent, "Go.", "r")
    assert next(it for it in handle.events() if it.kind == "tool_progressed").data["progress"] == {
        "done": 0
    }
    go_on.set()
    assert handle.result().status == "success"
    reports = [it.progress["done"] for it in events_of(runtime, "r", "tool_progressed")]
    assert reports[:100] == list(range(100)) and reports[-1] == 5000 and len(reports) < 110
    assert "done" not in str(list(agent.model.requests[-1].messages))
    assert runtime.replay("r").diverged is None
