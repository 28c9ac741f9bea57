from pathlib import Path

import pytest

from steadrun import Refused, Single
from steadrun.knowledge import Knowledge
from steadrun.knowledge.grounding import classify, grounding_record
from steadrun.testing import LocalRuntime, call
from support.analysts import submission
from support.crashes import dying, see_through
from support.runs import results_seen, scripted

TOOLS = ["code", "evidence", "knowledge", "memory_note_finding"]
READ = call("code_read", path="shop/tax.py", start_line=1, end_line=6)


def noting(*refs):
    return call("memory_note_finding", finding="Tax is a step.", evidence_refs=list(refs))


def last_result(runtime, *steps):
    agent = scripted(*steps, "ok", tools=TOOLS)
    runtime.run(agent, "go")
    return results_seen(agent)[-1]


@pytest.mark.parametrize(
    "ref",
    ["E-1", "E-1@5-6", "e-1@2", "shop/tax.py:1-6", "./shop/tax.py", "E-2@2-3", "shop/cart.py:1"],
)
def test_a_finding_may_cite_lines_that_were_read_or_found(runtime, ref):
    assert (
        last_result(runtime, READ, call("code_search", patterns=['RATE = "cart"']), noting(ref))
        == "Noted the finding."
    )


@pytest.mark.parametrize(
    "refs, told",
    [
        ([], "cites no evidence"),
        (["E-7"], "there is no evidence E-7"),
        (["E-1@5-9"], "lines that you never read"),
        (["shop/cart.py:1-2"], "no lines that you have read"),
        (["E-1@1-2", "trust me"], "no lines that you have read"),
        (["E-1@6-5"], "must be a range"),
    ],
)
def test_a_finding_that_cites_nothing_or_what_was_never_read_is_rejected(runtime, refs, told):
    assert told in last_result(runtime, READ, noting(*refs))


@pytest.mark.parametrize("claim", [noting("E-1@5-6"), submission("Add tax", "E-1@5-6")])
def test_a_claim_on_code_that_has_since_changed_is_rejected(runtime, claim):
    def change(request):
        Path("shop/tax.py").write_text(Path("shop/tax.py").read_text().replace("+ 0", "- 0"))
        return claim

    assert "shop/tax.py:5-6 has changed since it was read" in last_result(runtime, READ, change)


def test_results_are_labelled_and_can_be_fetched_and_searched(runtime):
    agent = scripted(
        READ,
        [call("evidence_get", ref="E-1@2"), call("evidence_search", query="tax_step0")],
        "ok",
        tools=TOOLS,
    )
    runtime.run(agent, "go")
    read, fetched, found = results_seen(agent)
    assert (read[:17], fetched.split("\n")[1]) == (
        "[E-1] shop/tax.py",
        'shop/tax.py:2|RATE = "tax"',
    )
    assert found == "E-1 shop/tax.py: 5|def tax_step0(amount):"


def test_core_code_must_be_verbatim_and_duplicates_are_refused(runtime):
    assert "not a verbatim part" in last_result(
        runtime, READ, submission("Add tax", "E-1@5-6", core_code="return 1")
    )
    good = submission("Always add the sales tax last", "E-1@5-6", core_code="return amount + 0")
    assert last_result(runtime, READ, good) == "Submitted k1 for review."
    assert "duplicates recipe k1" in last_result(
        runtime, READ, submission("Always add sales taxes last", "E-1")
    )


def test_a_crash_at_any_commit_submits_exactly_once(tmp_path):
    agent = scripted(READ, submission("Add tax", "E-1"), "ok", tools=TOOLS)
    for commit in range(1, 12):
        with dying(tmp_path / str(commit), commit, after=True) as doomed:
            doomed.run(agent, "go", id="r")
        with LocalRuntime(store=tmp_path / str(commit)) as runtime:
            see_through(runtime, agent, None)
            assert (len(Knowledge(runtime).recipes()), results_seen(agent)[-1]) == (
                1,
                "Submitted k1 for review.",
            )


def test_a_recipes_life_and_who_may_move_it(runtime):
    last_result(
        runtime, READ, [submission("Add tax", "E-1"), submission("Round prices down", "E-1")]
    )
    knowledge = Knowledge(runtime)
    tax, prices = (knowledge.search(query)[0].id for query in ("taxes", "price"))
    assert (
        last_result(runtime, call("knowledge_prime", task_goal="tax"))
        == "No reviewed knowledge bears on that."
    )
    steps = [
        call("knowledge_manage", operation="approve", id=tax),
        call("knowledge_manage", operation="review", id=tax, data={"review": "pass"}),
    ]
    waiting = runtime.run(scripted(*steps, "ok", tools=TOOLS), "go")
    assert (waiting.status, knowledge.show(tax).state) == ("waiting", "pending")
    runtime.approve(waiting.run_id)
    assert (knowledge.show(tax).state, knowledge.show(tax).review) == ("staging", "pass")
    assert (knowledge.approve(tax).state, knowledge.reject(prices).state) == ("active", "rejected")
    assert "Add tax" in last_result(runtime, call("knowledge_prime", task_goal="tax"))
    assert (knowledge.search("price"), Knowledge(runtime, namespace="other").recipes()) == ([], [])
    with pytest.raises(Refused, match="is rejected"):
        knowledge.approve(prices)


def test_grounding_only_observes_unless_asked_to_guard(runtime):
    def requests(grounding):
        agent = scripted(
            "It adds tax.",
            READ,
            noting("E-1"),
            "It does: E-1@2.",
            tools=TOOLS,
            strategy=Single(grounding=grounding),
        )
        result = runtime.run(agent, "go", id=grounding)
        return result.output, [request.hash for request in agent.model.requests]

    assert requests("observe") == requests("off")
    assert requests("guard")[0] == "It does: E-1@2."
    record = grounding_record(runtime.events("guard"))
    assert [step.grounding for step in record] == [
        "invalid-no-evidence",
        "evidence-produced",
        "record-only",
        "deterministic-evidence-consumed",
    ]
    assert (record[2].accepted_findings, record[3].citations) == (1, ["E-1@2"])
    by_phase = [classify(phase, [], True) for phase in ("SCAN", "VERIFY", "RECORD", "SUMMARIZE")]
    assert by_phase == ["planning-only", "verification-only", "record-only", "summary-only"]
