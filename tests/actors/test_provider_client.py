"""A run actor's line and a provider's switchboard, joined without Ray."""

import asyncio
import pickle

import pytest

from steadrun.actors import provider_server
from steadrun.actors.provider_client import Conversation, ProviderClient
from steadrun.actors.provider_server import ProviderServer
from steadrun.events.messages import AssistantMessage, Tokens, ToolCall, UserMessage
from steadrun.events.profile import Sampling
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.run import ModelReplied
from steadrun.events.transcript import transcript_of

PREAMBLE = Preamble("Be brief.", (), Sampling())


class Echo:
    """Says all that it was told, once `go` is set."""

    def __init__(self):
        self.go, self.asked, self.cancelled = asyncio.Event(), [], []

    async def ask(self, request, seconds, on_text, terms):
        self.asked.append(text := " ".join(message.text for message in request.messages))
        if text == "fail":
            raise KeyError("a bug")
        try:
            for offset, letter in enumerate(text if on_text else ""):
                on_text(offset, letter)
                await asyncio.sleep(0)
            if not text.startswith("quick"):
                await self.go.wait()
        except asyncio.CancelledError:
            self.cancelled.append(text)
            raise
        calls = (ToolCall(id="a", name="more", arguments="{}"),)
        message = AssistantMessage(text=text, tool_calls=calls)
        return ModelReplied(model="m", message=message, finish="stop", tokens=Tokens())


class Wire:
    def __init__(self):
        self.model, self.said, self.restart_after = Echo(), [], None
        self.board, self.line = ProviderServer(self.model), ProviderClient(self._exchange)

    async def _exchange(self, said):
        self.said.append(said)
        heard = await self.board.exchange(pickle.loads(pickle.dumps(said)))
        if self.restart_after == len(self.said):
            self.board = ProviderServer(self.model)
        return heard

    def ask(self, *texts, on_text=None, conversation=None):
        messages = transcript_of(*(UserMessage(text=text) for text in texts))
        request = ModelRequest("m", PREAMBLE, messages)
        return asyncio.create_task(
            (conversation or Conversation(self.line)).ask(request, None, on_text)
        )


def on_a_wire(test):
    async def bounded():
        await asyncio.wait_for(test(Wire()), 10)

    return lambda: asyncio.run(bounded())


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


@on_a_wire
async def test_runs_that_ask_together_share_one_exchange(wire):
    wire.model.go.set()
    replies = await asyncio.gather(*(wire.ask(str(n)) for n in range(50)))
    assert [reply.message.text for reply in replies] == [str(n) for n in range(50)]
    assert len(wire.said) == 1


@on_a_wire
async def test_a_slow_call_holds_up_no_other(wire):
    slow = wire.ask("slow")
    for n in range(3):
        assert (await wire.ask(f"quick {n}")).message.text == f"quick {n}"
    assert not slow.done()
    wire.model.go.set()
    assert (await slow).message.text == "slow"


@pytest.mark.parametrize("remembered", [1_000_000, 0])
def test_only_new_messages_travel_while_the_provider_remembers(monkeypatch, remembered):
    monkeypatch.setattr(provider_server, "REMEMBERED_BYTES", remembered)

    @on_a_wire
    async def scenario(wire):
        conversation = Conversation(wire.line)
        await wire.ask("quick", conversation=conversation)
        reply = await wire.ask("quick", "more", conversation=conversation)
        assert (reply.message.text, reply.incidents) == ("quick more", ())
        assert (b"quick" not in pickle.dumps(wire.said[-1])) == bool(remembered)

    scenario()


@on_a_wire
async def test_streamed_text_keeps_its_order_among_other_calls(wire):
    pieces = []
    streaming = wire.ask("quick brown fox", on_text=lambda *piece: pieces.append(piece))
    while not streaming.done():
        await wire.ask("quick")
    assert pieces == list(enumerate("quick brown fox"))


@on_a_wire
async def test_a_cancel_reaches_its_own_call_alone(wire):
    doomed, kept = wire.ask("doomed"), wire.ask("kept")
    await until(lambda: len(wire.model.asked) == 2)
    doomed.cancel()
    await until(lambda: wire.model.cancelled)
    wire.model.go.set()
    assert ((await kept).message.text, wire.model.cancelled) == ("kept", ["doomed"])


@on_a_wire
async def test_a_restart_between_two_exchanges_is_noticed(wire):
    wire.restart_after = 1
    slow, quick = wire.ask("slow"), wire.ask("quick")
    assert (await quick).incidents == ()
    await until(lambda: wire.model.asked.count("slow") == 2)
    wire.model.go.set()
    assert [incident.kind for incident in (await slow).incidents] == ["provider_restarts"]


@on_a_wire
async def test_a_restart_with_no_call_in_flight_is_no_incident(wire):
    wire.restart_after = 1
    await wire.ask("quick")
    assert (await wire.ask("quick again")).incidents == ()


@on_a_wire
async def test_a_bug_in_one_call_fails_that_call_alone(wire):
    failed, fine = await asyncio.gather(wire.ask("fail"), wire.ask("quick"))
    assert (failed.failure.kind, fine.message.text) == ("internal-error", "quick")
