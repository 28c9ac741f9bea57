"""The webhook, and approvals that expire."""

import base64
import hashlib
import hmac
import json
import time
from datetime import UTC, datetime

import pytest

from steadrun import Agent, FanOut, Refused, SetupError
from steadrun.evals import Case
from steadrun.runtime import webhook
from steadrun.testing import LocalRuntime
from support.runs import Flaky, scripted, until
from support.serving import serving
from support.vendor import Response, Vendor

KEY = b"0123456789abcdef01234567"


@pytest.fixture
def receiver(monkeypatch):
    with Vendor() as server:
        server.answers(Response({}))
        monkeypatch.setenv("STEADRUN_WEBHOOK_URL", server.url)
        monkeypatch.setenv("STEADRUN_WEBHOOK_SECRET", f"whsec_{base64.b64encode(KEY).decode()}")
        yield server


def news(receiver):
    return [(request.body["type"], request.body["data"]["run_id"]) for request in receiver.requests]


def test_a_tree_is_announced_once_when_it_waits_and_once_when_it_ends(receiver, shop):
    with LocalRuntime() as runtime:
        waiting = runtime.run(Agent(model="fake", strategy=FanOut(["a"], agent=shop)), "go", "r")
        until(lambda: receiver.requests)
        runtime.approve("r")
    assert news(receiver) == [("run.waiting", "r"), ("run.ended", "r")]
    first = receiver.requests[0]
    assert first.body["data"]["pending"] == [item.model_dump() for item in waiting.pending]
    signed = ".".join(
        [
            first.headers["webhook-id"],
            first.headers["webhook-timestamp"],
            json.dumps(first.body, separators=(",", ":")),
        ]
    )
    expected = base64.b64encode(hmac.new(KEY, signed.encode(), hashlib.sha256).digest()).decode()
    assert first.headers["webhook-signature"] == f"v1,{expected}"


def test_what_could_not_be_delivered_goes_out_later_under_the_same_id(receiver, tmp_path):
    receiver.answers(Response({}, 503))
    with LocalRuntime(home=tmp_path) as runtime:
        runtime.run(scripted("ok"), "go", "r")
    refused = receiver.requests[0]
    receiver.answers(Response({}, 503), Response({}))
    with LocalRuntime(home=tmp_path):
        until(lambda: len(receiver.requests) == 2)
    assert {request.headers["webhook-id"] for request in receiver.requests} == {
        refused.headers["webhook-id"]
    }


def test_news_outlasts_a_day_long_outage_and_a_refused_message_delays_no_other(
    receiver, shop, monkeypatch
):
    monkeypatch.setenv("STEADRUN_RETRY_BASE_SECONDS", "3600")
    taken, refused, now = [], {"large", "waiting"}, time.time()

    def answer(request):
        if (run_id := request.body["data"]["run_id"]) in refused:
            return Response({}, 413 if run_id == "large" else 503)
        taken.append(run_id)
        return Response({})

    receiver.answers_with(answer)
    with LocalRuntime() as runtime:
        runtime.run(scripted("ok"), "go", "large")
        runtime.run(shop, "go", "waiting")
        runtime.run(scripted("ok"), "go", "urgent")
        assert until(lambda: taken) == ["urgent"]
        monkeypatch.setattr(webhook, "time", Later(now + 86_400))
        until(lambda: len(receiver.requests) == 5)
        refused.remove("waiting")
        until(lambda: runtime.store.query("SELECT min(attempts) FROM webhook_outbox") == [(2,)])
        monkeypatch.setattr(webhook, "time", Later(now + 4 * 86_400))
        until(lambda: not runtime.store.query("SELECT * FROM webhook_outbox"))
    assert taken == ["urgent", "waiting"]


class Later:
    monotonic = time.monotonic

    def __init__(self, moment):
        self.time = lambda: moment


def test_an_outage_is_announced_once_and_each_ending_as_it_was(receiver):
    down = [True]
    with LocalRuntime(now=datetime.now(UTC)) as runtime:
        runtime.run(Agent(model=Flaky("Done.", down=lambda _: down), outage="1m"), "go", "r")
        until(lambda: receiver.requests)
        runtime.advance("30s")
        time.sleep(0.3)
        runtime.advance("1h")
        down.clear()
        runtime.retry("r")
    statuses = [request.body["data"]["status"] for request in receiver.requests]
    assert statuses == ["waiting", "error", "success"]


def test_a_webhook_needs_a_secret(receiver, monkeypatch):
    monkeypatch.delenv("STEADRUN_WEBHOOK_SECRET")
    with pytest.raises(SetupError, match="STEADRUN_WEBHOOK_SECRET"), LocalRuntime():
        pass


def test_an_expired_approval_cannot_be_given_and_resuming_rejects_it(monkeypatch, shop, refunds):
    monkeypatch.setenv("STEADRUN_APPROVAL_EXPIRY_SECONDS", "0.2")
    with LocalRuntime(home="home") as runtime:
        runtime.run(shop, "go", "r")
    with LocalRuntime(home="home") as runtime:
        time.sleep(0.2)
        with pytest.raises(Refused, match="has expired"):
            runtime.approve("r")
        assert ("approval expired" in runtime.resume("r").output, refunds) == (True, [])


def test_the_server_rejects_an_expired_approval_by_itself(monkeypatch, shop, refunds):
    monkeypatch.setenv("STEADRUN_APPROVAL_EXPIRY_SECONDS", "0.2")
    with serving(Agent("team", model="fake", strategy=FanOut(["a"], agent=shop))) as http:
        http.post("/v1/runs", json={"agent": "team", "prompt": "go", "id": "r"})
        assert "approval expired" in until(lambda: http.get("/v1/runs/r").json()["output"])
    assert refunds == []


def test_an_evaluation_is_no_news(receiver):
    with LocalRuntime() as runtime:
        runtime.evaluate(scripted("ok"), [Case("a", "go", "ok")])
        runtime.run(scripted("ok"), "go", "r")
    assert news(receiver) == [("run.ended", "r")]
