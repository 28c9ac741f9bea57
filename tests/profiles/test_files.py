from pathlib import Path

import pytest

from steadrun import Agent, Budget, FanOut, Safety, SetupError
from steadrun.events.profile import Profile
from steadrun.profiles.compiler import compile_agent
from steadrun.runtime import refs
from steadrun.settings import load_settings
from support.shell import write

CLEAN = """\
name: survey
instructions: |
  Be kind.
  Be brief.
tools: [code_read]
budget: {rounds: 5, tokens: 9000}
strategy:
  kind: fan_out
  items: [north, south]
policies:
  - safety: {paths: [docs]}
"""


def profile(ref):
    settings = load_settings(model="fake")
    return compile_agent(refs.find(ref, settings).agent, settings).profile


def test_a_file_and_an_agent_compile_to_the_same_serialisable_profile():
    agent = Agent(
        "survey",
        instructions="Be kind.\nBe brief.\n",
        tools=["code_read"],
        budget=Budget(rounds=5, tokens=9000),
        strategy=FanOut(["north", "south"]),
        policies=[Safety(paths=["docs"])],
    )
    compiled = profile(write("survey.yaml", CLEAN))
    assert compiled == profile(agent) == Profile.model_validate_json(compiled.model_dump_json())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n---\n"
        + CLEAN.replace("tools", "\nTools")
        .replace("rounds", "ROUNDS")
        .replace("fan_out", "Fan-Out"),
        CLEAN.replace("[code_read]", "code_read").rstrip(),
    ],
)
def test_a_profile_loads_as_people_save_it(text):
    Path("Saved.YML").write_bytes(text.encode())
    assert profile("Saved.YML") == profile(write("clean.yaml", CLEAN))


@pytest.mark.parametrize(
    "wrong, right, told",
    [
        ("instructions", "instrutions", "unknown key 'instrutions': did you mean 'instructions'?"),
        ("rounds", "ronds", "budget: unknown key 'ronds': did you mean 'rounds'?"),
        ("paths", "path", "did you mean 'paths'?"),
        ("code_read", "code_raed", "Did you mean 'code_read'?"),
        ("rounds: 5", "rounds: 0", "rounds"),
        (
            "name: survey",
            "name: a\nname: b",
            "line 2 is not valid YAML: the key 'name' is given twice",
        ),
        ("name: survey", "name: a\nNAME: b", "given twice"),
        ("  kind", "\tkind", "line 8 is not valid YAML"),
        ("fan_out", "plan", "a plan strategy takes no 'items'"),
        ("name: survey", "base: chatt", "did you mean 'chat'?"),
        ("name: survey", "base: bad.yaml", "refers to itself"),
        ("[code_read]", "[{agent: bad.yaml}]", "refers to itself"),
        ("name: survey", "name: !!python/object/apply:os.getcwd []", "is not valid YAML"),
        (CLEAN, "", "must be a mapping"),
    ],
)
def test_a_mistake_is_named_with_its_file(wrong, right, told):
    path = write("bad.yaml", CLEAN.replace(wrong, right))
    with pytest.raises(SetupError) as refusal:
        profile(path)
    assert told in str(refusal.value) and str(path) in str(refusal.value)


def test_a_profile_builds_on_a_preset_and_on_files_beside_it(runtime):
    write(
        "team/checks.py",
        "from steadrun import Verdict\ndef lenient(result): return Verdict('pass')\n"
        "def ping() -> str: return 'pong'",
    )
    write("team/editor.yml", "instructions: You edit.")
    lead = write(
        "team/lead.yaml",
        """
        base: coder
        persona: You are Lead.
        budget: {rounds: 3}
        tools: [{pack: reading}, "checks.py:ping", {agent: editor.yml}]
        strategy:
          kind: pipeline
          stages: [{name: draft, gate: "checks.py:lenient"}, {name: edit, agent: editor.yml}]
        """,
    )
    compiled, coder = profile(lead), profile("coder")
    assert compiled.instructions == f"You are Lead.\n\n{coder.instructions}"
    assert (compiled.name, compiled.budget) == (
        "lead",
        Budget(rounds=3, seconds=coder.budget.seconds),
    )
    assert {"code_read", "ping", "editor"} <= {spec.name for spec in compiled.tools}
    assert [child.status for child in runtime.run(lead, "go", model="fake").children] == [
        "success"
    ] * 2


def test_the_users_root_and_its_variants_override_the_packaged_resources(monkeypatch):
    packaged = profile("chat")
    write("mine/prompts/chat.yml", "text: Mine.")
    write("mine/Prompts2/ignored.yml", "")
    write("mine/prompts/chat.staging.yml", "text: Staging.")
    write("mine/profiles/chat.staging.yml", "base: chat\nbudget: {rounds: 2}")
    monkeypatch.setenv("STEADRUN_RESOURCES", "mine")
    assert (profile("chat").instructions, profile("chat").tools) == ("Mine.", packaged.tools)
    monkeypatch.setenv("STEADRUN_PROFILE", "staging")
    assert (profile("chat").instructions, profile("chat").budget.rounds) == ("Staging.", 2)
    monkeypatch.setenv("STEADRUN_RESOURCES", "absent")
    with pytest.raises(SetupError, match="STEADRUN_RESOURCES"):
        profile("chat")
