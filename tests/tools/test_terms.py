"""What a user can allow: commands, and a wider sandbox. And what a command finds by default."""

import os
import socket
import sys
from pathlib import Path

import cloudpickle
import pytest

from steadrun import FanOut, Safety, Sandbox, SetupError
from steadrun.testing import LocalRuntime, call
from steadrun.tools.screening import screen
from steadrun.tools.terminal.actions import terminal_exec
from steadrun.tools.terminal.terms import Terms
from support.runs import results_seen, scripted
from support.shell import write


def sh(command):
    return call("terminal_exec", command=command)


def program(path, script):
    write(str(path), f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.fixture
def shown(project, runtime):
    def shown(*commands, policies=()):
        allowing = [Safety(allowed_commands=["sh *", "python *"]), *policies]
        agent = scripted(*map(sh, commands), "Done.", tools=["terminal"], policies=allowing)
        assert runtime.run(agent, "go", id=str(len(runtime.list()))).status == "success"
        return results_seen(agent)

    return shown


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("uv run pytest", True),
        ("uv  run pytest -k 'a or b; c' 2>&1 | tail -5", True),
        ("make test && uv run pytest", True),
        ("make test-all", False),
        ("make 'test'x", False),
        ("'make test'", False),
        ("uv run pytest; touch x", False),
        ("uv run pytest | sh", False),
        ("uv run pytest & touch x", False),
        ("uv run pytest\ntouch x", False),
        ("uv run pytest $(touch x)", False),
        ('uv run pytest "`touch x`"', False),
        ("uv run pytest > x", False),
        ("uv run pytest 2>&1>x", False),
        ("uv run pytest | find . -delete", False),
        ("A=1 uv run pytest", False),
        ("ls | tail", False),
    ],
)
def test_a_pattern_allows_a_command_and_nothing_that_rides_on_it(project, context, command, runs):
    terminal = terminal_exec.under(Terms(allowed=("uv run pytest*", "make test")))
    found, _ = screen(cloudpickle.loads(cloudpickle.dumps(terminal)), {"command": command}, context)
    assert (found.refusal, found.effect, found.approval) == (None, "write", not runs)


def test_a_child_has_its_parents_terms_and_history_stays_out_of_reach(git, runtime, sandboxed):
    write("job.sh", "echo $MODE > made; touch .git/hooks/planted")
    child = scripted(sh("sh job.sh"), "Done.", tools=["terminal"])
    policies = [Safety(allowed_commands=["sh job.sh"]), Sandbox(variables={"MODE": "ci"})]
    parent = scripted(strategy=FanOut(["a"], agent=child), policies=policies)
    assert runtime.run(parent, "go").status == "success"
    assert (Path("made").read_text(), Path(".git/hooks/planted").exists()) == ("ci\n", False)


def test_a_grant_is_for_that_command_in_that_project_until_revoked(project, cli, monkeypatch):
    monkeypatch.setenv("STEADRUN_HOME", str(project / ".steadrun"))

    def status(command):
        with LocalRuntime(home=project / ".steadrun") as runtime:
            result = runtime.run(scripted(sh(command), "Done.", tools=["terminal"]), "go")
            if result.status == "waiting" and command == "touch a" and not Path("a").exists():
                assert runtime.approve(result.run_id, grant="2h").status == "success"
            return result.status

    assert [status(f"touch {name}") for name in "aab"] == ["waiting", "success", "waiting"]
    assert "touch a  (until" in cli("grants").out and cli("tools", "list", "--json").json == []
    monkeypatch.chdir(write("other/a", "").parent)
    assert status("touch a") == "waiting"
    monkeypatch.chdir(project)
    cli("grants", "--revoke", "touch b").assert_refused("no grant")
    assert (cli("grants", "--revoke", "touch a").out, status("touch a")) == (
        "No grants.\n",
        "waiting",
    )


def test_mounts_and_variables(shown, runtime, sandboxed, tmp_path, monkeypatch):
    data, out = (write(str(tmp_path / name / "f"), name).parent for name in ("data", "out"))
    monkeypatch.setenv("REGION", "north")
    write("job.sh", f'cat {data}/f; echo " [$REGION] $DB"; touch {data}/g {out}/g')
    assert "[]" in shown("sh job.sh")[0] and not (out / "g").exists()
    url = {"DB": "postgresql://me:a-long-password-9@localhost/shop"}
    wider = [Sandbox(mounts=[data, f"{out}:rw"], variables=["REGION"]), Sandbox(variables=url)]
    job, listed = shown("sh job.sh", f"cat {data}/f", policies=wider)
    assert "data [north] postgresql://me:" in job and listed == "data"
    assert ((data / "g").exists(), (out / "g").exists()) == (False, True)
    assert "a-long-password-9" not in str([record.data for record in runtime.events("1")])
    assert "does not exist" in shown("ls", policies=[Sandbox(mounts=["nowhere"])])[0]


def test_the_network_is_there_only_when_asked_for(shown, sandboxed, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        write(
            "job.py",
            f"import socket; socket.create_connection({server.getsockname()}); print('in')",
        )
        assert "ConnectionRefusedError" in shown("python job.py")[0]
        assert shown("python job.py", policies=[Sandbox(network=True)]) == ["in"]


@pytest.mark.parametrize(
    "given",
    [{"mounts": "/data"}, {"variables": ["A=secret"]}, {"network": "no"}, {"mounts": [":rw"]}],
)
def test_a_bad_sandbox_is_refused(given):
    with pytest.raises(SetupError, match="Sandbox") as refusal:
        Sandbox(**given)
    assert "secret" not in str(refusal.value)


def test_linked_programs_and_their_caches_are_there_and_no_more(
    shown, sandboxed, tmp_path, monkeypatch
):
    write(str(tmp_path / "modules/dependency"), "module ")
    for name in ("registry/cache/crate", "credentials.toml"):
        write(str(tmp_path / "cargo" / name), f"{name} ")
    script = "cat $GOMODCACHE/dependency ~/.cargo/registry/cache/crate ~/.cargo/cred* ~/.cache/n"
    program(tmp_path / "kit/go/bin/go", f"{script}; echo kept > ~/.cache/n; touch $GOMODCACHE/x")
    (tmp_path / "kit/bin").mkdir()
    (tmp_path / "kit/bin/go").symlink_to("../go/bin/go")
    program(tmp_path / "private/tool", "echo private words")
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/pytest").symlink_to(tmp_path / "private/tool")
    monkeypatch.setenv("PATH", f"{tmp_path / 'kit/bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "modules"))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    first, second, planted = shown("go test", "go test .", "sh -c pytest")
    assert "module registry/cache/crate" in first and "credentials.toml" not in first
    assert ("kept" in first, "kept" in second, "private words" in planted) == (False, True, False)
    assert not (tmp_path / "modules/x").exists()


def test_an_agent_that_changes_code_is_told_agents_md(project, runtime):
    Path("AGENTS.md").write_bytes("\ufeffUse tabs.\r\n".encode())
    write("web/AGENTS.md", "Use spaces.")

    def told(tools):
        result = runtime.run(agent := scripted("Done.", tools=tools), "go")
        assert runtime.replay(result.run_id).diverged is None
        return agent.model.requests[0].preamble.instructions

    assert "\nUse tabs.\n" in told(["code"]) and "read: web/AGENTS.md" in told(["code"])
    assert "tabs" not in told(["code_read"])
    Path("AGENTS.md").unlink()
    Path("AGENTS.md").symlink_to("../outside.txt")
    assert "private words" not in told(["code"])
