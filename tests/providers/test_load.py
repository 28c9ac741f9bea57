"""Rate limits, and 200 runs on a server's bad day."""

import asyncio
import random
import time

import pytest

from steadrun import Agent, Budget
from steadrun.providers import meter
from steadrun.providers.adapters.openai import OpenAIAdapter
from steadrun.providers.breaker import Breaker
from steadrun.providers.model import VendorError
from steadrun.testing import LocalRuntime
from support.runs import until
from support.vendor import completion, failure

AGENT = Agent(model="openai-chat:m")
RUNS, CAP, PAUSE = 200, 8, 0.15


def test_200_runs_all_end_within_the_cap_the_cooldowns_and_the_breaker(vendor, monkeypatch):
    """A third of the calls fail. For a while all do, until the breaker sends its probe."""
    monkeypatch.setenv("STEADRUN_RETRY_BASE_SECONDS", "0.002")
    monkeypatch.setenv("STEADRUN_BREAKER_SECONDS", "0.1")
    # The server cannot tell a call that was on its way from one sent after it had answered 429.
    # So these are noted where calls leave, around the real adapter.
    breakers, pauses, sends, probes, probing = [], [], [], [], set()
    complete, begin = OpenAIAdapter.complete, Breaker.__init__

    def watched_begin(self):
        begin(self)
        breakers.append(self)

    async def watched(self, *arguments):
        sends.append(time.monotonic())
        if breakers[0].is_open:
            probing.add(asyncio.current_task())
            probes.append(len(probing))
        try:
            return await complete(self, *arguments)
        except VendorError as error:
            if error.pause:
                pauses.append(time.monotonic())
            raise
        finally:
            probing.discard(asyncio.current_task())

    monkeypatch.setattr(Breaker, "__init__", watched_begin)
    monkeypatch.setattr(OpenAIAdapter, "complete", watched)
    dice = random.Random(3)

    def respond(_):
        count = len(vendor.requests)
        if count > 120 and not probes:
            response = failure(503)
        elif breakers[0].is_open and probes:
            response = completion("ok")
        elif count % 40 == 0:
            response = failure(429, retry_after=str(PAUSE))
        else:
            response = failure(500) if dice.random() < 1 / 3 else completion("ok")
        response.delay = 0.03
        return response

    vendor.answers_with(respond)
    agent = Agent(model="openai-chat:m", budget=Budget(seconds=60))
    with LocalRuntime(model_concurrency=CAP, runs_per_actor=RUNS) as runtime:
        results = runtime.batch(agent, ["go"] * RUNS, concurrency=RUNS)
    assert (len(results), {result.status for result in results}) == (RUNS, {"success", "error"})
    assert 1 < vendor.peak <= CAP and len(sends) == len(vendor.requests) <= 4 * RUNS
    assert pauses and not [at for at in sends for since in pauses if since < at < since + PAUSE]
    assert set(probes) == {1}
    seen = {name for result in results for name in result.diagnostics}
    assert seen >= {"cooldowns", "cooldown_waits", "breaker_openings", "breaker_closings"}


@pytest.mark.parametrize(
    "variable, limit",
    [("STEADRUN_MODEL_REQUESTS_PER_MINUTE", "2"), ("STEADRUN_MODEL_TOKENS_PER_MINUTE", "2500")],
)
def test_no_minute_holds_more_than_its_limit_and_waiting_is_not_working_time(
    vendor, monkeypatch, variable, limit
):
    monkeypatch.setattr(meter, "WINDOW_SECONDS", 0.6)
    monkeypatch.setenv(variable, limit)
    taken, take = [], meter.Meter.take
    monkeypatch.setattr(
        meter.Meter, "take", lambda *given: taken.append(ticket := take(*given)) or ticket
    )
    vendor.answers(completion("ok", usage={"prompt_tokens": 1000, "completion_tokens": 1}))
    agent = Agent(model="openai-chat:m", budget=Budget(seconds=1))
    with LocalRuntime(runs_per_actor=6) as runtime:
        results = runtime.batch(agent, ["word" * 1000] * 6, concurrency=6)
    assert ({result.status for result in results}, len(vendor.requests)) == ({"success"}, 6)
    assert all(later.at - first.at >= 0.6 for first, later in zip(taken, taken[2:], strict=False))
    assert any("rate_limit_waits" in result.diagnostics for result in results)


def test_the_vendors_count_replaces_the_estimate_and_a_huge_call_still_goes():
    async def main():
        limits = meter.Meter()
        assert not await limits.wait_for_room(5000, None, 100)
        ticket = limits.take(5000)
        waiting = asyncio.create_task(limits.wait_for_room(50, None, 100))
        await asyncio.sleep(0.01)
        limits.settle(ticket, 50)
        return await asyncio.wait_for(waiting, 5)

    assert asyncio.run(main()) is True


@pytest.mark.parametrize("variable", ["REQUESTS_PER_MINUTE", "CONCURRENCY"])
def test_a_cancel_lands_in_the_queue(vendor, monkeypatch, variable):
    monkeypatch.setenv(f"STEADRUN_MODEL_{variable}", "1")
    vendor.answers(completion("ok", delay=30))
    with LocalRuntime() as runtime:
        runtime.start(AGENT, "go", stream=False)
        until(lambda: vendor.requests)
        queued = runtime.start(AGENT, "go", stream=False).run_id
        until(lambda: any(record.kind == "model_requested" for record in runtime.events(queued)))
        assert (runtime.cancel(queued).status, len(vendor.requests)) == ("aborted", 1)
