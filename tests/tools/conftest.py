import os
import subprocess
from pathlib import Path

import pytest

from steadrun import ToolContext
from steadrun.tools.terminal.sandbox import find_sandbox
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
        play.asked = []
        while result.status == "waiting":
            play.asked.append(result.pending[0].arguments)
            result = runtime.approve(result.run_id, result.pending[0].id, agent=agent)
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
    if not find_sandbox():
        assert not os.environ.get("TESTS_NEED_SANDBOX"), "bubblewrap is missing or cannot start"
        pytest.skip("needs bubblewrap")


@pytest.fixture
def unsandboxed(monkeypatch):
    monkeypatch.setattr("steadrun.tools.terminal.actions.find_sandbox", lambda: None)


@pytest.fixture(params=["sandboxed", "unsandboxed"])
def either_way(request):
    request.getfixturevalue(request.param)
    return request.param == "sandboxed"
