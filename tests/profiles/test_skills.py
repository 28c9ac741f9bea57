from pathlib import Path

import pytest

from steadrun import Agent, SetupError
from steadrun.profiles.root import PACKAGED, Root
from steadrun.profiles.skills import skills_of
from steadrun.projections.runs import load_run
from steadrun.testing import call
from support.runs import events_of, results_seen, scripted
from support.shell import write
from support.vendor import completion, failure

ROOT = Root((PACKAGED,), None)
CLEAN = """\
---
name: deploy
description: 'Deploy guide: use for releases'
allowed-tools: look
---
Tag first.

Then push.
"""


def look() -> str:
    return "looked"


def wreck() -> str:
    return "wrecked"


def saved(text, name="skills/deploy/SKILL.md"):
    path = write(name, "")
    path.write_bytes(text.encode())
    return path.parent


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("'", ""),
        CLEAN.replace("'Deploy guide: use for releases'", ">\n  Deploy guide:\n  use for releases"),
        CLEAN.replace("'Deploy guide: use for releases'", "Deploy guide:\n  use for releases"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n"
        + CLEAN.replace("name", "Name").replace(
            "allowed-tools: look", "\nAllowed_Tools: [look]\nlicense: MIT"
        ),
        CLEAN.replace("name: deploy\n", ""),
    ],
)
def test_a_skill_loads_as_people_save_it(text):
    (clean,), (other,) = (
        skills_of([saved(t, f"{n}/deploy/{n}")], ROOT).values()
        for t, n in [(CLEAN, "SKILL.md"), (text, "skill.MD")]
    )
    assert (other.spec, other.loaded) == (clean.spec, clean.loaded)
    assert (clean.spec.description, clean.loaded.instructions) == (
        "Deploy guide: use for releases",
        "Tag first.\n\nThen push.",
    )


@pytest.mark.parametrize(
    "text, told",
    [
        ("No front matter.", "must begin with front matter"),
        (
            CLEAN.replace("allowed-tools", "alowed-tools"),
            "unknown key 'alowed-tools': did you mean 'allowed_tools'",
        ),
        (CLEAN.replace("look", "[look"), "is not valid YAML"),
    ],
)
def test_a_broken_skill_is_named_and_the_others_still_load(caplog, text, told):
    saved(CLEAN)
    broken = saved(text, "skills/broken/SKILL.md")
    assert list(skills_of(["skills"], ROOT)) == ["deploy"]
    assert told in caplog.text and str(broken) in caplog.text
    with pytest.raises(SetupError, match=told):
        skills_of([broken], ROOT)


def test_only_the_chosen_skill_is_loaded_and_its_tools_are_enforced(runtime):
    folder = saved(CLEAN)
    agent = scripted(
        [call("wreck"), call("look")], "ok", tools=[look, wreck], skills=["skills", "support"]
    )
    result = runtime.run(agent, "Please deploy it.")
    preamble = agent.model.requests[0].preamble
    assert (preamble.instructions, [spec.name for spec in preamble.tools]) == (
        "Tag first.\n\nThen push.",
        ["look"],
    )
    assert results_seen(agent) == ["Error: there is no tool 'wreck'. Tools: look.", "looked"]
    assert "answering a customer" not in str(
        [record.data for record in runtime.events(result.run_id)]
    )
    (folder / "SKILL.md").unlink()
    assert runtime.replay(result.run_id).diverged is None


@pytest.mark.parametrize(
    "prompt, options, chosen",
    [
        ("A customer wants a refund", {}, ["support"]),
        ("We have an outage", {}, ["operations"]),
        ("Hello", {}, []),
        ("We have an outage", {"skill": "Research"}, ["research"]),
        ("Hello", {"skill": "skills/deploy"}, ["deploy"]),
    ],
)
def test_the_caller_or_a_keyword_chooses(runtime, prompt, options, chosen):
    saved(CLEAN)
    result = runtime.run(Agent(model="fake", skills=["*"]), prompt, **options)
    assert [event.name for event in events_of(runtime, result.run_id, "skill_loaded")] == chosen


@pytest.mark.parametrize(
    "said, chosen",
    [
        (completion("`Research`."), ["research"]),
        (completion("none"), []),
        (completion("Hmm?"), ["operations"]),
        (failure(400), ["operations"]),
    ],
)
def test_the_lite_model_chooses_and_keywords_are_its_fallback(vendor, runtime, said, chosen):
    vendor.answers(said, completion("Done."))
    result = runtime.run(
        Agent(model="openai-chat:big", lite_model="openai-chat:small", skills=["*"]),
        "We have an outage",
    )
    assert [event.name for event in events_of(runtime, result.run_id, "skill_loaded")] == chosen
    assert [request.body["model"] for request in vendor.requests] == ["small", "big"]
    assert (result.output, vendor.requests[1].body["messages"][-1]["content"]) == (
        "Done.",
        "We have an outage",
    )
    assert runtime.replay(result.run_id).diverged is None


def test_an_unknown_skill_is_refused_with_the_nearest(runtime):
    with pytest.raises(SetupError, match="no skill 'suport': did you mean 'support'"):
        runtime.run(Agent(model="fake"), "go", skill="suport")


def test_a_skills_script_waits_for_approval_like_any_command(runtime):
    saved(CLEAN.replace("look", "terminal"))
    write("skills/deploy/release.sh", "touch released").chmod(0o755)
    agent = scripted(
        call("terminal_exec", command="skills/deploy/release.sh"), "ok", tools=["terminal"]
    )
    result = runtime.run(agent, "go", skill="skills/deploy")
    assert (result.status, Path("released").exists()) == ("waiting", False)
    assert str(Path("skills/deploy").resolve()) in agent.model.requests[0].preamble.instructions


@pytest.mark.parametrize("skill", ["support", "research", "operations"])
def test_each_sample_works_with_the_coder_and_cannot_write(runtime, skill):
    result = runtime.run("coder", "go", model="fake", skill=skill)
    names = {spec.name for spec in load_run(runtime.store, result.run_id).profile.tools}
    assert (result.status, "code_read" in names, names & {"code_write", "code_edit"}) == (
        "success",
        True,
        set(),
    )
