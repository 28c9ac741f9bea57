import pytest

from steadrun import Budget, Single
from steadrun.knowledge.gates import action_for
from steadrun.knowledge.guidance import guidance
from steadrun.knowledge.pace import Pace
from steadrun.knowledge.phases import analyst_next, generator_next
from steadrun.knowledge.scores import Scores
from steadrun.testing import call
from support.runs import events_of, results_seen, scripted

CAP = 20


@pytest.mark.parametrize(
    "phase, counts, spoke, following",
    [
        ("SCAN", {}, True, "EXPLORE"),
        ("EXPLORE", {"idle": 5, "stale": 5}, True, None),
        (
            "EXPLORE",
            {"evidence_calls": 1, "search_rounds": 11, "stale": 2, "rounds": 7},
            False,
            None,
        ),
        ("EXPLORE", {"evidence_calls": 1, "search_rounds": 12}, False, "VERIFY"),
        ("EXPLORE", {"evidence_calls": 1, "findings": 3}, False, "VERIFY"),
        ("EXPLORE", {"evidence_calls": 1, "stale": 3}, False, "VERIFY"),
        ("EXPLORE", {"evidence_calls": 1, "stale": 2, "rounds": 8}, False, "VERIFY"),
        ("EXPLORE", {"evidence_calls": 1, "idle": 2}, True, "VERIFY"),
        ("VERIFY", {"evidence_calls": 1, "stale": 2}, True, None),
        ("VERIFY", {"evidence_calls": 2, "rounds": 14}, False, None),
        ("VERIFY", {"evidence_calls": 2, "rounds": 15}, False, "RECORD"),
        ("VERIFY", {"findings": 1, "stale": 2}, False, "RECORD"),
        ("VERIFY", {"evidence_calls": 2}, True, "RECORD"),
        ("VERIFY", {"findings": 3, "weighted_findings": 3}, False, "SUMMARIZE"),
        (
            "RECORD",
            {"weighted_findings": 3, "evidence_calls": 8, "files": frozenset("ab")},
            False,
            None,
        ),
        (
            "RECORD",
            {"weighted_findings": 4.5, "evidence_calls": 20, "files": frozenset("ab")},
            False,
            "SUMMARIZE",
        ),
        ("RECORD", {"fruitless": 3}, False, "SUMMARIZE"),
    ],
)
def test_each_transition_of_the_analyst(phase, counts, spoke, following):
    assert analyst_next(Pace(phase, **counts), CAP, spoke) == following


@pytest.mark.parametrize(
    "phase, counts, spoke, following",
    [
        ("EXPLORE", {"search_rounds": 17}, False, None),
        ("EXPLORE", {"search_rounds": 18}, False, "PRODUCE"),
        ("EXPLORE", {"submissions": 1}, False, "PRODUCE"),
        ("EXPLORE", {}, True, "PRODUCE"),
        ("PRODUCE", {"submissions": 9, "fruitless": 2}, True, None),
        ("PRODUCE", {"submissions": 10}, False, "SUMMARIZE"),
        ("PRODUCE", {"uncovered": frozenset()}, False, "SUMMARIZE"),
        ("PRODUCE", {"fruitless": 3}, False, "SUMMARIZE"),
    ],
)
def test_each_transition_of_the_generator(phase, counts, spoke, following):
    assert generator_next(Pace(phase, **counts), spoke) == following


@pytest.mark.parametrize(
    "counts, given, reason",
    [
        ({"rounds": 15, "stale": 3}, set(), "convergence"),
        ({"rounds": 15, "stale": 3}, {"convergence"}, "budget_warning"),
        ({"rounds": 15, "stale": 3}, {"convergence", "budget_warning"}, "reflection"),
        ({"rounds": 4, "stale": 2}, set(), "reflection"),
        ({"rounds": 8}, set(), "replan"),
        ({"rounds": 4, "off_plan": 3}, set(), "replan"),
        ({"rounds": 11, "replans": (8,), "steps": 3, "outstanding": ("a", "b")}, set(), "replan"),
        ({"rounds": 9, "replans": (8,), "off_plan": 3}, set(), None),
        ({"rounds": 14, "replans": (3, 6), "off_plan": 3}, set(), None),
    ],
)
def test_nudges_come_in_their_order_of_priority(counts, given, reason):
    assert getattr(guidance(Pace("EXPLORE", **counts), CAP, given), "reason", None) == reason


@pytest.mark.parametrize(
    "scores, for_candidates, action",
    [
        (Scores(60, 60, 60, 60, 3), True, "pass"),
        (Scores(50, 50, 40, 50, 0), False, "pass"),
        (Scores(50, 50, 40, 50, 3), True, "retry"),
        (Scores(90, 90, 80, 50, 2), True, "record_repair"),
        (Scores(30, 90, 80, 50, 2), True, "retry"),
        (Scores(40, 40, 90, 30, 3), True, "summary_rewrite"),
        (Scores(20, 20, 20, 20, 0), False, "degrade"),
        (Scores(0, 100, 40, 100, 0), False, "retry"),
    ],
)
def test_each_action_of_the_quality_gate(scores, for_candidates, action):
    assert action_for(scores, for_candidates)[0] == action


def analyst(*steps, **more):
    tools = ["code_read", "evidence", "memory_note_finding", "meta_plan", "code_outline"]
    return scripted(*steps, tools=tools, strategy=Single(phases="analyst"), **more)


def test_an_analyst_is_walked_through_every_phase_with_only_that_phases_tools(runtime):
    reads = [call("code_read", path=f"shop/{name}.py") for name in ("tax", "cart")]
    deep = [
        call("memory_note_finding", finding=f"F{n}", evidence_refs=["E-1"], tradeoffs="t")
        for n in range(2)
    ]
    agent = analyst(
        "1. Look.",
        "Too early.",
        reads,
        "Done?",
        "Done.",
        "Verified.",
        reads[0],
        deep,
        [reads[0]],
        "The report.",
    )
    result = runtime.run(agent, "go", id="r")
    phases = [event.phase for event in events_of(runtime, "r", "phase_entered")]
    offered = [
        len(request.preamble.tools) * request.allow_tools for request in agent.model.requests
    ]
    assert (result.status, result.output) == ("success", "The report.")
    assert (phases, offered) == (
        ["SCAN", "EXPLORE", "VERIFY", "RECORD", "SUMMARIZE"],
        [0, 6, 6, 6, 6, 6, 1, 1, 0, 0],
    )
    assert "not available in this phase" in results_seen(agent)[2]
    assert (result.usage.tool_calls, runtime.replay("r").diverged) == (4, None)


def test_an_analyst_that_never_looks_is_stopped_by_the_round_cap(runtime):
    result = runtime.run(
        analyst(lambda request: f"Talk {request.turn}.", repeat_last=True, budget=Budget(rounds=6)),
        "go",
    )
    assert (result.status, result.reason, result.usage.model_calls) == ("blocked", "rounds", 7)


def test_straying_from_the_plan_asks_for_a_new_one(runtime):
    plan = call("meta_plan", steps=["[x] Check the cart", "Study billing"])
    strays = [call("code_read", path=f"shop/{name}.py") for name in ("tax", "cart", "stock")]
    runtime.run(
        analyst(
            "1. Look.",
            [plan, strays[0]],
            strays[1],
            strays[2],
            call("code_outline", path="shop/tax.py"),
            call("code_outline", path="shop/cart.py"),
        ),
        "go",
        id="r",
    )
    assert [event.reason for event in events_of(runtime, "r", "nudged")] == ["reflection", "replan"]
