import json
from datetime import UTC, datetime

import pytest

from steadrun import Agent
from steadrun.projections.memory import rebuild
from steadrun.testing import call
from support.runs import events_of, scripted
from support.vendor import completion, failure

MODELS = {"model": "openai-chat:big", "lite_model": "openai-chat:small"}


def test_claims_are_dated_and_the_newer_comes_first(memory):
    memory.told("Remember that my manager is Kari.")
    memory.days = 2
    memory.save("manager", "The user's manager is Ola.", importance=3)
    told, day = memory.told("Who is my manager?"), datetime.fromtimestamp(memory.now, UTC).date()
    assert told.index(f"is Ola. ({day})") < told.index("is Kari")


def test_an_agent_forgets_by_key_or_by_words_and_never_guesses(memory):
    memory.told("Remember that my locker is in Bergen.")
    memory.save("home", "Lives in Bergen.")
    memory.save("tea", "Likes green tea.")
    keys = "in Bergen", "coffee", "locker is in", "TEA"
    several, none, *done = memory.do(*(call("memory_forget", key=key) for key in keys))
    assert "several notes" in several and "no note" in none and done == ["Forgot it."] * 2
    assert "no note" in memory.do(call("memory_forget", key="home"), namespace="bob")[0]
    before = memory.dump()
    assert (memory.contents(), rebuild(memory.store), memory.dump()) == (
        ["Lives in Bergen."],
        1,
        before,
    )


def judged(keep=(), outdated=()):
    said = {"keep": [{"text": text, "type": "fact"} for text in keep], "outdated": list(outdated)}
    return completion(f"```json\n{json.dumps(said)}\n```")


def test_the_lite_model_judges_in_any_language_and_a_rebuild_asks_nobody(vendor, memory):
    old, new, run = "팀장은 카리다.", "팀장은 올라다.", memory.runtime.run
    agent = Agent(**MODELS, memory=True)
    vendor.answers(completion("네."), judged([old]))
    run(agent, "우리 팀장은 카리야")
    vendor.answers(completion("네."), judged([new, "The wifi password is tulip-9981."], [1, 7]))
    result = run(agent, "팀장이 올라로 바뀌었어. I prefer tea.")
    asked = vendor.requests[-1].body
    assert (asked["model"], old in asked["messages"][-1]["content"]) == ("small", True)
    assert (result.output, result.usage.model_calls, memory.contents()) == ("네.", 2, [new])
    assert (rebuild(memory.store), memory.contents()) == (1, [new])
    assert memory.runtime.replay(result.run_id).diverged is None


@pytest.mark.parametrize("reply", [completion("Hm."), failure(400)], ids=["prose", "error"])
def test_the_rules_stand_in_for_a_judge_that_fails(vendor, memory, reply):
    vendor.answers(completion('{"a": 1}'), reply)
    agent = Agent(**MODELS, memory=True, output={"type": "object"})
    result = memory.runtime.run(agent, "I prefer metric units.")
    assert (result.output, memory.contents()) == ({"a": 1}, ["I prefer metric units."])
    checks = [it.check for it in events_of(memory.runtime, result.run_id, "check_started")]
    assert checks == ["recall", "output"]


def test_a_report_cannot_take_a_note_back(vendor, memory):
    memory.save("rule", "Deploys need approval.")
    vendor.answers(completion("Deploys need none."), judged(["It uses Go."], [1]))
    memory.runtime.run(Agent(**MODELS, memory="analyst"), "Look at deploys.")
    assert memory.contents() == ["Deploys need approval.", "It uses Go."]


def test_after_two_folds_an_agent_knows_its_task_the_rules_and_its_changes(runtime):
    options = {"tools": ["code"], "context_tokens": 8000}
    for prompt in ("Hello.", "Hard rule: do not touch billing.py."):
        runtime.run(scripted("Understood.", **options), prompt, session="s")
    writes = (call("code_write", path=f"m{n}.py", content=f"x = {n}\n" * 500) for n in range(16))
    agent = scripted(
        call("code_write", path="a", content=""),
        call("code_delete", path="a"),
        *writes,
        "Done.",
        **options,
    )
    runtime.run(agent, "Split the module.", "r", session="s")
    assert [it.stage for it in events_of(runtime, "r", "context_compressed")].count("fold") > 1
    known = " ".join(message.text for message in agent.model.requests[-1].messages)
    assert all(part in known for part in ("Split the module.", "billing.py", "m0.py, a (deleted)"))
