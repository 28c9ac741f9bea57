import asyncio
import itertools

import pytest

from steadrun import Budget, tool
from steadrun.events.failures import Failure
from steadrun.events.messages import AssistantMessage, ToolCall
from steadrun.providers.model import Reply
from steadrun.testing import call
from support.runs import assert_paired, events_of, results_seen, scripted


@tool(effect="read")
def echo(text: str = "") -> str:
    return text


def busy_until_told(request):
    return call("echo", text=str(request.turn)) if request.allow_tools else "So far, nothing."


def test_an_answer_is_a_success(runtime):
    result = runtime.run(scripted(call("echo", text="a"), "Done.", tools=[echo]), "go")
    assert (result.status, result.output, result.error) == ("success", "Done.", None)
    assert (result.usage.model_calls, result.usage.tool_calls, result.usage.cost_usd) == (
        2,
        1,
        None,
    )


def test_spent_rounds_end_blocked_with_a_summary(runtime):
    agent = scripted(busy_until_told, repeat_last=True, tools=[echo], budget=Budget(rounds=3))
    result = runtime.run(agent, "go")
    assert (result.status, result.reason, result.output) == (
        "blocked",
        "rounds",
        "So far, nothing.",
    )
    assert [request.allow_tools for request in agent.model.requests] == [True, True, True, False]


@pytest.mark.parametrize(
    "summary", [call("echo"), "  ", Failure(kind="unavailable", message="down")]
)
def test_a_failed_summary_gives_way_to_a_tally(runtime, summary):
    result = runtime.run(
        scripted(call("echo"), summary, tools=[echo], budget=Budget(rounds=1)), "go"
    )
    assert (result.status, result.usage.tool_calls) == ("blocked", 1)
    assert "Tools used: echo (1)" in result.output


def test_spent_seconds_end_in_a_timeout_mid_tool(runtime):
    async def slow() -> None:
        await asyncio.sleep(60)

    result = runtime.run(scripted(call("slow"), tools=[slow], budget=Budget(seconds=0.2)), "go")
    assert (result.status, result.error.kind, result.usage.model_calls) == ("timeout", "timeout", 1)
    assert "0.2 seconds" in result.output


def test_a_failed_model_ends_in_an_error(runtime):
    result = runtime.run(scripted(Failure(kind="not-found", message="no such model")), "go")
    assert (result.status, result.error.kind) == ("error", "not-found")
    assert "no such model" in result.output


def test_a_refusal_ends_blocked(runtime):
    result = runtime.run(scripted(Reply(AssistantMessage(text="I won't."), "refusal")), "go")
    assert (result.status, result.reason, result.output) == ("blocked", "refusal", "I won't.")


def test_empty_replies_get_two_retries(runtime):
    assert runtime.run(scripted("", " ", "Hello."), "go").status == "success"
    silent = runtime.run(scripted("", repeat_last=True), "go")
    assert (silent.status, silent.reason, silent.usage.model_calls) == ("error", "empty_replies", 4)
    assert silent.output.strip()


@pytest.mark.parametrize("cycle", ["a", "ab", "abc"])
def test_going_in_circles_gets_one_nudge_and_then_stops(runtime, cycle):
    def circling(request):
        step = call("echo", text=cycle[request.turn % len(cycle)])
        return step if request.allow_tools else "I was stuck."

    result = runtime.run(scripted(circling, repeat_last=True, tools=[echo]), "go")
    assert (result.status, result.reason) == ("blocked", "loop")
    assert result.usage.tool_calls == 4 * len(cycle)
    assert [nudge.stop for nudge in events_of(runtime, result.run_id, "nudged")] == [False, True]


def test_polling_whose_results_change_is_no_loop(runtime):
    ticks = itertools.count()

    def poll() -> int:
        return next(ticks)

    result = runtime.run(scripted(*[call("poll")] * 12, "Ready.", tools=[poll]), "go")
    assert (result.status, result.diagnostics) == ("success", {})


@pytest.mark.parametrize("arguments", ['{"text": "half a sent', '{"text": "whole"}'])
def test_a_call_cut_by_the_output_limit_never_runs_and_retries_are_bounded(runtime, arguments):
    cut = Reply(
        AssistantMessage(tool_calls=(ToolCall(id="x", name="echo", arguments=arguments),)), "length"
    )
    agent = scripted(cut, repeat_last=True, tools=[echo])
    result = runtime.run(agent, "go")
    assert (result.status, result.reason) == ("blocked", "output_limit")
    assert (result.usage.tool_calls, result.usage.model_calls) == (0, 4)
    assert ["output limit" in text for text in results_seen(agent)] == [True] * 3
    assert_paired(agent.model.requests[-1].messages)
