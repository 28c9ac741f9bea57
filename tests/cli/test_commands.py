import io
import os
from datetime import datetime

import pytest

from steadrun.cli import searching
from steadrun.cli.output import inert, write_table
from support.shell import write
from support.vendor import chunk, completion, failure, stream


def test_run_prints_the_reply_and_reports_on_stderr(cli):
    outcome = cli("run", "[bold]hello[/bold]", "--model", "FAKE", "--id", "r")
    assert (outcome.code, outcome.out) == (
        0,
        "This is a scripted model. You said: [bold]hello[/bold]\n",
    )
    assert outcome.err.startswith("run r: success; 1 model call, 0 tool calls")


def test_a_streamed_reply_is_printed_once(vendor, cli):
    vendor.answers(stream(chunk(content="One "), chunk("stop", content="two.")))
    assert cli("run", "go", "--model", "openai-chat:m", "--stream").out == "One two.\n"


def test_a_run_that_ends_otherwise_exits_with_1(vendor, cli):
    vendor.answers(failure(401))
    outcome = cli("run", "go", "--model", "openai-chat:m", "--json")
    assert (outcome.code, outcome.json["error"]["kind"]) == (1, "permission-denied")
    assert len(vendor.requests) == 1


def test_a_waiting_run_exits_with_3_and_has_the_fixed_shape(cli, shop):
    outcome = cli("run", "go", "--agent", shop, "--id", "r", "--json")
    result = outcome.json
    assert (outcome.code, result["status"], result["output"], result["error"]) == (
        3,
        "waiting",
        None,
        None,
    )
    assert result["pending"] == [
        {
            "id": "c1",
            "kind": "approval",
            "tool": "refund",
            "arguments": {"cents": 5},
            "due_at": None,
        }
    ]
    tokens = {"input_tokens", "cached_input_tokens", "output_tokens"}
    assert set(result["usage"]) == tokens | {"model_calls", "tool_calls", "cost_usd"}
    assert result["children"] == []
    assert cli("show", "r", "--json").json == result
    assert cli("list", "--json").json == [result]
    assert "steadrun approve r c1" in cli("resume", "r").err


@pytest.mark.parametrize(
    "decision, output",
    [
        (["approve"], "refunded 5"),
        (["approve", "c1", "--edit", '{"cents": 2}'], "refunded 2"),
        (["reject", "--reason", "no"], "Their reason: no"),
    ],
)
def test_a_decision_finds_the_agent_from_another_folder(cli, shop, monkeypatch, decision, output):
    monkeypatch.setenv("STEADRUN_HOME", os.path.abspath("data"))
    cli("run", "go", "--agent", "shop.py", "--id", "r")
    monkeypatch.chdir("data")
    outcome = cli(decision[0], "r", *decision[1:], "--json")
    assert (outcome.code, outcome.json["output"].endswith(output)) == (0, True)


def test_an_agent_in_a_package_is_found_again_by_its_module(cli, shop):
    write("shop_package/__init__.py", "")
    shop.rename("shop_package/agents.py")
    cli("run", "go", "--agent", "shop_package.agents:agent", "--id", "r")
    assert cli("events", "r").lines[0]["data"]["origin"]["ref"] == "shop_package.agents:agent"
    assert cli("approve", "r").code == 0


def test_a_moved_agent_is_named_again(cli, shop):
    cli("run", "go", "--agent", shop, "--id", "r")
    shop.rename("moved.py")
    cli("approve", "r").assert_refused("shop.py", "--agent")
    assert cli("approve", "r", "--agent", "moved.py").code == 0


def test_events_show_replay_fork_cancel_and_rebuild(cli, shop):
    cli("run", "go", "--agent", shop, "--id", "r")
    cli("approve", "r")
    events = cli("events", "r", "--follow").lines
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {tuple(event) for event in events} == {("run_id", "seq", "kind", "at", "data")}
    assert datetime.fromisoformat(events[0]["at"]).tzinfo is not None
    assert cli("events", "r", "--json").json == events
    assert "c1 returned: refunded 5" in cli("show", "r").out
    assert cli("list").out.splitlines()[1].split()[:3] == ["r", "success", "shop"]

    agreed = cli("replay", "r", "--json")
    assert (agreed.code, agreed.json["diverged"]) == (0, None)
    write("changed.py", shop.read_text().replace("Refund.", "Pay back."))
    differs = cli("replay", "r", "--agent", "changed.py", "--json")
    assert (differs.code, differs.json["diverged"]["seq"]) == (1, 3)

    assert cli("fork", "r", "--at", 4, "--id", "f").code == 3
    cancelled = cli("cancel", "f", "--json")
    assert (cancelled.code, cancelled.json["status"]) == (0, "aborted")
    assert cli("rebuild", "--json").json == {"runs": 2}


