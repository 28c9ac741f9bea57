"""Export and import."""

import json
import threading
from pathlib import Path

import pytest

from steadrun import Refused, SetupError, tool
from steadrun.cli.main import exit_code
from steadrun.projections.runs import is_owned, load_run
from steadrun.runtime.archive import export_run, import_file, import_lines
from steadrun.testing import LocalRuntime, assert_replays, call
from support.runs import scripted, until


@tool(approval=True)
def refund(cents: int) -> str:
    """Refund."""
    return f"refunded {cents}"


def exported(runtime, run_id):
    return [line.encode() for line in export_run(runtime.store, run_id)]


@pytest.fixture
def lines(runtime):
    """The second turn of a session, with a child."""
    helper = scripted("Found \u2028 😀 \0.", name="helper")
    runtime.run(scripted("Hello."), "hi", id="first", session="s")
    agent = scripted(call("helper", prompt="look"), "Done.", tools=[helper.as_tool()])
    runtime.run(agent, "go", id="r", session="s")
    runtime.run(scripted("Later."), "more", id="later", session="s")
    return exported(runtime, "r")


@pytest.fixture
def target():
    with LocalRuntime() as other:
        yield other


def test_a_run_moves_to_another_store_and_replays_there(runtime, lines, location):
    Path("r.jsonl").write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines))
    with LocalRuntime(store=location) as there:
        store = there.store
        imported = import_file(store, "r.jsonl")
        assert (imported.runs, imported.events) == (["first", "r~1", "r"], len(lines))
        assert import_file(store, "r.jsonl").events == 0
        assert (there.show("r"), there.replay("r").diverged) == (runtime.show("r"), None)
        assert exported(there, "r") == lines
        there.run(next_turn := scripted("Again."), "again", session="s")
    assert next(iter(next_turn.model.requests[0].messages)).text == "hi"
    assert_replays("r.jsonl")


def test_a_waiting_run_goes_on_elsewhere_and_comes_back(runtime, target):
    agent = scripted(call("refund", cents=5), "Done.", tools=[refund])
    runtime.run(agent, "go", id="r")
    import_lines(target.store, exported(runtime, "r"))
    assert target.approve("r", agent=agent).output == "Done."
    import_lines(runtime.store, exported(target, "r"))
    assert runtime.show("r").output == "Done."


def test_a_copy_of_a_live_run_has_no_living_owner(runtime, target):
    began, go_on = threading.Event(), threading.Event()

    def slow() -> str:
        """Wait."""
        began.set()
        return str(go_on.wait(30))

    runtime.start(scripted(call("slow"), "Done.", tools=[slow]), "go", id="r")
    until(began.is_set)
    lines = exported(runtime, "r")
    renamed = [line.replace(b'"run:r"', b'"run:copy"') for line in lines]
    here, there = runtime.store, target.store
    import_lines(there, lines)
    import_lines(here, renamed)
    owned = [is_owned(s, load_run(s, id)) for s, id in [(here, "r"), (there, "r"), (here, "copy")]]
    go_on.set()
    assert (owned, import_lines(here, renamed).events) == ([True, False, False], 0)


def test_a_clash_imports_nothing(lines, target):
    target.run(scripted("Mine."), "go", id="r")
    number = 1 + next(n for n, line in enumerate(lines) if b'"stream":"run:r"' in line)
    with pytest.raises(Refused, match=f"line {number} clashes with event 1 of run:r"):
        import_lines(target.store, lines)
    assert [result.output for result in target.list()] == ["Mine."]


def test_a_broken_line_is_refused_by_number(lines, target):
    store, start = target.store, json.loads(lines[2])
    changes = [
        {"seq": 7},
        {"seq": "1"},
        {"kind": "from_the_future"},
        {"v": 99},
        {"at": "2026-01-01T00:00:00"},
        {"stream": "run:\0"},
        {"stream": "run:"},
        {"stream": "other:first"},
        {"data": {}},
        {"kind": "run_parked", "data": {}},
        {"data": {**start["data"], "follows": "absent"}},
    ]
    edited = [json.dumps({**start, **change}).encode() for change in changes]
    for broken in [lines[2][:-9], b"\xff\xfe", b"[]", b"null", b"[" * 9999, *edited]:
        with pytest.raises(SetupError, match=r"^line 3 cannot be imported: .*Nothing was imported"):
            import_lines(store, [*lines[:2], broken, *lines[3:]])
    circular = json.dumps({**start, "data": {**start["data"], "follows": "r"}}).encode()
    with pytest.raises(SetupError, match="comes after itself"):
        import_lines(store, [*lines[:2], circular, *lines[3:]])
    with pytest.raises(SetupError, match="needs 'run:r~1'"):
        import_lines(store, [line for line in lines if b'"stream":"run:r~1"' not in line])
    assert store.position() == 0


def test_the_commands_carry_a_run_over(lines, capsysbinary, monkeypatch):
    assert exit_code(["export", "r"]) == 0
    Path("r.jsonl").write_bytes(capsysbinary.readouterr().out)
    Path("empty.jsonl").write_text("\n")
    monkeypatch.setenv("STEADRUN_STORE", "other.sqlite")
    assert [exit_code(["import", name]) for name in ("absent", "empty.jsonl", ".")] == [2, 2, 2]
    assert exit_code(["import", "r.jsonl", "--json"]) == 0
    assert json.loads(capsysbinary.readouterr().out)["events"] == len(lines)
    assert exit_code(["replay", "r"]) == 0
