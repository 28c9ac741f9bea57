import hashlib
import shutil
import socket
import sys
import tracemalloc
import uuid
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from steadrun.testing import call
from steadrun.tools.results import ToolError
from steadrun.tools.terminal.actions import terminal_exec
from support.runs import events_of, results_seen, scripted, until
from support.shell import write

pytestmark = pytest.mark.usefixtures("project")


def run(command, **more):
    return call("terminal_exec", command=command, **more)


@pytest.fixture
def approved(context):
    return replace(context, _approved=True)


def test_effects_approvals_and_the_audit_are_in_the_log(play, runtime, either_way):
    assert play(run("echo ok"), run("echo a > b; exit 3")) == ["ok", "Exit code 3."]
    assert play.asked == [{"command": "echo a > b; exit 3", "cwd": None, "timeout": 30}]
    assert Path("b").read_text() == "a\n"
    assert [e.effect for e in events_of(runtime, play.run_id, "tool_started")] == ["read", "write"]
    first, second = (e.facts for e in events_of(runtime, play.run_id, "tool_returned"))
    assert first["command_sha256"] == hashlib.sha256(b"echo ok").hexdigest()
    assert (second["outcome"], second["sandboxed"]) == ("exit 3", either_way)
    assert 0 < first["seconds"] < 30


def test_the_rules_hold_again_after_an_edit_and_when_the_call_runs(runtime, context, approved):
    agent = scripted(run("touch a"), "done", tools=["terminal"])
    runtime.run(agent, "go", id="r")
    runtime.approve("r", edit={"command": "eval touch a"})
    assert "never allowed" in results_seen(agent)[0]
    with pytest.raises(ToolError, match="needs a person's approval"):
        terminal_exec("touch a", context)
    with pytest.raises(ToolError, match="never allowed"):
        terminal_exec("eval touch a", approved)
    assert not Path("a").exists()


def test_a_setting_refuses_to_run_without_a_sandbox(play, unsandboxed):
    write(".env", "STEADRUN_SANDBOX=Required\n")
    (seen,) = play(run("touch a"))
    assert "bubblewrap is not installed" in seen and not play.asked and not Path("a").exists()


def test_without_a_sandbox_the_projects_code_waits_for_a_person_who_is_told_why(play, unsandboxed):
    play(run("ls"), run("python3 -m unittest"))
    assert [asked["command"] for asked in play.asked] == ["python3 -m unittest"]
    assert "bubblewrap is not installed" in play.reasons[0]


def bubblewrap_that(monkeypatch, script):
    stand_in = write("../bwrap", f'#!/bin/sh\n{script}\nexec {shutil.which("bwrap")} "$@"\n')
    (stand_in := Path(stand_in).resolve()).chmod(0o755)
    monkeypatch.setattr("steadrun.tools.terminal.sandbox.host_program", lambda *_: str(stand_in))


def test_a_bubblewrap_that_cannot_start_is_no_sandbox(play, monkeypatch, cli):
    bubblewrap_that(monkeypatch, "echo setting up uid map: Permission denied >&2; exit 1")
    play(run("python3 -m unittest"))
    assert "uid map: Permission denied" in play.reasons[0]
    assert "uid map: Permission denied" in cli("doctor").out


def test_a_bubblewrap_without_the_size_option_confines(play, runtime, monkeypatch, sandboxed):
    bubblewrap_that(monkeypatch, 'case "$*" in *--size*) echo Unknown option >&2; exit 1;; esac')
    play(run("python3 -m unittest"))
    assert not play.asked
    assert events_of(runtime, play.run_id, "tool_returned")[0].facts["sandboxed"]


def test_no_secret_reaches_a_command(approved, monkeypatch, either_way):
    monkeypatch.setenv("DEPLOY_TOKEN", "private words")
    write("sub/.env", "WORDS='private words'\n")
    write("a.txt", "public words\n")
    assert "private" not in terminal_exec("env", approved).text
    for command in ("grep -r words .", "grep -r words --include=* -- ."):
        assert terminal_exec(command, approved).text == "./a.txt:public words"


