"""Hard caps, measured at the model's server."""

import itertools

import pytest

from steadrun import Agent, Budget, FanOut, SetupError, tool
from steadrun.testing import LocalRuntime, call
from support.crashes import dying
from support.meters import Meter
from support.runs import events_of, scripted

MODEL = "openai-chat:m"


@tool(effect="read")
def dig(n: int) -> str:
    """Dig."""
    return "earth " * 30


def tireless():
    turns = itertools.count()
    return lambda messages, has_tools: (
        ("dig", {"n": next(turns)}) if has_tools else "I found only earth."
    )


@pytest.mark.parametrize("cap", [0, 200, 700, 1500, 6000])
@pytest.mark.parametrize("bytes_per_token", [1.6, 4])
def test_a_token_cap_is_never_passed(vendor, runtime, cap, bytes_per_token):
    vendor.answers_with(meter := Meter(tireless(), bytes_per_token=bytes_per_token))
    result = runtime.run(
        Agent(model=MODEL, tools=[dig], budget=Budget(tokens=cap, rounds=None)), "Dig."
    )
    assert (result.status, result.reason) == ("blocked", "tokens")
    assert result.usage.input_tokens + result.usage.output_tokens == meter.billed <= cap
    assert result.output == "I found only earth." or (
        cap < 1500 and "token budget" in result.output
    )
    assert runtime.replay(result.run_id).diverged is None


def test_a_wordy_model_is_cut_off_at_the_cap(vendor, runtime):
    vendor.answers_with(meter := Meter(lambda *_: "word " * 100_000))
    result = runtime.run(Agent(model=MODEL, budget=Budget(tokens=1000)), "Talk.")
    assert (result.status, meter.billed <= 1000, result.output.startswith("word")) == (
        "blocked",
        True,
        True,
    )


def test_a_money_cap_is_never_passed(vendor, runtime):
    vendor.answers_with(Meter(tireless()))
    agent = Agent(
        model="openai-chat:gpt-5.4-mini", tools=[dig], budget=Budget(usd=0.005, rounds=None)
    )
    result = runtime.run(agent, "Dig.")
    assert (result.status, result.reason, result.output) == (
        "blocked",
        "usd",
        "I found only earth.",
    )
    assert 0.002 < result.usage.cost_usd <= 0.005


def test_a_money_cap_needs_every_price_in_the_tree(vendor, runtime):
    unpriced = Agent("helper", model=MODEL)
    for agent in (
        Agent(model=MODEL, budget=Budget(usd=1)),
        Agent(model="openai-chat:gpt-5.4-mini", fallback=[MODEL], budget=Budget(usd=1)),
        Agent(model="openai-chat:gpt-5.4-mini", tools=[unpriced.as_tool()], budget=Budget(usd=1)),
    ):
        with pytest.raises(SetupError, match="needs the price of openai-chat:m"):
            runtime.run(agent, "go")
    assert runtime.list() == []


@pytest.mark.parametrize(("cap", "answered"), [(1500, 3), (8000, 20), (12_000, 20), (40_000, 20)])
def test_twenty_parallel_children_share_one_cap(vendor, cap, answered):
    vendor.answers_with(meter := Meter(tireless()))
    strategy = FanOut([f"Hole {n}" for n in range(20)], concurrency=20)
    agent = Agent(model=MODEL, tools=[dig], strategy=strategy, budget=Budget(tokens=cap))
    with LocalRuntime(runs_per_actor=20) as runtime:
        result = runtime.run(agent, "Dig.")
        assert runtime.replay(result.run_id).diverged is None
    assert cap / 3 < result.usage.input_tokens + result.usage.output_tokens == meter.billed <= cap
    assert (result.status, len(result.children)) == ("blocked", 20)
    for n in range(answered):
        assert f"## Hole {n} (blocked)\n\nI found only earth." in result.output


def test_a_delegate_with_tools_is_granted_enough_to_say_what_it_found(vendor, runtime):
    vendor.answers_with(Meter(tireless()))
    helper = Agent("helper", model=MODEL, tools=[dig])
    agent = scripted(
        [call("helper", prompt="North."), call("helper", prompt="South.")],
        "ok",
        tools=[helper.as_tool()],
        budget=Budget(tokens=1750),
    )
    result = runtime.run(agent, "go")
    assert result.output == "ok"
    ended = events_of(runtime, result.run_id, "child_ended")
    assert [event.output for event in ended] == ["I found only earth."] * 2


def test_a_delegate_spends_from_its_parents_cap_and_gives_back_the_rest(runtime):
    helper = scripted("A short answer.", name="helper")
    agent = scripted(
        call("helper", prompt="a"),
        call("helper", prompt="b"),
        "ok",
        tools=[helper.as_tool()],
        budget=Budget(tokens=10_000),
    )
    result = runtime.run(agent, "go")
    first, second = (
        event.budget.tokens for event in events_of(runtime, result.run_id, "child_started")
    )
    assert (result.status, result.usage.model_calls) == ("success", 5)
    assert 4500 < second < first < 5000


def test_a_call_lost_in_a_crash_costs_its_reservation(tmp_path):
    agent = scripted("Hello.", budget=Budget(tokens=2000))
    with dying(tmp_path / "s", commit=4) as doomed:
        doomed.run(agent, "go", id="r")
    with LocalRuntime(store=tmp_path / "s") as runtime:
        assert runtime.resume("r").status == "success"
        lost, repeated = (
            event.reserved.tokens for event in events_of(runtime, "r", "model_requested")
        )
    assert lost + repeated <= 2000
