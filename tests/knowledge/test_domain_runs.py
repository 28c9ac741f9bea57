import email
import json
import re
import shutil
from pathlib import Path

import pytest

from steadrun.knowledge import Backends, Knowledge, Recipe, project
from steadrun.knowledge.wording import markdown
from steadrun.runtime import loading
from steadrun.testing import LocalRuntime, call
from support import analysts
from support.crashes import dying
from support.runs import results_seen, scripted
from support.shell import write
from support.vendor import completion, failure

MODEL = "openai-chat:m"


@pytest.fixture
def knowledge(vendor, runtime):
    vendor.answers_with(analysts.over_http)
    return Knowledge(runtime, model=MODEL)


@pytest.fixture
def cli(cli, vendor, monkeypatch):
    monkeypatch.setenv("STEADRUN_MODEL", MODEL)
    vendor.answers_with(analysts.over_http)
    return cli


def test_bootstrap_yields_knowledge_that_a_person_reviews_and_chat_uses(vendor, cli):
    assert cli("knowledge", "list", "--json").json == []
    built = cli("bootstrap", "--dimension", "Errors", "--json")
    assert (built.code, sorted(built.json["output"]["dimensions"][0]["recipes"])) == (
        0,
        ["k1", "k2", "k3"],
    )
    (recipe,) = cli("knowledge", "search", "shop/tax.py", "--limit", 1, "--json").json
    assert (recipe["state"], recipe["category"]) == ("pending", "errors")
    assert recipe["citations"] == [
        {"path": "shop/tax.py", "start": 1, "end": 2, "text": '"""The tax."""\nRATE = "tax"'}
    ]
    assert cli("knowledge", "approve", recipe["id"]).code == 0
    assert cli("knowledge", "export").out.count("\n## ") == 1
    assert 'RATE = "tax"' in cli("knowledge", "show", recipe["id"]).out
    cli("knowledge", "reject", "k9").assert_refused("no recipe 'k9'")
    analysis = cli("knowledge", "evidence", f"{built.json['run_id']}~1~1", "--json").json
    assert (len(analysis["ledger"]), analysis["grounding"][0]["grounding"]) == (3, "planning-only")

    vendor.answers(
        completion(calls=[("x", "knowledge_search", '{"query": "tax"}')]), completion("ok")
    )
    cli("run", "What do we know of tax?")
    assert f"{recipe['id']} [rule, active]" in vendor.requests[1].body["messages"][-1]["content"]


def test_scan_counts_only_what_it_stored(knowledge):
    first = knowledge.scan("shop", summarize=True).output
    assert (first.target_name, first.extracted, first.title) == ("shop", 3, first.recipes[0].title)
    again = knowledge.scan("shop")
    assert (again.status, again.reason, again.output.extracted) == ("blocked", "abandoned", 0)
    assert "stage 'produce'" in again.error.message and "duplicates" in again.error.message


def test_a_well_formatted_answer_with_no_evidence_never_passes(vendor, knowledge):
    vendor.answers(completion(analysts.REPORT * 3))
    result = knowledge.scan("shop/tax.py")
    assert (result.status, result.output.recipes) == ("blocked", [])
    assert result.error.message == "stage 'analyze' was abandoned (degrade): it read no code."


def two_have_ended(runtime):
    return sum(r.kind == "child_ended" for r in runtime.store.read("run:m")) >= 2


def test_mine_over_a_real_package_is_killed_and_redoes_no_finished_module(vendor, tmp_path):
    vendor.answers_with(analysts.over_http)
    for name in ("one", "two"):
        shutil.copytree(
            Path(email.__file__).parent, f"lib/{name}", ignore=shutil.ignore_patterns("__init__.py")
        )
    shutil.copytree(Path(json.__file__).parent, "lib/three")
    shutil.copytree("shop", "lib/four")
    with dying(tmp_path / ".steadrun.db", when=two_have_ended) as doomed:
        Knowledge(doomed, model=MODEL).mine("lib", id="m")
    loading._agents.clear()
    with LocalRuntime(store=tmp_path / ".steadrun.db") as runtime:
        finished = {
            c.run_id: runtime.events(c.run_id)
            for c in runtime.show("m").children
            if c.status == "success"
        }
        assert 0 < len(finished) < 4
        assert runtime.resume("m").status == "success"
        result = Knowledge(runtime, model=MODEL).mine("lib", id="m")
        assert {run_id: runtime.events(run_id) for run_id in finished} == finished
        assert runtime.replay("m").diverged is None
    assert [(part.id, len(part.recipes)) for part in result.output.modules] == [
        (f"lib/{name}", 3) for name in ("four", "one", "three", "two")
    ]
    assert (result.output.abandoned, len(vendor.requests) <= result.usage.model_calls + 3) == (
        [],
        True,
    )


