import threading

import pytest

from steadrun import tool


class Held:
    """A tool that the test holds open."""

    def __init__(self):
        self.began, self.go_on = threading.Event(), threading.Event()

        @tool(effect="read")
        def work() -> str:
            self.began.set()
            self.go_on.wait(20)
            return "worked"

        self.tool = work


@pytest.fixture
def held():
    gate = Held()
    yield gate
    gate.go_on.set()
