from pathlib import Path

import pytest
import yaml

from steadrun import Budget
from steadrun.flows.document import Flow, read_flow
from steadrun.testing import LocalRuntime
from support.crashes import dying, see_through
from support.shell import write

EXAMPLES = Path(__file__).parents[2] / "examples/flows"
RIVER = (EXAMPLES / "river.yml").read_text()
TOOLS = """
    import asyncio
    from typing import Literal
    from steadrun import Agent, tool
    from steadrun.testing import ScriptedModel

    def note(text: str) -> str:
        with open("notes.txt", "a") as notes:
            print(text, file=notes)
        return "noted"

    @tool(approval=True)
    def pay(cents: int, how: Literal["card", "cash"] = "card") -> dict:
        return {"paid": cents}

    def fail(text: str) -> str:
        raise ValueError("no luck")

    poet = Agent("poet", model=ScriptedModel(lambda request: request.messages.last.text.upper()))
"""
BLOCKS = [
    *({"id": name, "tool": f"kit.py:{name}"} for name in ("note", "pay", "fail")),
    {"id": "poet", "agent": "kit.py:poet"},
    {"id": "look", "tool": "kit.py:note", "inputs": {"text": "image"}},
]


def saved(nodes, *edges, **more):
    """A node is a block's name, or that and a config. An edge is `a:port b:port`."""
    write("kit.py", TOOLS)
    pairs = {name: it if isinstance(it, tuple) else (it, {}) for name, it in nodes.items()}
    flow = {
        "blocks": BLOCKS,
        "nodes": [{"id": name, "block": b, "config": c} for name, (b, c) in pairs.items()],
        "edges": [dict(zip(("from", "to"), edge.split(), strict=True)) for edge in edges],
    }
    return write("flow.yml", yaml.safe_dump(flow | more, sort_keys=False))


def text(value):
    return "input", {"input": value}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yml")), ids=lambda path: path.stem)
def test_each_example_runs_replays_and_round_trips(cli, example):
    result = cli("flow", "run", example, "--model", "fake", "--json").json
    assert result["status"] == "success"
    assert sorted(result["order"]) == sorted(node.id for node in read_flow(example).nodes)
    assert cli("replay", result["run_id"], "--agent", example).code == 0
    assert read_flow(write("again.yml", read_flow(example).as_yaml())) == read_flow(example)


def test_an_input_replaces_the_config_and_stays_text(cli):
    given = "a={{prompt}} \\1 <b>"
    flow = saved(
        {"a": text("x"), "b": ("ai-generate", {"prompt_template": "[{{prompt}}]"}), "v": "view"},
        *("a:output b:prompt", "b:output v:input"),
    )
    result = cli("flow", "run", flow, "--model", "fake", "--input", f"A={given}", "--json").json
    assert result["output"] == {"v": f"This is a scripted model. You said: [{given}]"}
    assert result["nodes"]["a"]["packet"]["value"] == given
    cli("flow", "run", flow, "--model", "fake", "--input", "z=1").assert_refused("'z'", "one of: a")
    cli("flow", "run", flow, "--input", "a").assert_refused("NAME=VALUE")


def test_a_file_is_read_as_people_save_it(cli):
    loose = RIVER.replace("nodes", "Nodes").replace("write:prompt", "Write: Prompt")
    loose = loose.replace("Name a river", "007").replace("ai-generate}", "AI-Generate, config: }")
    Path("f.YML").write_bytes(("\ufeff" + loose).replace("\n", "\r\n\r\n").encode())
    assert cli("flow", "run", "f.YML", "--model", "fake").out.endswith("You said: 007\n")


