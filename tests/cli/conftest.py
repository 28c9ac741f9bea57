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
    monkeypatch.syspath_prepend("")

    def run(*arguments):
        kits._agents.clear()
        code = exit_code(list(map(str, arguments)))
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def shop():
    """An agent's file. Its run waits for the approval of one refund."""
    return write(
        "shop.py",
        '''
        from steadrun import Agent, tool
        from steadrun.testing import ScriptedModel, call

        @tool(approval=True)
        def refund(cents: int) -> str:
            """Refund."""
            print("refunding")
            return f"refunded {cents}"

        def report(request):
            return request.messages.last.text

        agent = Agent("shop", model=ScriptedModel(call("refund", cents=5), report), tools=[refund])
        ''',
    )
