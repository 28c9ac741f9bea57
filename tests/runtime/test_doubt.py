"""A write whose outcome is unknown is in doubt, whatever hid it."""

import asyncio
import http.client
import socket
import subprocess
import sys
import threading
import urllib.request

import aiohttp
import httpx
import pytest

from steadrun import InDoubt, Refused, ToolContext, tool
from steadrun.testing import call
from support.postgres import free_port
from support.runs import results_seen, scripted, until
from support.vendor import Response, Vendor


def by_httpx(url):
    httpx.post(url, timeout=0.2).raise_for_status()


def by_urllib(url):
    urllib.request.urlopen(url, b"", timeout=0.2)


def by_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(0.2)) as session:
            await session.post(url, raise_for_status=True)

    asyncio.run(post())


def by_openai(url):
    import openai

    openai.OpenAI(api_key="x", base_url=url, timeout=0.2, max_retries=0).models.list()


def wrapped(url):
    try:
        by_httpx(url)
    except httpx.HTTPError:
        raise RuntimeError("the payment failed") from None


@pytest.fixture
def address(request):
    if request.param == "refused":
        yield f"http://127.0.0.1:{free_port()}"
    elif isinstance(request.param, int):
        with Vendor() as server:
            server.answers(Response({}, request.param))
            yield server.url
    else:
        with socket.create_server(("127.0.0.1", 0)) as listener:

            def hang_up():
                with listener.accept()[0] as connection:
                    connection.recv(65536)

            if request.param == "hung up":
                threading.Thread(target=hang_up, daemon=True).start()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("client", [by_httpx, by_urllib, by_aiohttp, by_openai, wrapped])
@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("silent", "waiting"),
        ("hung up", "waiting"),
        (504, "waiting"),
        ("refused", "success"),
        (400, "success"),
    ],
    indirect=["address"],
)
def test_a_real_clients_failure_is_a_doubt_unless_nothing_happened(
    runtime, client, address, status
):
    agent = scripted(call("pay"), "Done.", tools=[tool(lambda: client(address), name="pay")])
    assert runtime.run(agent, "Pay.").status == status


def raising(error, attempts, **options):
    def pay(context: ToolContext) -> str:
        attempts.append((context.attempt, context.idempotency_key))
        raise error

    return scripted(call("pay"), call("pay"), "Done.", tools=[tool(pay, **options)])


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError("no reply"),
        ConnectionResetError("no reply"),
        InDoubt("no reply"),
        http.client.RemoteDisconnected("no reply"),
        subprocess.TimeoutExpired([sys.executable, "no reply"], 1),
    ],
    ids=lambda error: type(error).__name__,
)
def test_only_a_person_repeats_it(runtime, error):
    attempts = []
    (pending,) = runtime.run(raising(error, attempts), "Pay.", "r").pending
    assert (pending.kind, len(attempts)) == ("in_doubt", 1)
    assert "no reply" in pending.reason
    assert runtime.replay("r").diverged is None


def test_a_retry_that_is_sent_twice_runs_once(runtime):
    attempts = []
    runtime.run(raising(TimeoutError(), attempts), "Pay.", "r")
    assert runtime.resolve("r", "c1", retry=True).pending[0].id == "c1@2"
    with pytest.raises(Refused, match="c1@2"):
        runtime.resolve("r", "c1", retry=True)
    assert [number for number, _ in attempts] == [1, 2]


@pytest.mark.parametrize("error", [TimeoutError(), InDoubt("no reply")])
def test_a_read_just_fails(runtime, error):
    assert runtime.run(raising(error, [], effect="read"), "Look.").status == "success"


def test_the_models_repeat_of_an_uncertain_idempotent_call_has_its_key(runtime):
    lost, refused = [], []
    runtime.run(agent := raising(TimeoutError(), lost, effect="idempotent"), "Pay.")
    runtime.run(raising(ValueError(), refused, effect="idempotent"), "Pay.")
    assert "may have taken effect" in results_seen(agent)[0]
    assert lost[0] == lost[1]
    assert refused[0] != refused[1]


def test_an_idempotent_tool_may_say_that_it_does_not_know(runtime):
    result = runtime.run(raising(InDoubt("?"), [], effect="idempotent"), "Pay.")
    assert result.pending[0].kind == "in_doubt"


def test_a_first_attempt_that_finishes_after_its_retry_is_warned_of(runtime):
    go_on = threading.Event()

    @tool(timeout=0.05)
    def pay(context: ToolContext) -> str:
        return str(context.attempt == 1 and go_on.wait(20))

    runtime.run(scripted(call("pay"), "Done.", tools=[pay]), "Pay.", "r")
    assert runtime.resolve("r", retry=True).warnings == []
    go_on.set()
    (warning,) = until(lambda: runtime.show("r").warnings)
    assert "c1 attempt 1 (pay)" in warning and "twice" in warning