@pytest.mark.parametrize(
    ("nodes", "edges", "told"),
    [
        ({"a": "buffer", "b": "buffer"}, ["a:output b:input", "b:output a:input"], "a -> b -> a"),
        ({"a": "json-input", "b": "look"}, ["a:json b:text"], "b:text: json cannot go into image"),
        ({"a": text("x"), "b": "ai-generate"}, ["a:output b:promt"], "did you mean 'prompt'"),
        ({"a": text("x"), "b": "view"}, ["aa:output b:input"], "no node 'aa'"),
        ({"a": text("x"), "b": "view"}, ["a:output b:input"] * 2, "b:input has two edges"),
        ({"a": "view"}, [], "a:input needs an edge"),
        ({"a": "veiw"}, [], "did you mean 'view'"),
        ({"a": "input"}, [], "'input' of node 'a' is required [missing_required_config]"),
        ({"a": ("json-input", {"lable": "x"})}, [], "'label'? [unknown_config]"),
        ({"a": ("pay", {"cents": 1, "how": "car"})}, [], "'card'? [invalid_select_option]"),
        ({"a": ("json-input", {"input": "{"})}, [], "'input' of node 'a' is not valid JSON"),
        ({"a": ("buffer", {"wait": "2h"})}, [], "limit of 3,600 seconds"),
        ({"a": ("ai-generate", {"output_schema": {"type": 1}})}, [], "not a JSON Schema"),
        ({"a": ("ai-generate", {"model": "gpt"})}, [], "'model' of node 'a': unknown model"),
        ({"a": ("json-input", {"input": [float("nan")]})}, [], ".nan and .inf are not JSON"),
        ({"a": "text-input"}, [], "--input a=TEXT"),
        ({str(n): text("x") for n in range(201)}, [], "at most 200"),
    ],
)
def test_an_invalid_flow_is_refused_by_name_before_anything_runs(cli, nodes, edges, told):
    cli("flow", "run", saved(nodes, *edges), "--model", "fake").assert_refused(told)
    assert not Path(".steadrun").exists()


def test_endless_files_are_refused(cli):
    cli("flow", "check", write("a.yml", "nodes: &a [*a]")).assert_refused("limit")
    nested = write("b.yml", "blocks: [{id: me, agent: b.yml}]\nnodes: []")
    cli("flow", "check", nested).assert_refused("a block of itself")


def test_a_tool_waits_for_approval_and_is_found_again_by_the_file(cli):
    flow = saved({"a": text("5"), "p": "pay", "v": "view"}, "a:output p:cents", "p:output v:input")
    waiting = cli("flow", "run", flow, "--id", "r", "--json")
    assert (waiting.code, waiting.json["pending"][0]["arguments"]) == (
        3,
        {"cents": 5, "how": "card"},
    )
    assert cli("approve", "r", "--json").json["output"] == {"v": {"paid": 5}}
    cli("flow", "run", flow, "--id", "s")
    assert cli("reject", "s", "--json").json["status"] == "blocked"


@pytest.mark.parametrize(
    ("block", "port", "told"), [("fail", "text", "no luck"), ("pay", "cents", "not valid JSON")]
)
def test_the_first_failure_stops_the_flow(cli, block, port, told):
    flow = saved({"a": text("x"), "b": block, "n": "note"}, f"a:output b:{port}", "b:output n:text")
    outcome = cli("flow", "run", flow, "--json")
    assert (outcome.code, outcome.json["nodes"]["n"]["status"]) == (1, "not_run")
    assert "node 'b' failed" in (message := outcome.json["error"]["message"]) and told in message


def test_a_failure_stops_the_children_that_still_run(runtime):
    write(
        "slow.yml",
        RIVER.replace("ai-generate", "buffer, config: {wait: 1m}").replace(
            "write:prompt", "write:input"
        ),
    )
    nodes = {"a": text("x"), "s": "slow", "f": "fail"}
    blocks = [*BLOCKS, {"id": "slow", "agent": "slow.yml"}]
    result = runtime.run(saved(nodes, "a:output s:prompt", "a:output f:text", blocks=blocks), "{}")
    assert (result.status, [child.status for child in result.children]) == ("error", ["aborted"])


def test_a_node_named_like_two_others_runs_once(runtime):
    nodes = {"a": ("note", {"text": "a"}), "b": ("note", {"text": "b"}), "a b": "note"}
    runtime.run(saved(nodes, edges=[{"from": "a:output", "to": "a b:text"}]), "{}")
    assert sorted(Path("notes.txt").read_text().split()) == ["a", "b", "noted"]


def test_a_flow_is_one_trace(collector, cli):
    nodes = {"a": text("x"), "p": "poet", "n": "note"}
    cli("flow", "run", saved(nodes, "a:output p:prompt", "p:output n:text"))
    names = {span.name for span in collector.spans}
    assert {"invoke_agent flow", "invoke_agent poet", "execute_tool note"} <= names
    assert len({span.trace for span in collector.spans}) == 1


def test_four_nodes_run_at_a_time(runtime):
    nodes = {f"n{n}": ("ai-generate", {"prompt_template": "hi"}) for n in range(6)}
    run_id = runtime.run(saved(nodes), "{}", model="fake").run_id
    steps = [{"child_started": 1, "child_ended": -1}.get(r.kind, 0) for r in runtime.events(run_id)]
    assert max(sum(steps[:n]) for n in range(len(steps))) == 4


