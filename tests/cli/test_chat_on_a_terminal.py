"""`steadrun chat`, with a person who types while the agent works."""

import io
import queue
import sys
import threading
from pathlib import Path

from steadrun.testing import LocalRuntime
from support.runs import until
from support.shell import write

AGENT = """
    import pathlib, time
    from steadrun import Agent, tool
    from steadrun.testing import ScriptedModel, call

    @tool(effect="read")
    def wait() -> str:
        pathlib.Path("began").touch()
        while not pathlib.Path("go-on").exists():
            time.sleep(0.01)
        return "waited"

    def reply(request):
        return "Heard: " + request.messages.last.text

    agent = Agent(model=ScriptedModel(call("wait"), reply), tools=[wait])
    """


class Keyboard(io.TextIOBase):
    def __init__(self):
        self.lines = queue.SimpleQueue()

    def isatty(self):
        return True

    def readline(self, limit=-1):
        return self.lines.get(timeout=30)


def test_what_is_typed_meanwhile_steers_the_turn(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", keyboard := Keyboard())

    def person(chat):
        try:
            keyboard.lines.put("One tea.\n")
            until(Path("began").exists)
            keyboard.lines.put("Make that two.\n")
            until(lambda: len(chat.messages()) == 2)
            Path("go-on").touch()
            until(lambda: len(chat.messages()) == 3)
        finally:
            keyboard.lines.put("")

    with LocalRuntime(home=".steadrun") as runtime:
        typing = threading.Thread(target=person, args=[runtime.session("s")])
        typing.start()
        outcome = cli("chat", "--agent", write("bot.py", AGENT), "--session", "s")
        typing.join()
    assert (outcome.code, outcome.out.count("Heard: Make that two.")) == (0, 1), outcome
