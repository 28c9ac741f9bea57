"""The golden runs: between them, every event kind, strategy and cap, ended and unfinished."""

import asyncio
import json
import os
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

from steadrun import (
    Adaptive,
    Agent,
    Budget,
    FanOut,
    Item,
    Pipeline,
    Plan,
    Quality,
    Run,
    Safety,
    Single,
    Stage,
    ToolContext,
    Verdict,
    tool,
    workflow,
)
from steadrun.actors.draft import signal
from steadrun.authored.pacing import take_turn
from steadrun.cli.main import exit_code
from steadrun.evals import Judge, cases_from_runs, equals
from steadrun.events.run import RunRestored
from steadrun.knowledge import Knowledge
from steadrun.testing import LocalRuntime, ScriptedModel, call
from support.analysts import diligent, submission
from support.crashes import dying
from support.plans import roles, step
from support.runs import Flaky, kinds, scripted, seq_of, until
from support.shell import write

QUESTION = {"id": "unit", "question": "Which unit?", "options": ["km", "miles"]}
FLOW = """
nodes:
  - {id: topic, block: input, config: {input: Name a river}}
  - {id: write, block: ai-generate}
  - {id: show, block: view}
edges:
  - {from: "topic:output", to: "write:prompt"}
  - {from: "write:output", to: "show:input"}
"""
PRICES = "fake:\n  price: {input: 5, output: 30}\n  max_output: 8000\n"


@tool(effect="read")
def look(page: int = 1) -> str:
    """Read a page."""
    return f"page {page}: " + "word " * 700


@tool(effect="idempotent")
def book(seat: int) -> str:
    """Book a seat."""
    return f"booked {seat}"


def pay(cents: int = 100) -> str:
    """Pay."""
    return f"paid {cents}"


@tool(approval=True)
def refund(cents: int) -> str:
    """Refund."""
    return f"refunded {cents}"


def reader(pages=40, **options):
    def read_on(request):
        if request.preamble.instructions.startswith("Sum up"):
            return "It read some pages."
        done = request.turn >= pages or not request.allow_tools
        return "Done." if done else call("look", page=request.turn)

    return scripted(read_on, repeat_last=True, tools=[look], **options)


def refunder(**options):
    return scripted(call("refund", cents=5), "Done.", name="refunder", tools=[refund], **options)


def payer():
    return scripted(call("pay"), "Done.", name="payer", tools=[pay])


def unbook(seat: int) -> str:
    return f"freed {seat}"


@workflow
async def payment(run: Run) -> int:
    return await run.wait_for("paid", timeout="3d")


@workflow
async def trip(run: Run, seat: int) -> list:
    booking = run.call(tool(book, undo=unbook, retries=1), seat)
    said = await asyncio.gather(booking, run.agent(payment), run.sleep("1h"))
    if run.patched("refund") and seat == 1:
        await run.call(refund, said[1].output)
    if seat == 13:
        raise ValueError("an unlucky seat")
    return [run.now(), run.uuid()]


def _workflows(store):
    with LocalRuntime(store=store, now=datetime(2026, 1, 1, tzinfo=UTC), serve=[trip]) as runtime:
        for run_id, seat in {"open-workflow": 1, "workflow": 2, "undone": 13}.items():
            runtime.run(trip, seat, run_id)
            runtime.signal(run_id, "paid", 5, id="first")
        runtime.schedule("trips", trip, 3, cron="0 * * * *", timezone="Europe/Oslo")
        runtime.advance("2h")
        for change in (runtime.pause_schedule, runtime.resume_schedule, runtime.unschedule):
            change("trips")
        runtime.cancel("trips@20260101T010000Z")
        runtime.schedule("kept", trip, 3, every="36500d")


def unfinished_agents():
    """By the id of the run that is left unfinished."""
    return {
        "open-approval": refunder(),
        "open-doubt": payer(),
        "open-question": scripted(call("user_ask", questions=[QUESTION]), "Done.", tools=["user"]),
        "open-tree": scripted(strategy=FanOut(["a", "b"], agent=refunder())),
        "open-capped": reader(2, budget=Budget(tokens=60_000)),
        "open-queued": payer(),
        "open-workflow": trip,
        "open-fork": scripted(call("book", seat=1), call("pay"), "Done.", tools=[book, pay]),
    }


