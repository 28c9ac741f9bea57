"""No invented answer or thinking passes for the answer, and caps count all that may be billed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from steadrun import Agent, Budget, tool
from steadrun.providers.thinking import AnswerFeed, answer_in
from steadrun.testing import LocalRuntime
from support.runs import events_of, kinds, until
from support.vendor import chunk, completion, failure, stream

MODEL = "openai-chat:Qwen/Qwen3-32B"
ANSWERS = {
    "<think>Maybe Leeds.</think>\n\nHull": "Hull",
    "Maybe Leeds. No.\n</think>\n\nHull": "Hull",
    " [THINK]Leeds?[/THINK]Hull": "Hull",
    "<think>It never ends": "",
    "End it with `</think>`.": "End it with `</think>`.",
    "Like this:\n```\n</think>\n```": "Like this:\n```\n</think>\n```",
    "<b>Hull</b> [1]": "<b>Hull</b> [1]",
}


class Town(BaseModel):
    name: str


def run(agent, **options):
    with LocalRuntime() as runtime:
        result = runtime.run(agent, "Go.", "r", **options)
        assert runtime.replay("r").diverged is None
        return result


@given(st.sampled_from(list(ANSWERS)), st.integers(1, 12))
def test_thinking_is_left_out_however_the_text_is_streamed(text, size):
    shown = [""]
    feed = AnswerFeed(lambda offset, piece: shown.append(shown[-1][:offset] + piece))
    for start in range(0, len(text), size):
        feed(start, text[start : start + size])
    assert answer_in(text) == shown[-1] == ANSWERS[text]
    assert "<think>" not in text or not any("Leeds" in it or "never" in it for it in shown)


def test_json_in_the_thinking_is_not_the_answer(vendor):
    vendor.answers(
        completion('Maybe {"name": "Kingston upon Thames"}.\n</think>\n{"name": "Hull"}')
    )
    assert run(Agent(model=MODEL, output=Town)).output == Town(name="Hull")


def test_a_schema_never_keeps_an_unknown_model_from_its_tools(vendor):
    def constrained(request):
        if request.body["messages"][-1]["role"] == "tool":
            return completion('{"name": "looked up"}')
        invented = completion('{"name": "made up"}')
        return (
            invented if "response_format" in request.body else completion(calls=[("a", "f", "{}")])
        )

    vendor.answers_with(constrained)
    agent = Agent(model=MODEL, output=Town, tools=[tool(lambda: "Hull", name="f")])
    assert run(agent).output.name == "looked up"


@pytest.mark.parametrize(
    ("more", "output"),
    [
        ({"total_tokens": 940}, 910),
        ({"completion_tokens_details": {"reasoning_tokens": 900}}, 910),
        ({"total_tokens": 40, "completion_tokens_details": {"reasoning_tokens": 8}}, 10),
    ],
)
def test_reasoning_is_counted_once_wherever_it_is_reported(vendor, more, output):
    vendor.answers(completion("Hull", usage={"prompt_tokens": 30, "completion_tokens": 10, **more}))
    assert run(Agent(model=MODEL)).usage.output_tokens == output


def allowed(vendor):
    return [request.body["max_completion_tokens"] for request in vendor.requests]


@pytest.mark.parametrize("broken", [failure(504), stream(chunk(content="Half"), done=False)])
def test_each_broken_attempt_is_paid_for_within_the_cap(vendor, broken):
    vendor.answers(broken)
    assert run(Agent(model=MODEL, budget=Budget(tokens=900))).status in ("blocked", "error")
    assert len(allowed(vendor)) > 1 and sum(allowed(vendor)) <= 900
    vendor.answers(broken, broken, completion("Hull"))
    assert run(Agent(model=MODEL, budget=Budget(tokens=20_000))).output == "Hull"


def test_a_broken_attempt_under_a_cap_goes_on_to_the_fallback(vendor):
    vendor.answers(failure(504), completion("Hull"))
    agent = Agent(model=MODEL, fallback=["openai-chat:other"], budget=Budget(tokens=20_000))
    assert run(agent).output == "Hull"
    assert vendor.requests[1].body["model"] == "other"


def test_an_attempt_that_was_turned_away_costs_nothing(vendor):
    vendor.answers(failure(503), failure(503), completion("Hull"))
    assert run(Agent(model=MODEL, budget=Budget(tokens=900))).output == "Hull"
    assert len(set(allowed(vendor))) == 1


def test_a_lost_call_leaves_most_of_a_money_cap(vendor, runtime):
    vendor.answers(completion("Lost", delay=1), completion("Hull"))
    handle = runtime.start(Agent(model="openai-chat:gpt-5.5", budget=Budget(usd=0.2)), "Go.", "r")
    until(lambda: vendor.requests)
    handle.release()
    assert runtime.resume("r").output == "Hull"
    assert events_of(runtime, "r", "model_requested")[0].reserved.usd < 0.05


def test_a_reply_that_its_ration_cut_is_asked_for_again_with_more_room(vendor, runtime):
    vendor.answers(completion("Half a", finish="length"), completion("Half a loaf."))
    result = runtime.run(Agent(model=MODEL, budget=Budget(tokens=10_000)), "Go.", "r")
    first, second = allowed(vendor)
    assert (result.output, "nudged" in kinds(runtime, "r")) == ("Half a loaf.", False)
    assert second > 2 * first
    assert vendor.requests[0].body["messages"] == vendor.requests[1].body["messages"]
