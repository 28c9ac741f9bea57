import os
import subprocess
from pathlib import Path

import pytest

from steadrun import ToolContext
from steadrun.tools.terminal.sandbox import NoSandbox, find_sandbox
from support.runs import results_seen, scripted


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, with a file beside it that no tool may reach."""
    (tmp_path / "outside.txt").write_text("private words\n")
    (root := tmp_path / "project").mkdir()
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def play(project, runtime):
    """Run the steps with the built-in tools, approving all, and return what the model saw."""

    def play(*steps, tools=("code", "terminal", "meta")):
        agent = scripted(*steps, "done", tools=tools, context_tokens=48_000)
        result = runtime.run(agent, "go")
        play.asked, play.reasons, play.doubted = [], [], []
        while result.status == "waiting":
            if (item := result.pending[0]).kind == "in_doubt":
                play.doubted.append(item.reason)
                result = runtime.resolve(result.run_id, item.id, fail=True, agent=agent)
            else:
                play.asked.append(item.arguments)
                play.reasons.append(item.reason)
                result = runtime.approve(result.run_id, item.id, agent=agent)
        assert result.status == "success", result
        play.run_id = result.run_id
        return results_seen(agent)

    return play


@pytest.fixture
def context():
    return ToolContext(run_id="r", call_id="c1", idempotency_key="0123456789abcdef")


@pytest.fixture
def git(project):
    def git(*arguments):
        who = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        return subprocess.check_output(["git", *who, *arguments], text=True, cwd=Path.cwd())

    git("init", "-q", "-b", "main")
    return git


@pytest.fixture
def sandboxed():
    try:
        find_sandbox()
    except NoSandbox as why:
        assert not os.environ.get("TESTS_NEED_SANDBOX"), why
        pytest.skip("needs bubblewrap")


@pytest.fixture
def unsandboxed(monkeypatch):
    monkeypatch.setattr("steadrun.tools.terminal.sandbox.host_program", lambda *_: None)


@pytest.fixture(params=["sandboxed", "unsandboxed"])
def either_way(request):
    request.getfixturevalue(request.param)
    return request.param == "sandboxed"