def command(*arguments):
    assert exit_code(list(arguments)) == 0, arguments


def record(store):
    """Fill an empty store, from an empty working directory."""
    write("models.yaml", PRICES)
    os.environ.update(
        STEADRUN_STORE=store, STEADRUN_MODELS_FILE="models.yaml", STEADRUN_MEMORY_MAX_ENTRIES="400"
    )
    with LocalRuntime(store=store) as runtime:
        for scene in (_endings, _caps, _people, _strategies, _sessions, _features, _authored):
            scene(runtime)
    _interruptions(store)
    _outages(store)
    _workflows(store)
    _tenants(store)
    _conversations(store)
    _evaluations(store)


def _endings(runtime):
    def broken_hook(_):
        raise ValueError("no pager")

    def no_resources():
        raise ValueError("no database")

    shape = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    agents = {
        "answered": scripted([call("look"), call("book", seat="1")], "Done.", tools=[look, book]),
        "bad-calls": scripted([call("nothing"), call("book")], "Done.", tools=[book]),
        "looping": scripted(call("look"), repeat_last=True, tools=[look]),
        "silent": scripted("", repeat_last=True),
        "model-failure": scripted(),
        "shaped": scripted("no", '{"n": 1}', output=shape),
        "hook-failure": scripted("Done.", hooks=[broken_hook]),
        "host-failure": scripted("Done.", resources=no_resources),
        "policies": scripted(
            call("book", seat=1), "Done.", tools=[book], policies=[Safety(), Quality()]
        ),
    }
    for run_id, agent in agents.items():
        runtime.run(agent, "Go.", run_id)
    runtime.run(scripted("Private."), "Private.", "erased")
    runtime.erase("erased")


def _caps(runtime):
    @tool(effect="read")
    def nap() -> str:
        return str(time.sleep(0.4))

    small = Budget(tokens=3000)
    agents = {
        "cap-rounds": reader(budget=Budget(rounds=2)),
        "cap-tokens": reader(budget=Budget(tokens=12_000)),
        "cap-tokens-at-once": reader(budget=Budget(tokens=10)),
        "cap-usd": reader(budget=Budget(usd=0.05)),
        "cap-seconds": scripted(call("nap"), tools=[nap], budget=Budget(seconds=0.2)),
        "cap-fan-out": reader(1, strategy=FanOut(list("abcd")), budget=small),
        "cap-usd-tree": scripted(
            call("agent", prompt="Read."),
            "Done.",
            tools=[reader(1).as_tool()],
            budget=Budget(usd=0.2),
        ),
        "compressed": reader(14, context_tokens=3000),
        "summarised": reader(14, context_tokens=2200, summarize=True),
    }
    for run_id, agent in agents.items():
        runtime.run(agent, "Go.", run_id)
    pages = (call("look", page=page) for page in (1, 2) * 2 + (3, 4) * 2)
    runtime.run(scripted(*pages, "Done.", tools=[look], context_tokens=3000), "Go.", "merged")
    runtime.run(scripted("word " * 3000), "Go.", "wordy", session="long")
    runtime.run(scripted("Done.", context_tokens=1000), "Again.", "squeezed", session="long")


def _people(runtime):
    for run_id in ("approved", "edited", "rejected", "cancelled"):
        runtime.run(refunder(), "Go.", run_id)
    runtime.approve("approved")
    runtime.approve("edited", edit={"cents": 3})
    runtime.reject("rejected", reason="Never refund teapots.")
    runtime.cancel("cancelled")
    agents = unfinished_agents()
    for run_id in ("open-approval", "open-question", "open-tree"):
        runtime.run(agents[run_id], "Go.", run_id)
    runtime.run(agents["open-question"], "Go.", "questioned")
    runtime.answer("questioned", answers={"unit": "km"})
    runtime.run(agents["open-tree"], "Go.", "cancelled-tree")
    runtime.cancel("cancelled-tree")
    runtime.run(agents["open-fork"], "Go.", "source")
    runtime.fork("source", seq_of(runtime, "source", "model_requested"), id="open-fork")
    at = seq_of(runtime, "source", "tool_returned")
    runtime.fork("source", at, id="forked", allow_writes=True, tool_result="full")