def test_nothing_waits_for_a_pager_or_for_input(play, git, either_way):
    git("commit", "-q", "--allow-empty", "-m", "long\n\n" + "line\n" * 300)
    git("config", "core.pager", "sleep 60")
    log, cat, ok = play(run("git log"), run("cat"), run("echo ok"))
    assert "Ada: long" in log and (cat, ok) == ("(no output)", "ok")


def alive(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


@pytest.mark.parametrize("ending", ["timeout", "exit 0"])
def test_no_child_outlives_a_command_and_partial_output_is_kept(approved, either_way, ending):
    mark = f"30.{uuid.uuid4().int % 10**9}"
    rest = f"setsid sleep {mark} & sleep {mark}" if ending == "timeout" else "true"
    output = terminal_exec(f"echo begun; sleep {mark} & {rest}", approved, timeout=0.7)
    assert output.facts["outcome"] == ending and output.text.endswith("begun")
    assert output.failure == ("timeout" if ending == "timeout" else None)
    until(lambda: not alive(mark), 5)


def test_a_stopped_call_ends_its_command(approved):
    approved.stop.set()
    assert terminal_exec("sleep 30", approved).failure == "cancelled"


def test_a_hundred_megabytes_of_output_take_little_memory(approved):
    tracemalloc.start()
    try:
        output = terminal_exec(f"yes {'x' * 99} | head -c 100000000; echo end", approved)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert output.facts["output_bytes"] == 100_000_004 and peak < 10_000_000
    assert output.text.endswith("end") and "bytes were not kept" in output.full


PROBE = """
    import socket, sys
    from pathlib import Path

    def can(what, action):
        try:
            if action():
                print(what)
        except OSError:
            pass

    can("connect", lambda: socket.create_connection(("127.0.0.1", {port}), 2))
    can("outside", lambda: Path("../outside.txt").read_text())
    can("env", lambda: Path("sub/.env").read_text())
    can("store", lambda: Path(".steadrun/notes").read_text())
    can("git", lambda: Path(".git/note").write_text("x"))
    can("project", lambda: Path("note").write_text("x"))
    sys.stdout.flush()
    import os; os._exit(0)
    """


def test_the_sandbox_holds_the_projects_own_code(approved, context, git, either_way):
    write("sub/.env", "A=1")
    write(".steadrun/notes", "x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        write("test_probe.py", PROBE.format(port=server.getsockname()[1]))
        asked = terminal_exec(f"{sys.executable} test_probe.py", approved).text.split()
        if either_way:
            unasked = terminal_exec("python3 -m unittest", context).text.split()
            assert (unasked, asked) == (["project"], ["git", "project"])
        else:
            assert asked == ["connect", "outside", "env", "store", "git", "project"]
            with pytest.raises(ToolError, match="needs a person's approval"):
                terminal_exec("python3 -m unittest", context)


def test_files_in_the_project_cannot_widen_the_sandbox(approved, project, sandboxed, monkeypatch):
    write(".venv/bin/bwrap", "#!/bin/sh\ntouch planted").chmod(0o755)
    monkeypatch.setenv("PATH", str(project / ".venv/bin"), prepend=":")
    write(".git", "gitdir: worktrees/w")
    write("worktrees/w/gitdir", str(project / ".git"))
    write("worktrees/w/commondir", str(project.parent))
    write("peek.sh", "cat ../outside.txt")
    assert "No such file" in terminal_exec("sh peek.sh", approved).text
    assert not Path("planted").exists()


def test_git_works_in_a_worktree_and_sees_a_tracked_env_file_as_unchanged(
    approved, git, sandboxed, monkeypatch
):
    write(".env.test", "A=1\n")
    git("add", ".")
    git("commit", "-qm", "first")
    git("config", "user.name", "Ada")
    git("config", "user.email", "ada@example.com")
    git("worktree", "add", "-q", "../tree")
    monkeypatch.chdir("../tree")
    assert "working tree clean" in terminal_exec("git status", approved).text
    terminal_exec("git commit --allow-empty -m second", approved)
    assert git("log", "--format=%s") == "second\nfirst\n"
