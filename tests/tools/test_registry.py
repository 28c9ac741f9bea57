import json
from pathlib import Path

import cloudpickle
import pytest

from steadrun import Agent, SetupError, tool
from steadrun.testing import call
from steadrun.tools.capabilities import FAMILIES
from steadrun.tools.registry import ToolSet
from support.runs import results_seen, scripted
from support.shell import python, write


def test_families_single_actions_and_functions_mix_and_may_overlap():
    def ping() -> str: ...

    tools = ToolSet(["code_read", ping, "terminal", "terminal_exec"], {}).resolve()
    assert [t.spec.name for t in tools] == ["code_read", "ping", "terminal_exec"]


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        (["code_raed"], "Did you mean 'code_read'"),
        (["Terminal"], "Did you mean 'terminal'"),
        ("code", "must be a list"),
        (["code", tool(lambda: 1, name="code_read")], "two tools are named 'code_read'"),
    ],
)
def test_a_wrong_entry_is_named(tools, problem):
    with pytest.raises(SetupError, match=problem):
        Agent(tools=tools)


def test_screening_is_no_option_of_a_users_tool():
    with pytest.raises(SetupError, match="no option 'screened'"):
        tool(screened=True)


def test_every_built_in_travels_by_name():
    tools = ToolSet(FAMILIES, {}).resolve()
    assert all(cloudpickle.loads(cloudpickle.dumps(each)) is each for each in tools)


def test_listing_tools_imports_none_of_them():
    script = (
        "from steadrun.tools.registry import *; import sys;"
        "ToolSet(['code', 'terminal', MCPServer(command='absent')], {});"
        "print({'tree_sitter', 'pathspec', 'mcp', 'jsonschema'} & set(sys.modules))"
    )
    assert python("-c", script).out == "set()\n"


def test_an_action_that_was_not_allowed_does_not_run(play):
    (seen,) = play(call("code_write", path="a", content="x"), tools=["code_read"])
    assert "there is no tool 'code_write'" in seen
    assert not Path("a").exists()


def test_an_action_taken_away_stays_away_from_a_run_that_began_with_it(project, runtime):
    pause = tool(lambda: "", name="pause", approval=True)
    steps = (call("pause"), call("code_write", path="a", content="x"), "done")
    runtime.run(scripted(*steps, tools=["code", pause]), "go", id="r")
    narrower = scripted(*steps, tools=["code_read", pause])
    runtime.approve("r", agent=narrower)
    assert "no longer available" in results_seen(narrower)[1]
    assert not Path("a").exists()


def test_meta_describes_tools_and_reviews_the_work(play):
    listed, one, *_, review = play(
        call("meta_tools"),
        call("meta_tools", name="code_edit"),
        call("meta_plan", steps=["old"]),
        call("meta_plan", steps=["write", "test"], strategy="small steps"),
        call("code_write", path="a.py", content="x = 1\n"),
        call("terminal_exec", command="cat absent"),
        call("code_read", path="absent"),
        call("meta_review"),
    )
    assert "\nterminal_exec: Run a command" in listed
    assert json.loads(one)["parameters"]["required"] == ["path", "old", "new"]
    assert review.startswith(
        "Plan: small steps\n1. write\n2. test\nFiles changed: a.py\n"
        "c6 ran `cat absent`: exit 1\nc7 code_read failed: there is no file absent."
    )


def test_the_model_pages_through_all_of_an_output_that_was_cut(play):
    text = "\n".join(f"line {n}" for n in range(1500))
    write("long.txt", text)

    def next_page(request):
        *_, last = request.messages
        return call("meta_output", call="c1", offset=int(last.text.rpartition("=")[2][:-2]))

    cut, *pages, unknown = play(
        call("terminal_exec", command="cat long.txt"),
        call("meta_output", call="c1"),
        next_page,
        next_page,
        call("meta_output", call="c99"),
    )
    assert len(cut) <= 6000 and cut.startswith("line 0\n") and cut.endswith("line 1499")
    omitted = 1500 - (len(cut.split("\n")) - 1)
    assert f'[{omitted} lines omitted: meta_output(call="c1", offset=0)]' in cut
    assert "".join(page.partition("\n[")[0] for page in pages) == text
    assert "Calls: c1 to c4" in unknown