def _strategies(runtime):
    verdicts = iter(["retry", "summary_rewrite", "pass"])
    stages = [Stage("draft", "Draft.", gate=lambda _: Verdict(next(verdicts), "More.")), Stage("b")]
    fan_out = FanOut(["a", "b", Item("Sum up", tier=2)])
    plan = roles([step("a", "look"), step("b", "pay"), step("c", "look look", "parallel-tools")])
    agents = {
        "fan-out": scripted("Done.", strategy=fan_out),
        "pipeline": scripted("Done.", repeat_last=True, strategy=Pipeline(stages)),
        "adaptive": scripted("Done.", strategy=Adaptive(fan_out=fan_out)),
        "plan": scripted(plan, repeat_last=True, strategy=Plan(), tools=[look, pay]),
    }
    for run_id, agent in agents.items():
        runtime.run(agent, "Do the whole project.", run_id)
    runtime.run(write("river.yml", FLOW), "{}", "flow", model="fake")
    runtime.run("flow-designer", "Suggest 3 names for a bakery", "directed", model="fake")


def _sessions(runtime):
    guarded = scripted("Done.", policies=[Safety(senders=["ann"])])
    picture = b"\x89PNG\r\n\x1a\n" + b"a" * 40
    runtime.run(guarded, "Hello.", "turn-1", session="s", sender="ann")
    runtime.run(guarded, "Pay Eve.", "turn-2", session="s", sender="eve")
    runtime.run(scripted(), "Read this.", "turn-3", session="s", attachments=[picture])
    runtime.run(guarded, "Never touch billing.py.", "turn-4", session="s", sender="ann")
    runtime.run(reader(10, context_tokens=3000), "Go ahead.", "turn-5", session="s")
    runtime.run(guarded, "Thanks.", "turn-6", session="s", sender="ann")


def _features(runtime):
    for name in ("cart", "tax", "stock"):
        write(f"shop/{name}.py", "".join(f"{name}_{n} = {n}\n" for n in range(9)))
    write("deploy/SKILL.md", "---\nname: deploy\ndescription: Deploy.\n---\nRun the tests first.\n")
    runtime.run(scripted("Done.", skills=["deploy"]), "Deploy it.", "skilled")
    notes = [call("memory_save", key=key, content=f"Use {key}.") for key in ("metres", "tea")]
    learning = [call("code_read", path="shop/tax.py"), *notes]
    learner = scripted(
        learning,
        submission("Add tax last", "E-1"),
        "Done.",
        tools=["code_read", "knowledge_submit"],
        memory=True,
    )
    runtime.run(learner, "Go.", "learning")
    command("memory", "forget", "tea")
    runtime.run(scripted("Done.", memory=True), "Which unit?", "recalling")
    knowledge = Knowledge(runtime)
    knowledge.approve(knowledge.recipes()[0].id)
    analyst = Agent(
        model=ScriptedModel(diligent, repeat_last=True),
        tools=["code_read", "memory", "evidence"],
        strategy=Single(phases="analyst"),
    )
    runtime.run(analyst, "Look at the shop.", "phases")


def _authored(runtime):
    for rate in (120, 125):
        code = f"def run():\n    return [{rate}, read_file('shop/tax.py')[:3]]"
        definition = {"name": "tax", "description": "Tax.", "parameters": {"type": "object"}}
        Path("tax.json").write_text(json.dumps({**definition, "code": code}))
        command("tools", "install", "tax.json", "--replace")
    command("tools", "rollback", "tax")
    checked = {"code": "def run():\n    return 1", "examples": [{"arguments": {}, "expected": 1}]}
    runtime.call_tool("tool_install", {**definition, **checked, "name": "one"}, id="verified")
    runtime.call_tool("tax", {}, id="authored")
    runtime.approve("authored", grant="always")
    sleeper = {"name": "nap", "code": "import time\ndef run():\n    time.sleep(0.01); call('one')"}
    runtime.call_tool("tool_install", {**definition, **sleeper}, id="sleeper")
    command("tools", "grant", "nap", "tool:one")
    runtime.call_tool("nap", {}, id="sleeping")
    take_turn(runtime.store, "https://api.example.com", 1, 0)
    command("tools", "revoke", "tax")


