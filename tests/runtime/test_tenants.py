"""Two tenants use the same names for everything, and never meet."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from steadrun import Policy, Refused, SetupError, ToolContext, UnknownRun, tool
from steadrun.events import sqlite
from steadrun.knowledge import Knowledge
from steadrun.projections import memory
from steadrun.projections.memory import persistent
from steadrun.testing import LocalRuntime, call
from support.analysts import submission
from support.runs import scripted, until
from support.shell import write
from support.stores import location  # noqa: F401

START = datetime(2030, 1, 15, tzinfo=UTC)
NAMES = ("default", "acme", "run:acme")
TOOL = {"name": "tax", "description": "Tax.", "parameters": {"type": "object"}}


@pytest.fixture
def whole(location):  # noqa: F811
    with LocalRuntime(store=location) as runtime:
        yield runtime


def saver():
    def save(request):
        return call("memory_save", key="pet", content=f"Owns {request.messages.last.text}")

    return scripted(save, "Saved.", name="saver", tools=["memory"], memory="chat")


def asker():
    @tool(approval=True)
    def whose(context: ToolContext) -> str:
        return f"{context.tenant} {context.idempotency_key}"

    helper = scripted(call("whose"), lambda it: it.messages.last.text, name="helper", tools=[whose])
    last = lambda it: it.messages.last.text  # noqa: E731
    return scripted(call("helper", prompt="Go."), last, name="asker", tools=[helper.as_tool()])


def everything_in(runtime):
    tables = "events run_index run_tags run_usage run_sources other_streams memory_entries"
    tables += " memory_notes memory_runs memory_namespaces memory_terms"
    rows = (runtime.store.query(f"SELECT * FROM {table}") for table in tables.split())
    return str([[bytes(v) if isinstance(v, memoryview) else v for v in r] for t in rows for r in t])


def test_equal_ids_sessions_and_namespaces_stay_apart(whole):
    for name in NAMES:
        whole.tenant(name).run(saver(), f"a {name} cat", "r", session="s", tags={"plan": name})
    for name in NAMES:
        own, agent = whole.tenant(name), scripted("Yes.", memory="chat")
        own.run(agent, "Which pet?", "r2", session="s")
        (request,) = agent.model.requests
        told = request.preamble.instructions + str([one.text for one in request.messages])
        assert [other for other in NAMES if f"a {other} cat" in told] == [name]
        assert "Owns a" in request.preamble.instructions
        assert [it.prompt for it in own.list()] == ["Which pet?", f"a {name} cat"]
        assert [it.run_id for it in own.list(tags={"plan": name})] == ["r"]
        assert set(own.usage(by="plan")) == {name, ""}
        assert set(own.usage(by="tenant")) == {name}
        assert own.replay("r2").diverged is None
    assert whole.tenants() == sorted(NAMES) == list(whole.usage(by="tenant"))
    memory.catch_up(whole.store)
    before = everything_in(whole)
    assert whole.rebuild() == 6
    assert sorted(everything_in(whole)) == sorted(before)


def test_trees_with_equal_ids_run_side_by_side_and_are_decided_apart(whole):
    agent = asker()
    handles = [whole.tenant(name).start(agent, "Go.", "r") for name in NAMES]
    assert [handle.result().status for handle in handles] == ["waiting"] * 3
    outputs = [whole.tenant(name).approve("r").output.split() for name in NAMES[:2]]
    assert [tenant for tenant, _ in outputs] == list(NAMES[:2])
    assert outputs[0][1] != outputs[1][1]
    assert whole.tenant(NAMES[2]).show("r").status == "waiting"


def test_no_name_leads_into_another_tenant(whole):
    acme = whole.tenant("acme")
    acme.run(scripted("Hi."), "Go.", "r")
    for run_id in ("r", "\x1facme\x1fr", "acme/r"):
        for reading in (whole.show, whole.events, whole.resume, whole.cancel, whole.erase):
            with pytest.raises(UnknownRun):
                reading(run_id)
    with pytest.raises(UnknownRun, match=r"for the tenant 'globex'$"):
        whole.tenant("globex").show("r")
    with pytest.raises(Refused, match="sees only the tenant 'acme'"):
        acme.tenant("globex")
    for name in ("", " acme", "a\x1fb", None, "x" * 101):
        with pytest.raises(SetupError, match="tenant's name"):
            whole.tenant(name)
    acme.close()
    assert (acme.tenants(), whole.list()) == (["acme"], [])


def test_policies_are_told_the_tenant(runtime):
    class Paying(Policy):
        def check_run(self, run):
            return None if run.tenant == "acme" else "not a customer."

    agent = scripted("Hi.", policies=[Paying()])
    assert runtime.tenant("acme").run(agent, "Go.").status == "success"
    assert runtime.run(agent, "Go.").status == "blocked"


def test_one_worker_takes_every_tenants_runs_and_schedules():
    agent = scripted(lambda it: it.messages.last.text, name="echo")
    with LocalRuntime(now=START, serve=[agent]) as whole:
        for name in NAMES:
            whole.tenant(name).schedule("daily", agent, name, every="1d")
        whole.tenant("acme").pause_schedule("daily")
        whole.tenant("acme").submit(agent, "Submitted.", "r")
        whole.advance("25h")
        outputs = [[it.output for it in whole.tenant(name).list()] for name in NAMES]
        assert outputs == [["default"], ["Submitted."], ["run:acme"]]
        assert whole.tenant("globex").schedules() == []


def test_authored_tools_and_recipes_are_a_tenants_own(runtime):
    acme = runtime.tenant("acme")
    acme.call_tool("tool_install", {**TOOL, "code": "def run():\n    return 7"})
    assert acme.call_tool("tax", {}).output == 7
    with pytest.raises((SetupError, Refused), match="tax"):
        runtime.call_tool("tax", {})
    write("shop/tax.py", "".join(f"tax_{n} = {n}\n" for n in range(9)))
    steps = call("code_read", path="shop/tax.py"), submission("Add tax last", "E-1"), "Done."
    acme.run(scripted(*steps, tools=["code_read", "knowledge_submit"]), "Go.")
    assert (len(Knowledge(acme).recipes()), Knowledge(runtime).recipes()) == (1, [])


def test_commands_take_the_tenant_anywhere_and_repeat_it_in_their_advice(cli, monkeypatch):
    source = """
        from steadrun import Agent, tool
        from steadrun.testing import ScriptedModel, call
        pay = tool(lambda: "paid", name="pay", approval=True)
        agent = Agent(model=ScriptedModel(call("pay"), "Done."), tools=[pay])
    """
    started = cli("run", "Go.", "--agent", write("a.py", source), "--id", "r", "--tenant", "acme")
    assert "steadrun approve --tenant acme r c1" in started.out + started.err
    assert cli("list", "--json").json == []
    cli("approve", "r").assert_refused("there is no run")
    assert cli("--tenant", "acme", "approve", "r", "--json").json["output"] == "Done."
    assert cli("schedule", "list", "--tenant", "acme", "--json").json == []
    cli("worker", "--agent", "a.py", "--tenant", "acme").assert_refused("--tenant")
    monkeypatch.setenv("STEADRUN_TENANT", "acme")
    assert len(cli("list", "--json").json) == 1
    assert cli("tenants", "--json").json == ["acme"]


def furnish(runtime, word):
    runtime.set_allowance(tokens=10**6)
    runtime.run(saver(), f"{word} cat", "r", session=f"{word}-s", sender=f"{word}-ann")
    runtime.run(asker(), f"{word}?", "waits", tags={"word": word}, variables={"word": word})
    runtime.schedule(f"{word}-daily", saver(), word, every="1d")
    runtime.call_tool("tool_install", {**TOOL, "code": f"def run():\n    return {word!r}"})
    persistent.forget_everything(runtime.store, f"{word}-other")
    return runtime.create_token(f"{word}-token")


def test_a_tenant_is_erased_whole_and_others_lose_nothing(whole):
    acme, globex = whole.tenant("acme"), whole.tenant("globex")
    furnish(acme, "zebra")
    furnish(globex, "okapi")
    kept = globex.export(everything=True)
    assert "zebra" in everything_in(whole)
    assert {"r", "waits", "waits~1"} <= set(acme.erase(everything=True).erased)
    for _ in range(2):
        assert "zebra" not in everything_in(whole)
        assert (acme.list(), acme.schedules(), acme.tokens(), acme.allowance()) == (
            [],
            [],
            [],
            None,
        )
        assert (whole.tenants(), globex.export(everything=True)) == (["globex"], kept)
        whole.rebuild()
    assert globex.approve("waits", agent=asker()).status == "success"
    assert acme.run(saver(), "a dog", "new", session="zebra-s").status == "success"


def test_a_tenant_moves_to_another_store_under_another_name(whole):
    furnish(acme := whole.tenant("acme"), "zebra")
    furnish(whole, "okapi")
    text = "\r\n".join(acme.export(everything=True))
    assert "okapi" not in text and "token" not in {
        json.loads(it)["kind"][:5] for it in text.split("\r\n")
    }
    Path("acme.jsonl").write_text(text, encoding="utf-8-sig")
    with LocalRuntime(tenant="moved") as moved:
        with pytest.raises(SetupError, match="--all"):
            moved.import_("acme.jsonl")
        moved.import_("acme.jsonl", everything=True)
        assert (moved.list(), moved.schedules()) == (acme.list(), acme.schedules())
        assert moved.allowance() == acme.allowance()
        assert moved.call_tool("tax", {}).output == "zebra"
        (entry,) = persistent.list_entries(moved.store, "zebra-ann", 0)
        assert entry.content == "Owns zebra cat"
        assert moved.approve("waits", agent=asker()).status == "success"
        assert moved.import_("acme.jsonl", everything=True).events == 0


def test_a_sender_is_exported_and_erased_without_the_others_of_a_session(whole):
    agent = saver()
    for run_id, sender in enumerate(["bob", "zebra", "bob", "zebra"]):
        whole.run(agent, f"{sender} cat", f"r{run_id}", session="shared", sender=sender)
    whole.run(agent, "zebra dog", "alone", session="zebra-chat", sender="zebra")
    whole.schedule("daily", agent, "zebra news", every="1d", sender="zebra")
    whole.schedule("other", agent, "news", every="1d")
    exported = write("zebra.jsonl", "\n".join(whole.export(sender="zebra")))
    assert "bob" not in exported.read_text()
    with LocalRuntime() as other:
        other.import_(exported)
        assert [it.run_id for it in other.list()] == ["alone", "r3", "r1"]
    erasure = whole.erase(sender="zebra")
    assert (erasure.erased, [it.run_id for it in erasure.quoted_by]) == (
        ["r1", "r3", "alone"],
        ["r2"],
    )
    assert "zebra" not in everything_in(whole)
    assert [it.name for it in whole.schedules()] == ["other"]
    whole.run(after := scripted("Yes."), "Next.", session="shared")
    assert [it.text for it in after.model.requests[0].messages].count("bob cat") == 2


def test_a_session_is_exported_and_erased(cli, runtime):
    for run_id, session in {"a": "zebra", "b": "zebra", "c": "other"}.items():
        runtime.run(scripted("Hi."), f"I am {session}", run_id, session=session)
    streams = {line["stream"] for line in cli("export", "--session", "zebra").lines}
    assert streams == {"run:a", "run:b", "session:zebra"}
    cli("erase", "--session", "zebra").assert_refused("would erase 2 runs")
    cli("erase", "a", "--session", "zebra", "--yes").assert_refused("give one of")
    assert cli("erase", "--session", "zebra", "--yes", "--json").json["erased"] == ["a", "b"]
    assert [it.run_id for it in runtime.list()] == ["c"]
    assert subprocess.run(["grep", "-rq", "zebra", ".steadrun"]).returncode == 1


def test_erasing_reads_no_other_run(runtime, monkeypatch):
    for number in range(5):
        runtime.run(
            saver(), f"cat {number}", f"r{number}", session=f"s{number}", sender=f"u{number}"
        )
    runtime.list()
    runtime.erase("r0")
    read, select = set(), runtime.store._recorder.select_events
    monkeypatch.setattr(
        runtime.store._recorder,
        "select_events",
        lambda it, **how: read.add(it) or select(it, **how),
    )
    runtime.erase(sender="u3")
    assert {stream for stream in read if stream.startswith("run:")} == {"run:r3"}


def test_a_large_file_is_rewritten_only_when_asked(cli, runtime, monkeypatch):
    monkeypatch.setattr(sqlite, "QUICK_REWRITE_BYTES", 0)
    runtime.run(scripted("zebra " * 50_000), "Go.", "r")
    assert "steadrun compact" in cli("erase", "r", "--yes").err
    assert subprocess.run(["grep", "-rq", "zebra", ".steadrun"]).returncode == 1
    size = Path(".steadrun/store.sqlite").stat().st_size
    assert cli("compact").code == 0
    assert Path(".steadrun/store.sqlite").stat().st_size < size - 200_000


def test_workers_erase_what_has_been_kept_long_enough():
    agent = asker()
    with LocalRuntime(now=START, serve=[agent], retention="30d") as whole:
        acme = whole.tenant("acme")
        for own in (whole, acme):
            own.run(agent, "Go.", "waits")
            own.run(scripted("Hi."), "Go.", "old")
        whole.advance("20d")
        acme.run(scripted("Hi."), "Go.", "young")
        whole.advance("11d")
        reasons = {it.run_id: it.reason for it in acme.list(roots=True)}
        assert reasons == {"young": "answered", "old": "erased", "waits": None}
        assert whole.list()[0].reason == "erased"


def test_retention_is_applied_by_a_worker_alone_and_needs_a_unit(monkeypatch):
    monkeypatch.setenv("STEADRUN_RETENTION", "1s")
    agent = scripted("Hi.")
    with LocalRuntime(home="h", serve=[agent]) as worker:
        worker.run(agent, "Go.")
        until(lambda: worker.list()[0].reason == "erased")
    monkeypatch.setenv("STEADRUN_RETENTION", "90")
    with pytest.raises(SetupError, match="needs a unit"):
        LocalRuntime()
