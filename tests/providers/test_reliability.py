"""Many runs on one provider."""

import asyncio
import time
from email.utils import formatdate

import pytest

from steadrun import Agent, Budget
from steadrun.providers.breaker import Breaker
from steadrun.providers.http_errors import status_error
from steadrun.testing import LocalRuntime
from support.runs import until
from support.vendor import completion, failure

AGENT = Agent(model="openai-chat:m")


def test_the_cap_holds_at_the_server_and_queueing_is_not_working_time(vendor):
    vendor.answers(completion("ok", delay=0.2))
    hurried = Agent(model="openai-chat:m", budget=Budget(seconds=1))
    with LocalRuntime(model_concurrency=3, runs_per_actor=21) as runtime:
        runtime.run(AGENT, "warm up")
        results = runtime.batch(hurried, ["go"] * 21, concurrency=21)
    assert ({result.status for result in results}, vendor.peak) == ({"success"}, 3)


def test_after_a_429_nobody_calls_before_its_retry_after_and_then_not_all_at_once(
    vendor, monkeypatch
):
    monkeypatch.setenv("STEADRUN_RETRY_BASE_SECONDS", "0.3")
    vendor.answers(failure(429, retry_after="1"), completion("ok"))
    with LocalRuntime(model_concurrency=1, runs_per_actor=8) as runtime:
        results = runtime.batch(AGENT, ["go"] * 8)
    first, *later = (request.at for request in vendor.requests)
    assert ({result.status for result in results}, len(later)) == ({"success"}, 8)
    assert min(later) - first >= 1
    assert any("cooldown_waits" in result.diagnostics for result in results)


def test_a_storm_of_429s_is_retried_late_spread_out_and_no_more_than_configured(
    vendor, monkeypatch
):
    monkeypatch.setenv("STEADRUN_RETRY_BASE_SECONDS", "0.4")
    refusal = failure(429, retry_after="1")
    refusal.delay = 0.7
    vendor.answers(*[refusal] * 20, completion("ok"))
    with LocalRuntime(model_concurrency=20, runs_per_actor=20) as runtime:
        runtime.batch(AGENT, ["go"] * 20)
    times = [request.at for request in vendor.requests]
    assert len(times) == 40
    assert min(times[20:]) - times[0] >= 1.7
    assert max(times[20:]) - min(times[20:]) > 0.15


def test_a_cancel_lands_during_a_cooldown(vendor, runtime):
    vendor.answers(failure(429, retry_after="100"))
    handle = runtime.start(AGENT, "go")
    until(lambda: vendor.requests)
    assert (runtime.cancel(handle.run_id).status, len(vendor.requests)) == ("aborted", 1)


def test_retry_after_is_read_as_seconds_or_a_date():
    def pause(value):
        return status_error(429, "", {"retry-after": value}).pause

    assert [pause(value) for value in ("5", "0.5", "-1", "inf", "soon", "")] == [5, 0.5, 0, 0, 0, 0]
    assert 28 < pause(formatdate(time.time() + 30, usegmt=True)) <= 30


def test_an_open_breaker_sends_one_probe_and_its_success_frees_everyone(vendor, monkeypatch):
    monkeypatch.setenv("STEADRUN_BREAKER_SECONDS", "0.5")
    vendor.answers(failure(500))
    with LocalRuntime(runs_per_actor=6) as runtime:
        failed = [runtime.run(AGENT, "go") for _ in range(5)]
        assert ["breaker_openings" in result.diagnostics for result in failed] == [False] * 4 + [
            True
        ]
        opened_at = vendor.requests[-1].at
        vendor.answers(completion("probe", delay=0.3), completion("ok"))
        results = runtime.batch(AGENT, ["go"] * 6)
    probe, *others = (request.at for request in vendor.requests)
    assert (probe - opened_at >= 0.5, min(others) - probe >= 0.3) == (True, True)
    assert sorted(result.output for result in results) == ["ok"] * 5 + ["probe"]


def test_behind_a_dead_server_every_run_ends_and_only_probes_go_out(vendor, monkeypatch):
    monkeypatch.setenv("STEADRUN_BREAKER_SECONDS", "0.05")
    vendor.answers(failure(500))
    with LocalRuntime(runs_per_actor=10) as runtime:
        for _ in range(5):
            runtime.run(AGENT, "go")
        vendor.answers(failure(500))
        results = runtime.batch(AGENT, ["go"] * 10)
    assert {result.status for result in results} == {"error"}
    assert 4 <= len(vendor.requests) < 10


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_callers_own_mistakes_never_open_the_breaker(vendor, runtime, status):
    vendor.answers(failure(status))
    assert [runtime.run(AGENT, "go").diagnostics for _ in range(7)] == [{"provider_errors": 1}] * 7


def test_a_cancelled_probe_hands_over_to_the_next_caller():
    async def main():
        breaker = Breaker()
        for _ in range(5):
            breaker.call_failed(0.01)
        first, second = await breaker.admit(), asyncio.create_task(breaker.admit())
        await asyncio.sleep(0.05)
        waited = not second.done()
        breaker.probe_ended()
        return first, waited, await second

    assert asyncio.run(main()) == ("probe", True, "probe")