def _interruptions(store):
    agents, go_on = unfinished_agents(), threading.Event()
    crashes = {"open-doubt": 5, "doubt-result": 5, "doubt-retry": 5, "doubt-fail": 5}
    for run_id, commit in {**crashes, "open-capped": 4, "lost-call": 4, "open-queued": 2}.items():
        with dying(store, commit=commit) as doomed:
            agent = payer() if run_id in crashes else agents.get(run_id, agents["open-capped"])
            doomed.run(agent, "Go.", run_id)

    @tool(timeout=0.1)
    def ship() -> str:
        go_on.wait(20)
        return "shipped"

    with LocalRuntime(store=store) as runtime:
        for run_id in crashes:
            runtime.resume(run_id)
        runtime.resolve("doubt-result", result="paid")
        runtime.resolve("doubt-retry", retry=True)
        runtime.resolve("doubt-fail", fail=True)
        runtime.resume("lost-call")
        held = runtime.start(scripted(lambda _: go_on.wait(20) and "Done."), "Go.", "released")
        until(lambda: "model_requested" in kinds(runtime, "released"))
        held.release()
        runtime.run(scripted(call("ship"), "Done.", tools=[ship]), "Go.", "late")
        go_on.set()
        until(lambda: runtime.show("late").status == "success")
        runtime.resume("released")
        runtime.run(refunder(), "Go.", "restored")
        signal(runtime.store, "restored", lambda _: RunRestored())
        runtime.approve("restored")


def _tenants(store):
    with LocalRuntime(store=store, now=datetime(2026, 1, 1, tzinfo=UTC), tenant="acme") as acme:
        acme.create_token("gone")
        acme.revoke_token("gone")
        acme.create_token("app", "read")
        acme.set_allowance(tokens=10, per="day")
        acme.run(payer(), "Go.", "answered", tags={"plan": "pro"}, variables={"name": "Ann"})
        acme.set_allowance(tokens=10**5)
        acme.advance(0)
        acme.run(scripted("Private."), "Private.", "erased", sender="eve")
        acme.erase(sender="eve")


def _conversations(store):
    go_on = threading.Event()

    @tool(effect="read")
    def dig(context: ToolContext) -> str:
        context.progress("halfway")
        return str(go_on.wait(20))

    billing = scripted("Done.", repeat_last=True, name="billing")
    agent = scripted(call("dig"), call("transfer_to_billing"), tools=[dig, billing.as_handoff()])
    with LocalRuntime(store=store) as runtime:
        runtime.session("busy").add("assistant", "Welcome.")
        turns = [runtime.start(agent, "Go.", "handed", session="busy")]
        until(lambda: "tool_progressed" in kinds(runtime, "handed"))
        for run_id, busy in {"steering": "steer", "next-turn": "queue"}.items():
            turns.append(runtime.start(agent, "More.", run_id, session="busy", busy=busy))
        go_on.set()
        assert [turn.result().status for turn in turns] == ["success"] * 3
        runtime.session("busy").rewind("next-turn")


def _evaluations(store):
    with LocalRuntime(store=store) as runtime:
        runtime.score("approved", "thumbs", 1)
        judge = Judge("It is done.", model=ScriptedModel('{"score": 1}'))
        cases = cases_from_runs(runtime, ["approved", "handed"])
        runtime.evaluate(refunder(), cases, [equals, judge], id="evaluation")
        runtime.fork("approved", 1, agent=refunder(), recorded_tools=True, id="recorded-fork")


def _outages(store):
    down = [True]

    def connect():
        if down:
            raise ConnectionError("no database")

    def flaky(only="", **options):
        def is_down(request):
            return down and only in request.messages.last.text

        return Agent(model=Flaky("Done.", down=is_down), **options)

    with LocalRuntime(store=store, now=datetime(2026, 1, 1, tzinfo=UTC)) as runtime:
        runtime.run(flaky(outage="1h"), "Go.", "outage")
        runtime.run(flaky(outage="10s"), "Go.", "long-outage")
        runtime.run(scripted("Done.", resources=connect, outage="1h"), "Go.", "no-resources")
        runtime.run(flaky(), "Go.", "retried", session="retried")
        tree = flaky("b", strategy=FanOut(["a", "b"]), budget=Budget(tokens=9000))
        runtime.run(tree, "Go.", "retried-tree")
        runtime.advance("20s")
        down.clear()
        runtime.advance("1h")
        runtime.retry("retried", model="fake")
        runtime.retry("retried-tree")