def test_a_schema_that_is_not_an_object_is_answered_unwrapped(runtime):
    schema = text('{"type": "array", "minItems": 2, "items": {"type": "integer"}}')
    nodes = {"s": schema, "g": ("ai-generate", {"prompt_template": "hi"}), "v": "view"}
    flow = saved(nodes, "s:output g:schema", "g:output v:input")
    assert runtime.run(flow, "{}", model="fake").output == {"v": [1, 1]}


def test_the_budget_covers_every_node(runtime):
    flow = write("f.yml", RIVER + "budget: {tokens: 20, seconds: null}")
    result = runtime.run(flow, "Name a lake", model="fake")
    assert (result.status, result.usage.model_calls) == ("blocked", 0)
    assert Flow.model_validate(read_flow(flow).as_data()).budget == Budget(tokens=20, seconds=None)


def test_a_crash_at_any_commit_repeats_no_finished_node(tmp_path):
    nodes = {
        "a": text("x"),
        "p": "poet",
        "n": "note",
        "w": ("buffer", {"wait": "1ms"}),
        "v": "view",
    }
    edges = "a:output p:prompt", "p:output n:text", "n:output w:input", "w:output v:input"
    flow, notes = saved(nodes, *edges), Path("notes.txt")

    def finish(runtime):
        result = see_through(runtime, flow, lambda _: "noted" if notes.exists() else None)
        assert runtime.replay("r").diverged is None
        return result.output, result.usage.model_calls, notes.read_text()

    with dying(tmp_path / "whole") as whole:
        assert finish(whole) == ({"v": "noted"}, 1, "GO\n")
    for commit in range(1, whole.commits + 1):
        notes.unlink()
        with dying(tmp_path / str(commit), commit) as doomed:
            finish(doomed)
        with LocalRuntime(store=tmp_path / str(commit)) as runtime:
            assert finish(runtime) == ({"v": "noted"}, 1, "GO\n"), commit


def looping(items):
    return saved(
        {
            "rows": text(items),
            "each": "for-each",
            "big": ("branch", {"field": "n", "test": "above", "value": "1"}),
            "name": ("pick", {"field": "name"}),
            "log": "note",
            "all": "collect",
            "show": "view",
        },
        "rows:output each:input",
        "each:item big:input",
        "big:then name:input",
        "name:output log:text",
        "name:output all:input",
        "all:output show:input",
    )


ROWS = '[{"n": 2, "name": "a"}, {"n": 1, "name": "b"}, {"n": 3, "name": "c"}]'


def test_a_loop_with_a_branch_acts_once_for_each_item_across_a_crash(tmp_path):
    flow = looping(ROWS)
    with dying(tmp_path / "whole") as whole:
        assert whole.run(flow, "{}", "r").output == {"show": ["a", "c"]}
    Path("notes.txt").unlink()
    with dying(tmp_path / "cut", whole.commits) as doomed:
        see_through(doomed, flow, lambda _: "noted", prompt="{}")
    with LocalRuntime(store=tmp_path / "cut") as runtime:
        assert see_through(runtime, flow, lambda _: "noted", prompt="{}").output == {
            "show": ["a", "c"]
        }
        assert runtime.replay("r").diverged is None
    assert sorted(Path("notes.txt").read_text().split()) == ["a", "c"]


@pytest.mark.parametrize(
    ("items", "told"),
    [
        ('[{"n": 2, "name": "a"}, {"n": "many"}]', "item 2: node 'big' failed: its input is not a"),
        ('[{"m": 2}]', "no field 'n'"),
        ('{"a": [], "b": []}', "no list"),
        (str([1] * 101), "limit of 100"),
    ],
)
def test_a_loop_names_what_is_wrong_with_its_items(runtime, items, told):
    assert told in runtime.run(looping(items), "{}").error.message


def test_an_empty_list_and_a_skipped_node_are_no_failures(cli, runtime):
    assert runtime.run(looping("[]"), "{}").output == {"show": []}
    flow = saved(
        {"a": text("No."), "b": ("branch", {"value": "yes"}), "log": "note", "show": "view"},
        *("a:output b:input", "b:then log:only-if", "a:output log:text", "b:else show:input"),
    )
    ran = cli("flow", "run", flow, "--json").json
    assert (ran["output"], ran["nodes"]["log"]["status"]) == ({"show": "No."}, "skipped")


def test_loops_that_make_no_sense_are_refused(cli):
    nodes = {"a": text("x"), "b": "for-each", "c": "for-each", "d": "collect"}
    flow = saved(nodes, "a:output b:input", "b:item c:input", "a:output d:input")
    cli("flow", "check", flow).assert_refused("nested_loop", "no_loop")
