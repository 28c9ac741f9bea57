"""Skills that were written for other hosts."""

from pathlib import Path

import pytest

from steadrun import SetupError, tool
from support.runs import scripted
from support.shell import write

TOOLS = ["code", "terminal", tool(lambda: "", name="jira_search"), tool(lambda: "", name="pay")]


def run(runtime, header, prompt="go", tools=TOOLS, **options):
    write(
        "ship/SKILL.md", f"---\nname: ship\ndescription: Ship.\n{header}\n---\nSee {{baseDir}}.\n"
    )
    agent = scripted("ok", tools=tools, skills=["./ship/"])
    return runtime.run(agent, prompt, **options), agent.model.requests[0].preamble


@pytest.mark.parametrize(
    "header",
    [
        "argument-hint: [stage] [tag]",
        "short-description: Ships\ndisallowed-tools: Bash\nlicense: MIT: see LICENSE",
        "metadata:\n  short-description: Ships\n  name: 7\n  version: 1.0\n  owner: {team: a}",
        "hooks:\n  PreToolUse:\n  - matcher: *.py\n\n    name: @x\nkeywords: ship",
    ],
)
def test_other_hosts_keys_are_passed_over(runtime, header):
    _, preamble = run(runtime, header, "ship it")
    assert preamble.instructions == f"See {Path('ship').resolve()}."


def test_a_misspelling_of_our_own_key_is_still_refused(runtime):
    with pytest.raises(SetupError, match="alowed"):
        run(runtime, "alowed-tools: Read", skill="ship")


def test_their_tools_names_map_to_ours_or_are_reported(runtime):
    header = "allowed-tools: Read, Bash(git add:*) mcp__jira__search NotebookEdit memory_save"
    result, preamble = run(runtime, header, skill="ship")
    names = {spec.name for spec in preamble.tools}
    assert names == {"code_read", "code_outline", "terminal_exec", "jira_search"}
    assert result.warnings == [
        "The skill ship allows tools that this agent does not have: NotebookEdit."
    ]


def test_a_skill_that_leaves_no_tool_says_so(runtime):
    result, preamble = run(runtime, "allowed-tools: [Grep, code]", tools=TOOLS[2:], skill="ship")
    assert preamble.tools == () and result.warnings[0].endswith("Grep, code. It ran with no tools.")


def test_a_skill_for_people_alone_is_never_chosen_for_them(runtime):
    header = "disable-model-invocation: true"
    assert run(runtime, header, "ship it")[1].instructions == ""
    assert run(runtime, header, skill="ship")[1].instructions.startswith("See")
