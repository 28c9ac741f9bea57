import pytest

from steadrun import tool
from steadrun.testing import call
from support.runs import scripted
from support.serving import serving


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def shop(refunds):
    @tool(approval=True)
    def refund(cents: int) -> str:
        refunds.append(cents)
        return f"refunded {cents}"

    return scripted(
        call("refund", cents=5),
        lambda request: request.messages.last.text,
        name="shop",
        tools=[refund],
    )


@pytest.fixture
def http(shop):
    with serving(shop, scripted("Hello there.", name="greeter")) as client:
        yield client