def test_chat_keeps_a_conversation(vendor, cli, monkeypatch):
    vendor.answers(completion("Hello, Ada."), completion("Ada."))
    monkeypatch.setattr("sys.stdin", io.StringIO("I am Ada.\r\n\nWho am I?\n"))
    outcome = cli("chat", "--model", "openai-chat:m")
    assert (outcome.code, outcome.out) == (0, "Hello, Ada.\nAda.\n")
    said = [message["content"] for message in vendor.requests[1].body["messages"][1:]]
    assert said == ["I am Ada.", "Hello, Ada.", "Who am I?"]


def test_a_piped_chat_never_approves(cli, shop, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("refund me\ny\n"))
    assert cli("chat", "--agent", shop).code == 3


def test_doctor_names_what_is_wrong(cli, monkeypatch):
    assert cli("doctor", "--json").json["ok"] is True
    monkeypatch.setenv("STEADRUN_MODEL", "openai-chat:m")
    outcome = cli("doctor")
    assert (outcome.code, "set OPENAI_API_KEY" in outcome.out) == (2, True)


def test_reading_creates_no_store(cli, tmp_path):
    assert (cli("list", "--json").json, cli("show", "r").code) == ([], 2)
    assert not list(tmp_path.iterdir())


def test_control_characters_cannot_reach_a_terminal():
    assert inert("a\x1b[2J\rb\u202e\r\n\t😀") == "a\\x1b[2J\\rb\\u202e\n\t😀"


def test_context_prints_what_the_model_was_sent(vendor, cli):
    vendor.answers(completion(calls=[("x", "meta_tools", "{}")]), completion("Done."))
    cli("run", "Look.", "--model", "openai-chat:m", "--id", "r")
    sent, shown = vendor.requests[1].body, cli("context", "r", "--json").json
    assert [shown["instructions"], *(m["text"] for m in shown["messages"])] == [
        m["content"] or "" for m in sent["messages"]
    ]
    assert shown["tools"] == [tool["function"] for tool in sent["tools"]]
    assert "--- user\nLook." in cli("context", "r", "--at", shown["seq"] - 1).out
    cli("context", "r", "--at", 1).assert_refused("asked no model by event 1")


def test_every_packaged_resource_states_its_version_owner_and_scope(cli):
    listed = cli("resources", "--json").json
    kinds = {"profiles", "prompts", "tool-packs", "manifests", "skills"}
    assert {row["kind"] for row in listed} == kinds
    assert all(row["version"] and row["owner"] and row["scope"] for row in listed)


def test_a_yaml_tree_is_found_again_to_approve_a_call_in_its_child(cli, shop):
    write("boss.yaml", "model: fake\nstrategy: {kind: fan_out, items: [a, b], agent: shop.py}")
    waiting = cli("run", "go", "--agent", "boss.yaml", "--id", "r", "--json").json
    assert [item["id"] for item in waiting["pending"]] == ["1.c1", "2.c1"]
    cli("approve", "r").assert_refused("ambiguous", "1.c1 (refund), 2.c1 (refund)")
    assert (cli("approve", "r", "2.c1").code, cli("approve", "r").code) == (3, 0)


def test_the_table_of_runs_stops_at_its_limit_and_says_so(cli, monkeypatch):
    monkeypatch.setattr(searching, "TABLE_ROWS", 2)
    for run_id in "abc":
        assert cli("list").err in ("", "No runs.\n")
        cli("run", "go", "--model", "fake", "--id", run_id)
    capped, whole = cli("list"), cli("list", "--limit", "3")
    assert [line[0] for line in capped.out.splitlines()[1:]] == ["c", "b"]
    assert "newest 2" in capped.err
    assert (len(whole.out.splitlines()), whole.err, len(cli("list", "--json").json)) == (4, "", 3)


def test_a_table_lines_up_wide_letters_and_keeps_a_row_to_a_line(capsys):
    write_table(("a", "b"), [("환불", "one\r\ntwo"), ("x", "\x1b[2J")])
    assert capsys.readouterr().out == "A     B\n환불  one two\nx     \\x1b[2J\n"
