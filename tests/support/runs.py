"""Small helpers for tests that drive runs."""

import time

from steadrun import Agent
from steadrun.events.failures import Failure
from steadrun.events.messages import AssistantMessage, ToolMessage
from steadrun.events.run import ModelFailed
from steadrun.testing import ScriptedModel


def scripted(*steps, repeat_last=False, **agent):
    return Agent(model=ScriptedModel(*steps, repeat_last=repeat_last), **agent)


class Flaky(ScriptedModel):
    """Its vendor is down while `down(request)` holds."""

    def __init__(self, *steps, down, kind="unavailable", **options):
        super().__init__(*steps, **options)
        self.down, self.kind, self.refused = down, kind, 0

    async def ask(self, request, seconds, on_text):
        if self.down(request):
            self.refused += 1
            failure = Failure(kind=self.kind, message="the vendor is down.")
            return ModelFailed(failure=failure, billed=False if request.reserved else None)
        return await super().ask(request, seconds, on_text)


def until(condition, seconds=30):
    """Return the condition's first true value."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.01)
    return value


def kinds(runtime, run_id):
    return [record.kind for record in runtime.events(run_id)]


def events_of(runtime, run_id, kind):
    return [record.event for record in runtime.events(run_id) if record.kind == kind]


def seq_of(runtime, run_id, kind, nth=0):
    return [record.seq for record in runtime.events(run_id) if record.kind == kind][nth]


def results_seen(agent):
    """The tool results in the last request that the agent's scripted model got."""
    messages = agent.model.requests[-1].messages
    return [message.text for message in messages if isinstance(message, ToolMessage)]


def assert_paired(messages):
    """Each call is followed by its own result, as every vendor demands."""
    owed = []
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.call_id == owed.pop(0)
        else:
            assert not owed
            if isinstance(message, AssistantMessage):
                owed = [call.id for call in message.tool_calls]
                assert all(owed) and len(set(owed)) == len(owed)
    assert not owed
