import pytest

from support.shell import write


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
