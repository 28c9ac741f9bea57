from pathlib import Path

import pytest

from steadrun import Budget, Refused, SetupError, ToolContext, tool
from steadrun.testing import assert_replays, call, save_run
from support.runs import kinds, results_seen, scripted, seq_of

STEPS = call("look"), call("pay", cents=5), "Paid."


@pytest.fixture
def keys():
    return []


@pytest.fixture
def make(keys):
    @tool(effect="read")
    def look() -> str:
        return "looked"

    def pay(cents: int, context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        return "paid"

    def make(*steps, pay=pay, options={}, **agent):  # noqa: B006
        tools = [look, tool(pay, name="pay", **options)]
        return scripted(*(steps or STEPS), tools=tools, **{"instructions": "Be kind.", **agent})

    return make


@pytest.fixture(autouse=True)
def finished(runtime, make):
    runtime.run(make(), "go", id="r")


def test_replay_calls_no_model_and_no_tool_and_records_nothing(runtime, make, keys):
    before, agent = runtime.events("r"), make()
    replayed = runtime.replay("r", agent=agent)
    assert (replayed.diverged, replayed.output) == (None, "Paid.")
    assert (agent.model.requests, len(keys), runtime.events("r")) == ([], 1, before)


def wider(cents: int, currency: str = "EUR") -> str: ...


@pytest.mark.parametrize(
    "change, kind, nth, actual",
    [
        ({"instructions": "Be curt."}, "model_requested", 0, "model_requested"),
        ({"pay": wider}, "model_requested", 0, "model_requested"),
        ({"temperature": 0}, "model_requested", 0, "model_requested"),
        ({"options": {"approval": True}}, "tool_started", 1, "call_screened"),
        ({"options": {"effect": "read"}}, "tool_started", 1, "tool_started"),
        ({"budget": Budget(rounds=2)}, "model_requested", 2, "nudged"),
    ],
)
def test_a_change_is_reported_at_its_first_divergent_event(
    runtime, make, change, kind, nth, actual
):
    diverged = runtime.replay("r", agent=make(**change)).diverged
    assert diverged.seq == seq_of(runtime, "r", kind, nth)
    assert (diverged.expected["kind"], diverged.actual["kind"]) == (kind, actual)
    assert diverged.expected != diverged.actual


def test_a_saved_run_is_a_regression_test(runtime, make):
    runtime.run(make("Hello."), "first", session="s")
    save_run(runtime, runtime.run(make(), "second", session="s").run_id, path := Path("run.jsonl"))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert_replays(path, make())
    with pytest.raises(AssertionError, match="diverges at event 3"):
        assert_replays(path, make(instructions="Be curt."))
    path.write_text("not a run")
    with pytest.raises(SetupError, match="not a file from save_run"):
        assert_replays(path)


def test_a_fork_shares_its_prefix_and_asks_before_it_writes(runtime, keys):
    at, source = seq_of(runtime, "r", "tool_returned"), runtime.events("r")
    fork = runtime.fork("r", at)
    shared = runtime.events(fork.run_id)[:at]
    assert [(r.event, r.inherited) for r in shared] == [(r.event, True) for r in source[:at]]
    assert ([item.tool for item in fork.pending], len(keys)) == (["pay"], 1)
    assert runtime.approve(fork.run_id).output == "Paid."
    assert (len(set(keys)), runtime.events("r")) == (2, source)


def test_a_fork_may_take_another_agent(runtime, make):
    other = make("unused", "Something else.", instructions="Be curt.")
    fork = runtime.fork("r", seq_of(runtime, "r", "tool_returned"), agent=other)
    assert (fork.output, results_seen(other)) == ("Something else.", ["looked"])
    assert other.model.requests[0].preamble.instructions == "Be curt."
    assert runtime.replay(fork.run_id).diverged is None


def test_every_cut_forks_and_replays_or_is_refused_with_its_reason(runtime):
    last, refused = len(kinds(runtime, "r")), {}
    for at in range(last + 2):
        try:
            fork = runtime.fork("r", at, allow_writes=True)
        except Refused as refusal:
            refused[at] = str(refusal)
        else:
            assert (fork.output, runtime.replay(fork.run_id).diverged) == ("Paid.", None)
    in_write = seq_of(runtime, "r", "tool_started", 1)
    assert list(refused) == [0, in_write, last, last + 1]
    assert "inside the write c2 (pay)" in refused[in_write]
    assert len(runtime.list()) == 1 + last - 2


def test_an_approval_does_not_pass_to_a_fork(runtime, make):
    runtime.run(make(options={"approval": True}), "go", id="gated")
    runtime.approve("gated")
    fork = runtime.fork("gated", seq_of(runtime, "gated", "call_approved"), allow_writes=True)
    assert fork.status == "waiting"
