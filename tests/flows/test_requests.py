"""Designs, checked by what their nodes receive. The model is scripted."""

import asyncio
import json
import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from steadrun.flows.blocks import best_match
from steadrun.flows.brief import Brief, Job
from steadrun.flows.configuring import Configurer
from steadrun.flows.document import Flow
from steadrun.flows.drafting import FlowDraft
from steadrun.flows.proposals import TaskGraph
from steadrun.flows.tasks import Unsound, tasks_proposed
from steadrun.flows.validation import fault_in
from steadrun.runtime import refs
from steadrun.testing import ScriptedModel
from support.shell import write

REQUESTS = yaml.safe_load(Path(__file__).with_name("requests.yml").read_text("utf-8"))
SHOP = """
from steadrun import tool

@tool(effect="read")
def order_status(number: int, shop: str) -> str:
    "Say how an order stands."
    return f"order {number + 1} follows it in {shop}"
"""
GOOD = {"reason": "It does.", "fulfils": True}


class Script:
    def __init__(self, graphs, answers, reviews=(GOOD,)):
        self.graphs, self.answers, self.reviews = list(graphs), answers, list(reviews)
        self.asked = defaultdict(list)

    def __call__(self, request):
        shape, text = request.preamble.output, request.messages.last.text
        job = not (shape and shape.name == "Advice") and re.match(r"Do <(.+?)>", text)
        self.asked[name := job[1] if job else shape.name].append(text)
        if name == "TaskGraph":
            usual = {"capabilities": ["ai-generation"], "depends_on": []}
            tasks = [{**usual, "description": f"Do <{t['id']}>", **t} for t in self.graphs.pop(0)]
            return json.dumps({"tasks": tasks})
        others = {"NodePrompts": {"nodes": []}, "Advice": {"choice": "text", "confidence": 0}}
        said = self.reviews.pop(0) if name == "Review" else (others | self.answers).get(name, {})
        if name == "Advice":
            said["choice"] = shape.json_schema["properties"]["choice"]["enum"][0]
        if "if" in said and isinstance(said, dict):
            said = said["then" if said["if"] in text else "else"]
        return said if isinstance(said, str) else json.dumps(said)

    def design(self, runtime, **job):
        ref = refs.flow_skill_ref("flow-designer", [write("shop.py", SHOP)])
        model = ScriptedModel(self, repeat_last=True)
        result = runtime.run(
            refs.find(ref, runtime.settings).agent._with(model=model), Job(**job).as_prompt()
        )
        assert runtime.replay(result.run_id).diverged is None
        return result.output


@pytest.mark.parametrize("case", REQUESTS, ids=range(len(REQUESTS)))
def test_each_node_receives_what_it_needs(runtime, case):
    script = Script([case["tasks"]], case["answers"])
    output = script.design(runtime, request=case["request"], sample=case["sample"])
    assert (output["status"], len(output["attempts"])) == ("designed", 1), output["attempts"]
    assert [reason["code"] for reason in output["assessment"]["reasons"]] == ["mock_model"]
    # The saved flow is what users run.
    saved = Script([], case["answers"])
    flow = refs.find(
        write("f.yml", Flow.model_validate(output["flow"]).as_yaml()), runtime.settings
    )
    result = runtime.run(flow.agent._with(model=ScriptedModel(saved, repeat_last=True)), "{}")
    assert (result.output, saved.asked.keys()) == (case["shows"], case["receives"].keys())
    for node, calls in case["receives"].items():
        assert len(saved.asked[node]) == len(calls)
        for parts in calls:
            assert sum(all(part in text for part in parts) for text in saved.asked[node]) == 1
    for node, part in case.get("never", {}).items():
        assert part not in "".join(saved.asked[node])


def test_a_review_changes_the_structure_and_then_the_prompts(runtime):
    blind, seeing = (
        [{"id": "label"}, {"id": "reply", "depends_on": reads}]
        for reads in (["label"], ["label", "input"])
    )
    bad = {"reason": "It is generic.", "fulfils": False}
    notes = {"notes": [{"node": "reply", "note": "Name the order."}]}
    reviews = [bad | {"restructure": "The reply lacks the ticket."}, bad | notes, bad | notes]
    script = Script([blind, seeing], {"label": "billing", "reply": "Hello."}, reviews)
    output = script.design(runtime, request="Reply", sample="Order 8841", guidance="Add a label.")
    first, second = script.asked["TaskGraph"]
    assert "Add a label." in first and "The reply lacks the ticket." in second
    replies = [("8841" in text, "Name the order." in text) for text in script.asked["reply"]]
    assert replies == [(False, False), (True, False), (True, True)]
    assert (output["status"], output["assessment"]["status"]) == ("failed", "not-fulfilled")


@pytest.mark.parametrize(
    ("task", "told"),
    [
        ({"depends_on": ["nowhere"]}, "which is no task"),
        ({"when": {"task": "label", "value": "c"}}, "never gives"),
        ({"when": {"task": "label", "field": "f", "value": "a"}}, "does not give"),
        ({"capabilities": ["order-status", "ai-generation"]}, "split that task"),
        ({"capabilities": ["order-status"], "arguments": [{"name": "id"}]}, "takes number, shop"),
    ],
)
def test_a_graph_that_cannot_be_built_goes_back_to_the_model(runtime, task, told):
    label = {"id": "label", "output": {"format": "label", "options": ["a", "b"]}}
    script = Script([[label, {"id": "next", **task}], [label]], {"label": {"value": "a"}})
    assert script.design(runtime, request="Label it", sample="x")["status"] == "designed"
    assert told in script.asked["TaskGraph"][1]


@st.composite
def graphs(draw):
    tasks, names = [], ["input"]
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=5, unique=True)):
        earlier = st.sampled_from(list(names))
        needs = draw(
            st.sampled_from(["ai-generation"] * 3 + ["text-join", "delay", "order-status"])
        )
        task = {"id": name, "description": "Do it", "capabilities": [needs]}
        task["depends_on"] = draw(st.lists(earlier, max_size=3))
        task["for_each"] = draw(st.just("") | earlier)
        task["when"] = draw(st.none() | earlier.map(lambda it: {"task": it, "value": "x"}))
        tasks.append(task)
        names.append(name)
    return TaskGraph(tasks=tasks)


NAMES = ["a", "item", "prompt", "result", "join", "Input", "for-each", "t1", "요약", "x y:z"]


def test_any_graph_that_is_accepted_becomes_a_valid_flow(runtime):
    ref = refs.flow_skill_ref("flow-designer", [write("shop.py", SHOP)])
    brief = Brief.model_validate(refs.find(ref, runtime.settings).agent.strategy.spec.brief)
    silent = SimpleNamespace(ask=lambda *_: asyncio.sleep(0))

    @settings(max_examples=100)
    @given(graphs())
    def check(graph):
        try:
            tasks = tasks_proposed(graph, brief.pool)
        except Unsound:
            reject()
        blocks = {it.id: best_match(brief.pool, it.capabilities).id for it in tasks}
        bare = FlowDraft(brief, tasks, blocks).flow("Do it")
        flow, _ = asyncio.run(Configurer(silent, brief, bare, "Do it", "x").configure(""))
        assert fault_in(flow, brief.pool) is None

    check()