def test_large_modules_are_split_and_rounds_follow_size():
    files = [
        f"a/{folder}/{n}.py" for folder, many in {"x": 130, "y": 5}.items() for n in range(many)
    ]
    parts = list(project.split([project.Module(id="a", owned_files=files)]))
    assert [(part.id, len(part.owned_files)) for part in parts] == [
        ("a/x (1)", 44),
        ("a/x (2)", 44),
        ("a/x (3)", 42),
        ("a/y", 5),
    ]
    assert [project.rounds_for_module(n) for n in (10, 30, 60, 61)] == [18, 26, 34, 40]
    assert [project.rounds_for_project(n) for n in (1, 40, 100, 200, 900)] == [24, 24, 32, 40, 40]


def test_evolve_is_handed_exactly_the_recipes_that_went_stale(vendor, knowledge):
    ids = {recipe.citations[0].path: recipe.id for recipe in knowledge.scan("shop").output.recipes}
    assert knowledge.evolve().reason == "nothing_to_do"
    write("shop/cart.py", "# Only moved.\n" + Path("shop/cart.py").read_text())
    write("shop/tax.py", Path("shop/tax.py").read_text().replace('"tax"', '"vat"'))
    Path("shop/stock.py").unlink()

    def deciding(operation, path):
        return completion(
            calls=[
                (
                    "x",
                    "knowledge_manage",
                    json.dumps({"operation": operation, "id": ids[path], "reason": "why"}),
                )
            ]
        )

    vendor.answers(
        deciding("evolve", "shop/tax.py"),
        completion("Done."),
        deciding("deprecate", "shop/stock.py"),
        completion("Now done."),
    )
    done, (first, _, retry, _) = knowledge.evolve().output, vendor.requests
    assert [
        path for path in sorted(ids) if f"{path}:1-2" in first.body["messages"][-1]["content"]
    ] == ["shop/stock.py", "shop/tax.py"]
    assert retry.body["messages"][-1]["content"].endswith(f"for: {ids['shop/stock.py']}.")
    assert (done.proposed, done.deprecated, done.reply) == (
        [ids["shop/tax.py"]],
        [ids["shop/stock.py"]],
        "Now done.",
    )
    assert knowledge.evolve().reason == "nothing_to_do"

    write("shop/cart.py", "gone")
    vendor.answers(completion("I would rather not."))
    stubborn = knowledge.evolve()
    assert (stubborn.status, stubborn.reason, stubborn.usage.model_calls) == (
        "blocked",
        "undecided",
        9,
    )


def test_relate_keeps_only_relations_between_real_recipes(vendor, knowledge):
    knowledge.scan("shop")
    said = [
        {"from": "k1", "to": to, "type": "calls", "evidence": "line 2"}
        for to in ("k2", "k1", "k99")
    ]
    vendor.answers(completion("Notes."), completion(json.dumps({"relations": said})))
    assert knowledge.relate().output.model_dump() == {"relations": said[:1], "analyzed": 3}
    assert "tools" not in vendor.requests[1].body
    assert [(it.to, it.type) for it in knowledge.show("k1").relations] == [("k2", "calls")]
    assert [recipe.id for recipe in knowledge.search("calls")] == ["k1"]
    assert "- **calls k2:** line 2" in markdown(knowledge.show("k1"))


