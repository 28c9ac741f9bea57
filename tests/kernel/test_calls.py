import threading
import time

import pytest

from steadrun import tool
from steadrun.events.messages import ToolCall
from steadrun.testing import call
from support.runs import assert_paired, events_of, results_seen, scripted


def add(left: int, right: int) -> int:
    return left + right


def ping() -> str:
    return "pong"


def raw(name, arguments, id="x"):
    return ToolCall(id=id, name=name, arguments=arguments)


@pytest.mark.parametrize("nothing", ["", "  ", "null", "{}"])
def test_no_arguments_mean_an_empty_object(runtime, nothing):
    agent = scripted([raw("ping", nothing, "a"), raw("add", nothing, "b")], "ok", tools=[ping, add])
    runtime.run(agent, "go")
    assert results_seen(agent) == [
        "pong",
        "Error: invalid arguments: left: Field required; right: Field required",
    ]


@pytest.mark.parametrize(
    "name, arguments, told",
    [
        ("add", '{"left": 1, "right": "two"}', "right: Input should be a valid integer"),
        ("add", '{"left": 1, "right": 2, "up": 3}', "up: Extra inputs"),
        ("add", '{"left": 1,', "not valid JSON"),
        ("add", '{"left": NaN, "right": 1}', "not valid JSON"),
        ("add", "[" * 5000 + "]" * 5000, "not valid JSON"),
        ("add", "[1, 2]", "must be a JSON object"),
        ("add", '{"left": "%s"}' % ("9" * 300_000), "over the limit of 256,000 bytes"),
        ("subtract", "{}", "there is no tool 'subtract'. Tools: add."),
    ],
    ids=range(8),
)
def test_a_bad_call_goes_back_to_the_model(runtime, name, arguments, told):
    agent = scripted(raw(name, arguments), "Sorry.", tools=[add])
    assert runtime.run(agent, "go").status == "success"
    assert told in results_seen(agent)[0]


@pytest.mark.parametrize("ids", [("", ""), ("c1", "c1"), (" ", "c1")])
def test_blank_or_equal_ids_are_replaced_and_both_calls_run(runtime, ids):
    calls = [raw("add", f'{{"left": {n}, "right": 0}}', id) for n, id in enumerate(ids)]
    agent = scripted(calls, "ok", tools=[add])
    result = runtime.run(agent, "go")
    assert results_seen(agent) == ["0", "1"]
    messages = list(agent.model.requests[-1].messages)
    assert_paired(messages)
    assert events_of(runtime, result.run_id, "model_replied")[0].message == messages[1]


def test_a_round_runs_eight_calls_at_a_time_and_keeps_their_order(runtime):
    lock, running, peaks, eight = threading.Lock(), set(), [], threading.Barrier(8)

    @tool(effect="read")
    def work(n: int) -> int:
        with lock:
            running.add(n)
            peaks.append(len(running))
        if n < 8:
            eight.wait(10)
        time.sleep((20 - n) / 1000)
        running.remove(n)
        return n

    agent = scripted([call("work", n=n) for n in range(20)], "ok", tools=[work])
    runtime.run(agent, "go")
    assert max(peaks) == 8
    assert results_seen(agent) == [str(n) for n in range(20)]
