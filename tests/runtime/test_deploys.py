"""A run that outlives the code that started it."""

from dataclasses import replace

import pytest

from steadrun import Refused, StoreError, tool
from steadrun.events.base import Record
from steadrun.testing import call
from support.runs import results_seen, scripted


@tool(approval=True)
def refund(cents: int) -> str:
    return "old code"


def look() -> str:
    return "looked"


STEPS = call("refund", cents=5), call("look"), "ok"


@pytest.fixture(autouse=True)
def waiting(runtime):
    runtime.run(scripted(*STEPS, tools=[refund, look], instructions="Old."), "go", id="r")


def test_it_keeps_its_profile_and_takes_todays_code(runtime):
    def refund(cents: int, note: str = "") -> str:
        return "new code"

    today = scripted(*STEPS, tools=[refund], instructions="New.")
    assert runtime.approve("r", agent=today).status == "success"
    assert today.model.requests[-1].preamble.instructions == "Old."
    assert results_seen(today) == ["new code", "Error: the tool 'look' is no longer available."]


def renamed(amount: int) -> str: ...


@pytest.mark.parametrize(
    "tools, told",
    [
        ([look], "needs the tool 'refund'"),
        ([tool(renamed, name="refund")], "'refund' does not accept"),
    ],
)
def test_it_is_refused_by_name_if_its_tool_no_longer_fits(runtime, tools, told):
    before, today = runtime.events("r"), scripted(*STEPS, tools=tools)
    with pytest.raises(Refused, match=told):
        runtime.approve("r", agent=today)
    assert runtime.events("r") == before
    assert runtime.reject("r", agent=today).status == "success"


def copy_with(runtime, change):
    records = [Record.new("run:copy", record.seq, record.event) for record in runtime.events("r")]
    for index, record in enumerate(records):
        if update := change.get(record.kind):
            records[index] = replace(record, event=record.event.model_copy(update=update))
    runtime.store.append(records)


def test_resuming_folds_and_only_replay_verifies(runtime):
    copy_with(runtime, {"model_requested": {"hash": "from other rules"}})
    assert runtime.approve("copy", agent=scripted(*STEPS, tools=[refund, look])).status == "success"
    assert runtime.replay("copy").diverged.seq == 3


@pytest.mark.parametrize("action", ["resume", "approve", "cancel", "replay"])
def test_a_run_of_a_newer_kernel_is_not_touched(runtime, action):
    copy_with(runtime, {"run_started": {"kernel": 99}})
    with pytest.raises(StoreError, match="newer steadrun"):
        getattr(runtime, action)("copy")
    assert runtime.show("copy").status == "waiting"
