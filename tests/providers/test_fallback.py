import asyncio
from dataclasses import replace

import pytest

from steadrun.events.messages import UserMessage
from steadrun.events.profile import ModelLimits, Profile
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.transcript import transcript_of
from steadrun.providers.endpoints import routes_of
from steadrun.providers.provider import Provider
from steadrun.providers.routing import Router
from steadrun.providers.scripted import fake_model
from steadrun.settings import load_settings
from support.vendor import Response

PROFILE = Profile(name="a", model="fake")
REQUEST = ModelRequest("fake", Preamble.of(PROFILE), transcript_of(UserMessage(text="go")))


@pytest.fixture
def main(serve):
    return serve("deepseek")


@pytest.fixture
def spare(serve):
    server = serve("openai-chat")
    server.gives(server.reply("Spare."))
    return server


@pytest.fixture
def call(main, spare):
    """Ask through one router, whose providers are made at the first call."""
    providers = {}
    request = replace(REQUEST, model=main.model, fallback=(spare.model,))
    profile = Profile(name="a", model=main.model, fallback=request.fallback)
    with asyncio.Runner() as runner:

        def put(seconds=30, after=0, **settings):
            if not providers:
                routes = routes_of(profile, load_settings(**settings))
                providers.update({name: Provider(endpoint) for name, endpoint in routes.items()})
            runner.run(asyncio.sleep(after))
            return runner.run(Router(providers).ask(request, seconds, None))

        yield put
        for provider in providers.values():
            runner.run(provider.close())


def kinds(outcome):
    return [incident.kind for incident in outcome.incidents]


def test_a_fallback_answers_after_the_retries_and_is_named_and_priced(main, spare, call):
    main.gives(main.overloaded())
    reply = call()
    assert (reply.model, reply.message.text, len(main.requests)) == (spare.model, "Spare.", 4)
    assert kinds(reply) == ["model_retries"] * 3 + ["fallbacks"]
    assert reply.cost_usd == pytest.approx((10 * 2.5 + 2 * 10) / 1e6)


def test_a_spent_quota_falls_back_at_once_and_a_mistake_or_an_overflow_never(main, spare, call):
    for response in (main.error(400), main.bad_key(), main.error(404), main.overflow()):
        main.gives(response)
        assert (call().kind, spare.requests) == ("model_failed", [])
    main.gives(main.spent_quota())
    assert (call().model, len(main.requests)) == (spare.model, 1)


def test_an_open_breaker_goes_straight_to_the_fallback_until_its_probe_succeeds(main, spare, call):
    main.gives(main.error(500))
    assert "breaker_openings" in kinds([call(breaker_seconds=0.6) for _ in range(5)][-1])
    main.gives(main.reply("Main."))
    assert (kinds(call()), main.requests) == (["fallbacks"], [])
    probe = call(after=0.6)
    assert (probe.model, kinds(probe)) == (main.model, ["breaker_closings"])


def test_nobody_with_a_fallback_sits_out_a_long_cooldown(main, spare, call):
    main.gives(main.error(429, headers={"retry-after": "100"}))
    assert ([call().model for _ in range(7)], len(main.requests)) == ([spare.model] * 7, 1)


def test_silence_is_not_tried_again_and_the_time_left_carries_over(main, spare, call):
    main.gives(Response({}, delay=3))
    spare.gives(Response({}, delay=3))
    failed = call(seconds=0.9, model_timeout_seconds=0.6)
    assert (failed.failure.kind, kinds(failed)) == ("timeout", ["fallbacks"])
    assert (len(main.requests), len(spare.requests), failed.seconds >= 0.899) == (1, 1, True)


def test_the_scripted_model_costs_what_the_runs_limits_say():
    def reply(limits):
        return asyncio.run(Router({"fake": fake_model()}, limits).ask(REQUEST, None, None))

    priced = reply(ModelLimits(input_usd=2, output_usd=3))
    assert priced.cost_usd == 2 * priced.tokens.input + 3 * priced.tokens.output > 0
    assert reply(ModelLimits()).cost_usd is None
