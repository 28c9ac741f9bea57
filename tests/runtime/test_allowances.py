import threading
from datetime import UTC, datetime

import pytest

from steadrun import Agent, Budget, FanOut, SetupError
from steadrun.events.messages import AssistantMessage, Tokens
from steadrun.projections.allowance import period_of
from steadrun.providers.model import Reply
from steadrun.testing import LocalRuntime, ScriptedModel
from support.crashes import dying
from support.runs import kinds, scripted, until
from support.shell import write
from support.stores import location  # noqa: F401
from support.vendor import completion

START = datetime(2030, 1, 15, 12, tzinfo=UTC)


def greedy(request):
    """Uses all the output that it is allowed."""
    tokens = Tokens(input=10, output=request.max_output_tokens)
    return Reply(AssistantMessage(text="Done."), tokens=tokens)


def spender(step=greedy, **options):
    return scripted(step, repeat_last=True, name="spender", max_output_tokens=100, **options)


def used(runtime):
    return sum(it.input_tokens + it.output_tokens for it in runtime.usage().values())


def test_a_spent_allowance_parks_a_run_until_it_is_raised(location):  # noqa: F811
    with LocalRuntime(store=location) as whole:
        acme, agent = whole.tenant("acme"), spender()
        acme.set_allowance(tokens=320)
        statuses = [acme.run(agent, "Go.", f"r{n}").status for n in range(3)]
        assert statuses == ["success", "success", "waiting"]
        (item,) = acme.show("r2").pending
        assert (item.kind, item.due_at) == ("allowance", acme.allowance().renews_at)
        assert "320 tokens for this month" in item.reason
        assert acme.allowance().spent.tokens == used(acme) == 220
        assert whole.run(agent, "Go.", "r2").status == "success"
        assert acme.resume("r2").status == "waiting"
        acme.set_allowance(tokens=1000)
        assert acme.wait("r2", 20).output == "Done."
        assert acme.replay("r2").diverged is None


def test_a_worker_goes_on_with_a_tree_at_the_renewal_or_the_raise():
    agent = spender(strategy=FanOut(["a", "b", "c"], agent=spender()))
    with LocalRuntime(now=START, serve=[agent]) as runtime:
        for tenant, per in {"daily": "day", "ever": None}.items():
            runtime.tenant(tenant).set_allowance(tokens=220, per=per)
            runtime.tenant(tenant).submit(agent, "Go.", "r")
        runtime.advance("11h")
        assert {item.kind for item in runtime.tenant("daily").show("r").pending} == {"allowance"}
        runtime.advance("5d")
        daily, ever = runtime.tenant("daily"), runtime.tenant("ever")
        assert (daily.show("r").status, ever.show("r").status) == ("success", "waiting")
        assert all(it.input_tokens + it.output_tokens <= 220 for it in daily.usage("day").values())
        ever.set_allowance()
        runtime.advance(0)
        assert (ever.show("r").status, ever.allowance()) == ("success", None)


def test_a_run_waits_unparked_while_only_reservations_fill_the_allowance(runtime):
    go_on = threading.Event()
    agent = spender(lambda _: go_on.wait(20) and "Done.")
    runtime.set_allowance(tokens=400)
    handles = [runtime.start(agent, "Go.", f"r{n}") for n in range(6)]
    until(lambda: all("model_requested" in kinds(runtime, it.run_id) for it in handles))
    until(lambda: runtime.allowance().reserved.tokens > 200)
    assert len(agent.model.requests) < 3
    go_on.set()
    assert [handle.result().status for handle in handles] == ["success"] * 6
    assert not any("model_withheld" in kinds(runtime, it.run_id) for it in handles)
    assert runtime.allowance().reserved.tokens == 0


def test_a_reply_that_the_allowance_cut_is_never_given_as_the_answer(runtime):
    def wordy(request):
        most = min(request.max_output_tokens, 3000)
        message = AssistantMessage(text="Whole." if most == 3000 else "Cut")
        return Reply(message, "stop" if most == 3000 else "length", Tokens(input=10, output=most))

    agent = Agent(model=ScriptedModel(wordy, repeat_last=True))
    runtime.set_allowance(tokens=2500)
    assert runtime.run(agent, "Go.", "r").status == "waiting"
    assert runtime.allowance().spent.tokens == used(runtime) <= 2500
    runtime.set_allowance(tokens=10_000)
    assert runtime.wait("r", 20).output == "Whole."
    assert "Cut" not in [one.text for one in agent.model.requests[-1].messages]
    assert runtime.replay("r").diverged is None


