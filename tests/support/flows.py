"""Fixtures for the tests of flows and of the lab."""

import pytest

from steadrun import Runtime
from steadrun.cli.main import exit_code
from steadrun.runtime import kits
from steadrun.runtime.backends import LocalBackend
from support.shell import Outcome, write


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command line in this process, without Ray. Like a new process, it recalls no agent."""
    monkeypatch.setattr(Runtime, "_backend", lambda self: LocalBackend())
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.syspath_prepend("")

    def run(*arguments):
        kits._agents.clear()
        code = exit_code(list(map(str, arguments)))
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def mail():
    """Tools that read and send mail. What is sent goes to sent.txt."""
    return write(
        "mail.py",
        '''
        from steadrun import tool

        @tool(effect="read")
        def fetch_inbox() -> str:
            """Read the newest email."""
            return "Can we meet on Monday?"

        @tool
        def send_email(body: str) -> str:
            """Send a reply."""
            with open("sent.txt", "a") as sent:
                print(body, file=sent)
            return "sent"
        ''',
    )
