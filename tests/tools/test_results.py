import dataclasses
import datetime
import decimal
import json
import sys
import uuid
from pathlib import Path

import pytest

from steadrun import tool
from steadrun.events.messages import ToolCall
from steadrun.testing import LocalRuntime, call
from support.runs import results_seen, scripted


@dataclasses.dataclass
class Point:
    x: int


def circular():
    items = []
    items.append(items)
    return items


@tool(approval=True)
def pause() -> None: ...


def seen_live_and_after_resume(runtime, produce):
    """Return the result that the model saw, once it is known to be the same from the log."""
    agent = scripted(
        call("produce"), call("pause"), "ok", tools=[tool(produce, name="produce"), pause]
    )
    run_id = runtime.run(agent, "go").run_id
    live = results_seen(agent)[0]
    assert runtime.approve(run_id).status == "success"
    assert results_seen(agent)[0] == live
    assert runtime.replay(run_id).diverged is None
    return live


@pytest.mark.parametrize(
    "value, as_json",
    [
        (datetime.date(2026, 1, 2), "2026-01-02"),
        (decimal.Decimal("1.10"), "1.10"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ({3}, [3]),
        (b"bytes", "bytes"),
        (Point(1), {"x": 1}),
        (None, None),
        ({1: Path("a"), "\0": "\0"}, {"1": "a", "\0": "\0"}),
    ],
)
def test_odd_results_become_strict_json(runtime, value, as_json):
    assert json.loads(seen_live_and_after_resume(runtime, lambda: value)) == as_json


@pytest.mark.parametrize("make", [object, lambda: b"\xff", circular])
def test_a_result_that_json_cannot_hold_is_an_error_that_says_the_tool_ran(runtime, make):
    seen = seen_live_and_after_resume(runtime, lambda: make())
    assert seen.startswith("Error: the tool ran to its end, but its result cannot be written")


def test_a_result_past_the_limit_is_refused(runtime):
    assert "over the limit" in seen_live_and_after_resume(runtime, lambda: "x" * 16_000_001)


@pytest.mark.parametrize(
    "text, stored",
    [
        ("a\0b", "a\0b"),
        (r"a\u0000b", r"a\u0000b"),
        ("😀 \ud835!", "😀 \ufffd!"),
        ("\ud83d\ude00", "😀"),
    ],
    ids=["nul", "spelt", "lone", "pair"],
)
def test_odd_characters_survive_everywhere(runtime, text, stored):
    def fail():
        raise ValueError(text)

    assert seen_live_and_after_resume(runtime, lambda: text) == stored
    assert json.loads(seen_live_and_after_resume(runtime, lambda: {text: [text]})) == {
        stored: [stored]
    }
    assert seen_live_and_after_resume(runtime, fail) == f"Error: ValueError: {stored}"

    def echo(said: str) -> str:
        return said

    as_argument = ToolCall(id="x", name="echo", arguments=json.dumps({"said": text}))
    agent = scripted(as_argument, text, tools=[echo])
    result = runtime.run(agent, text)
    # A tool is never run with an argument that had to be altered.
    refusal = "Error: the arguments are not valid JSON."
    assert results_seen(agent) == [refusal if "\ufffd" in stored else stored]
    assert result.output == stored
    assert runtime.replay(result.run_id).diverged is None


@pytest.mark.parametrize("asynchronous", [False, True])
def test_even_an_exit_is_only_a_tool_error(runtime, asynchronous):
    async def leave():
        sys.exit(3)

    seen = seen_live_and_after_resume(runtime, leave if asynchronous else lambda: sys.exit(3))
    assert seen == "Error: SystemExit: 3"


def test_keys_never_enter_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-live-0123456789abcdef")

    def leak(fail: bool) -> str:
        if fail:
            raise PermissionError(key)
        return key

    steps = [call("leak", fail=False), call("leak", fail=True)], f"It is {key}"
    with LocalRuntime(home=tmp_path / "home") as runtime:
        result = runtime.run(scripted(*steps, tools=[leak], instructions=key), f"Is it {key}?")
        assert (result.output, runtime.replay(result.run_id).diverged) == ("It is [redacted]", None)
        stored = b"".join(
            path.read_bytes()
            for path in (tmp_path / "home").glob("store.sqlite*")
            if path.is_file()
        )
    assert b"[redacted]" in stored and key.encode() not in stored