@pytest.mark.parametrize(("last", "unread"), [(1200, {}), (100, {"long.py": "101-end"})])
def test_a_scan_pages_through_its_file_or_says_what_it_left(vendor, knowledge, last, unread):
    write("long.py", "".join(f"OPTION_{n} = 'a value of some length'\n" for n in range(1200)))

    def reply(request):
        body = getattr(request, "body", request)
        pages = " ".join(it["content"] for it in body["messages"] if it["role"] == "tool")
        reached = max(map(int, re.findall(r"lines \d+-(\d+) of", pages)), default=0)
        tools = [] if body.get("tool_choice") == "none" else body.get("tools", [])
        if reached < last and any(it["function"]["name"] == "code_read" for it in tools):
            lines = {"path": "long.py", "start_line": reached + 1, "end_line": last}
            return completion(calls=[("a", "code_read", json.dumps(lines))])
        return completion("1. Read the file.")

    vendor.answers_with(reply)
    result = knowledge.scan("long.py", "shop/tax.py")
    assert result.output.unread == {**unread, "shop/tax.py": "all"}
    assert "shop/tax.py: all" in result.warnings[-1]


def test_a_mining_plan_must_bind_real_paths(vendor, cli):
    def plan(path):
        scale = {"total_recipe_budget": 9, "max_files": 3, "content_max_lines": 50}
        binding = {"module_path": path, "dimensions": ["data"], "target_recipes": 2, "priority": 1}
        return completion(
            json.dumps(
                {
                    "stage": "deepMining",
                    "dimensions": ["data"],
                    "scale": scale,
                    "module_bindings": [binding],
                }
            )
        )

    vendor.answers(plan("invented"), plan("shop"))
    assert (
        cli("plan", "--stage", "deep-mining", "--json").json["output"]["module_bindings"][0][
            "module_path"
        ]
        == "shop"
    )
    assert "'invented' is not a path" in vendor.requests[1].body["messages"][-1]["content"]


def test_translate_skips_empty_input_and_keeps_the_originals_on_failure(vendor, knowledge):
    vendor.answers(completion('{"summary_en": "Hello", "usage_guide_en": ""}'), failure(400, "no"))
    assert (
        knowledge.translate(" ").output.summary_en,
        knowledge.translate("Hola").output.summary_en,
    ) == (" ", "Hello")
    failed = knowledge.translate("Hola", "Guía").output
    assert (failed.summary_en, failed.usage_guide_en, "400" in failed.error) == (
        "Hola",
        "Guía",
        True,
    )


@pytest.mark.parametrize(
    "command", ["plan", "scan shop", "evolve", "relate", "translate hola", "mine", "bootstrap"]
)
def test_a_vendors_failure_ends_each_as_an_error(vendor, cli, command):
    if command in ("evolve", "relate"):
        cli("scan", "shop")
        write("shop/tax.py", "changed")
    vendor.answers(failure(401))
    outcome = cli(*command.split(), "--json")
    assert (outcome.code, outcome.json["status"]) == (1, "error")


@pytest.mark.parametrize(
    "command, told",
    [
        ("scan absent", "no file or directory absent"),
        ("scan ..", "outside the project"),
        ("plan --stage x", "coldStart"),
        ("bootstrap --dimension eror", "did you mean 'errors'"),
    ],
)
def test_bad_input_is_named(cli, command, told):
    cli(*command.split()).assert_refused(told)


def test_a_host_supplies_its_own_store_graph_and_facts(vendor, runtime):
    kept = []

    class Host:
        def recipes(self):
            return kept

        def submit(self, draft, key, run_id):
            kept.append(Recipe(id=f"host-{key}", run_id=run_id, **dict(draft)))
            return kept[-1]

        def query(self, type, entity):
            return [f"host:1 {entity}"]

    def backends():
        return Backends(knowledge=Host(), graph=Host(), facts=lambda: {"from": "the host"})

    vendor.answers_with(analysts.over_http)
    result = Knowledge(runtime, model=MODEL, backends=backends).mine("shop")
    assert (len(result.output.modules[0].recipes), len(kept), Knowledge(runtime).recipes()) == (
        3,
        3,
        [],
    )
    assert '{"from": "the host"}' in vendor.requests[0].body["messages"][1]["content"]
    agent = scripted(
        call("graph_query", type="class", entity="X"), "ok", tools=["graph"], resources=backends
    )
    runtime.run(agent, "go")
    assert results_seen(agent) == ["host:1 X"]
