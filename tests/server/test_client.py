"""With STEADRUN_SERVER set, the Python API and the commands are clients."""

import threading
from contextlib import closing

import pytest

from steadrun import Refused, Runtime, SetupError, StoreError, UnknownRun, tool
from steadrun.cli.main import exit_code
from steadrun.testing import call
from support.runs import kinds, scripted, until
from support.serving import TOKEN, serving
from support.shell import Outcome, write


@pytest.fixture
def client(http, monkeypatch):
    monkeypatch.setenv("STEADRUN_SERVER", http.url)
    monkeypatch.setenv("STEADRUN_TOKEN", TOKEN)
    with Runtime() as runtime:
        yield runtime


@pytest.fixture
def cli(client, capsys):
    return lambda *arguments: Outcome(exit_code(list(map(str, arguments))), *capsys.readouterr())


def test_the_python_api_runs_on_the_server(http, client, shop, refunds, tmp_path):
    waiting = client.run(shop, "go", "r")
    assert waiting == client.show("r") == http.runtime.show("r") == client.list()[0]
    assert (client.approve("r", edit={"cents": 1}).status, refunds) == ("success", [1])
    assert client.events("r") == http.runtime.events("r")
    assert client.replay("r", agent=shop).diverged is None
    assert client.cancel(client.fork("r", 4).run_id).status == "aborted"
    assert [result.output for result in client.batch("greeter", ["a", "b"])] == ["Hello there."] * 2
    assert not list(tmp_path.iterdir())


def test_a_handle_streams_from_the_server(http, client):
    handle = client.start("greeter", "go")
    assert "".join(handle.text()) == "Hello there."
    assert list(handle.events()) == http.runtime.events(handle.run_id)


def test_the_commands_run_on_the_server(cli, tmp_path):
    assert cli("run", "go", "--agent", "shop", "--id", "r").code == 3
    assert cli("list").out.splitlines()[1].split()[:3] == ["r", "waiting", "shop"]
    assert cli("reject", "r", "--reason", "no", "--stream").out.endswith("Their reason: no\n")
    assert [
        cli(command, "r").code for command in ("show", "events", "replay", "context", "resume")
    ] == [0] * 5
    assert cli("batch", write("b.jsonl", '{"prompt": "x"}'), "--agent", "greeter").code == 0
    cli("run", "go").assert_refused("no agent 'chat'; it serves: shop, greeter")
    cli("rebuild").assert_refused("STEADRUN_SERVER")
    assert not (tmp_path / ".steadrun").exists()


def test_the_servers_refusals_are_the_usual_exceptions(http, client):
    with pytest.raises(UnknownRun):
        client.show("nope")
    with pytest.raises(Refused, match="has ended"):
        client.approve(client.run("greeter", "go").run_id)
    for settings, error, told in [
        ({"token": "wrong"}, SetupError, "token is missing or wrong"),
        ({"server": "localhost:1"}, SetupError, "must be an http"),
    ]:
        with pytest.raises(error, match=told), closing(Runtime(**settings)) as runtime:
            runtime.list()


def test_a_client_outlasts_a_restart_of_the_server(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADRUN_DRAIN_SECONDS", "0")
    gate = threading.Event()
    agent = scripted(
        call("slow"),
        "Done.",
        name="a",
        tools=[tool(lambda: gate.wait(30), name="slow", effect="read")],
    )
    with serving(agent, store=tmp_path / "s") as http:
        client = Runtime(server=http.url, token=TOKEN)
        handle = client.start("a", "go", "r")
        until(lambda: "tool_started" in kinds(client, "r"))
    with pytest.raises(StoreError, match="cannot reach the server"):
        client.show("r")
    gate.set()
    with serving(agent, store=tmp_path / "s", port=http.base_url.port), closing(client):
        assert handle.result().output == "Done."