def test_a_call_lost_in_a_crash_costs_all_that_it_reserved():
    agent = spender()
    with dying("s.sqlite", when=lambda _: agent.model.requests) as doomed:
        doomed.set_allowance(tokens=300)
        doomed.start(agent, "Go.", "lost")
        until(lambda: agent.model.requests)
        doomed.local.backend.stop()
    with LocalRuntime(store="s.sqlite") as runtime:
        reserved = runtime.allowance().reserved.tokens
        assert reserved > 100
        assert runtime.run(spender(), "Go.").status == "waiting"
        assert (runtime.allowance().spent.tokens, runtime.allowance().reserved.tokens) == (
            reserved,
            0,
        )


def test_money_is_counted_and_an_unpriced_model_is_refused(vendor, monkeypatch):
    prices = write("models.yaml", "openai-chat:known:\n  price: {input: 100, output: 100}\n")
    monkeypatch.setenv("STEADRUN_MODELS_FILE", str(prices))
    vendor.answers(completion("Hi.", usage={"prompt_tokens": 40, "completion_tokens": 60}))
    with LocalRuntime() as runtime:
        runtime.set_allowance(usd=0.03)
        statuses = [runtime.run(Agent(model="openai-chat:known"), "Go.").status for _ in range(4)]
        assert statuses == ["success", "success", "waiting", "waiting"]
        assert runtime.allowance().spent.usd == pytest.approx(0.02)
        failed = runtime.run(Agent(model="openai-chat:unknown"), "Go.")
        assert "needs the price of openai-chat:unknown" in failed.error.message
        assert len(vendor.requests) == 2


def test_what_the_period_has_used_counts_and_erasing_gives_nothing_back(runtime):
    runtime.run(spender(), "Go.", "before")
    assert runtime.set_allowance(tokens=1000).spent.tokens == 110
    runtime.run(spender(), "Go.", "after")
    position = runtime.store.position()
    runtime.set_allowance(tokens=1000)
    assert runtime.store.position() == position
    runtime.erase("after")
    assert runtime.set_allowance(tokens=2000).spent.tokens == 220


def test_waiting_takes_nothing_from_a_runs_own_budget_and_a_cancel_ends_it(runtime):
    agent = spender(budget=Budget(tokens=400))
    runtime.set_allowance(tokens=0)
    runtime.run(agent, "Go.", "r")
    runtime.run(agent, "Go.", "cancelled")
    assert (runtime.cancel("cancelled").status, runtime.show("cancelled").pending) == (
        "aborted",
        [],
    )
    for tokens in (1, 2, 3, 4):
        runtime.set_allowance(tokens=tokens)
        runtime.resume("r")
    runtime.set_allowance(tokens=1000)
    assert runtime.wait("r", 20).status == "success"


@pytest.mark.parametrize(
    ("per", "start", "end"),
    [
        ("hour", "2030-12-31T23", "2031-01-01"),
        ("day", "2030-12-31", "2031-01-01"),
        ("week", "2030-12-30", "2031-01-06"),
        ("month", "2030-12-01", "2031-01-01"),
    ],
)
def test_periods_follow_the_calendar(per, start, end):
    expected = tuple(datetime.fromisoformat(it).replace(tzinfo=UTC) for it in (start, end))
    assert period_of(per, datetime(2030, 12, 31, 23, 59, tzinfo=UTC)) == expected


def test_bad_limits_are_refused_and_the_command_shows_good_ones(runtime, cli):
    for limits in ({"tokens": -1}, {"usd": float("nan")}, {"tokens": 5, "per": "fortnight"}):
        with pytest.raises(SetupError, match="the allowance"):
            runtime.set_allowance(**limits)
    cli("allowance", "--per", "day").assert_refused("--tokens or --usd")
    assert "0 of 5,000 tokens" in cli("allowance", "--tenant", "a", "--tokens", 5000).out
    assert runtime.tenant("a").allowance().per == "month"
    assert cli("allowance", "--tenant", "a", "--lift", "--json").json is None
