"""What a client sees of a refusal that comes while it is still sending."""

import socket
import time
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from steadrun.server import gate
from steadrun.server.app import listen
from support.serving import TOKEN

MEGABYTE = b" " * 1_000_000
TOO_MUCH = [MEGABYTE] * (gate.MAX_BODY_BYTES // len(MEGABYTE) + 8)


@pytest.fixture
def connection(http, monkeypatch):
    """Unlike httpx, this client reads no answer once a send has failed."""
    monkeypatch.setattr(gate, "LINGER_SECONDS", 30)
    address = httpx.URL(http.url)
    with closing(HTTPConnection(address.host, address.port, timeout=20)) as connection:
        yield connection


def declare(connection, length):
    connection.putrequest("POST", "/v1/runs")
    connection.putheader("authorization", f"Bearer {TOKEN}")
    connection.putheader("content-length", length)
    connection.endheaders()


@pytest.mark.parametrize("declared", [True, False])
def test_a_body_past_the_limit_is_refused(http, declared):
    def pieces():
        yield from [MEGABYTE] * (gate.MAX_BODY_BYTES // len(MEGABYTE)) + [b" "]

    response = http.post("/v1/runs", content=b"".join(pieces()) if declared else pieces())
    assert (response.status_code, "32,000,000 bytes" in response.text) == (413, True)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    "token, status, cause", [(TOKEN, 413, b"32,000,000 bytes"), ("wrong", 401, b"the token")]
)
def test_a_client_that_sends_all_before_it_reads_learns_why(
    connection, declared, token, status, cause
):
    body = b"".join(TOO_MUCH) if declared else iter(TOO_MUCH)
    headers = {"authorization": f"Bearer {token}", "connection": "close"}
    connection.request("POST", "/v1/runs", body, headers)
    response = connection.getresponse()
    assert (response.status, cause in response.read()) == (status, True)


def test_a_declared_excess_is_refused_before_any_of_it_is_sent(connection):
    declare(connection, gate.MAX_BODY_BYTES + 1)
    response = connection.getresponse()
    assert (response.status, b"32,000,000 bytes" in response.read()) == (413, True)


def test_a_client_that_never_stops_sending_is_cut_off(connection, monkeypatch):
    monkeypatch.setattr(gate, "LINGER_SECONDS", 0.1)
    declare(connection, 10**12)
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.send(MEGABYTE)
            time.sleep(0.01)


def test_a_connection_serves_on_after_a_wrong_token(connection):
    statuses = []
    for token in ("wrong", TOKEN, "wrong", TOKEN):
        connection.request("GET", "/v1/agents", headers={"authorization": f"Bearer {token}"})
        response = connection.getresponse()
        response.read()
        statuses.append(response.status)
    assert statuses == [401, 200, 401, 200]


def test_an_answer_does_not_wait_for_its_headers_to_be_acknowledged():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
