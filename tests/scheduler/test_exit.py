from support.shell import python

SCRIPT = """
import atexit, time
from steadrun import Agent, tool
from steadrun.kernel.signals import Approve
from steadrun.actors.draft import signal
from steadrun.testing import LocalRuntime, ScriptedModel, call

pay = tool(lambda: 1, name="pay", approval=True)
agent = Agent(model=ScriptedModel(call("pay"), "ok"), tools=[pay])
runtime = LocalRuntime(home=".")
print(runtime.run(agent, "go", "r").status)
time.sleep(0.3)

@atexit.register
def approved_elsewhere():
    signal(runtime.store, "r", Approve().event_for)
    time.sleep(0.5)
"""


def test_a_run_that_wakes_while_its_program_exits_is_left_without_a_word():
    outcome = python("-c", SCRIPT)
    assert (outcome.code, outcome.out, outcome.err) == (0, "waiting\n", "")
