import json
from pathlib import Path

import pytest

from steadrun.flows.brief import Job
from steadrun.flows.document import Flow
from steadrun.flows.manifests import Rules
from steadrun.flows.pictures import markdown, mermaid
from steadrun.flows.wording import reach_of, traits_of
from steadrun.profiles.root import PACKAGED, Root
from steadrun.providers.scripted import smallest_value
from steadrun.runtime import refs
from steadrun.testing import LocalRuntime, ScriptedModel
from support.crashes import dying, see_through
from support.runs import events_of
from support.shell import write
from support.vendor import completion

RULES = Rules.of(Root((PACKAGED,), None))
FAKE = "--model", "fake"
EMAIL = "Read my email and answer it"


def codes(output):
    return [reason["code"] for reason in output["assessment"]["reasons"]]


def links(flow):
    return " ".join(f"{e['from'].split(':')[0]}>{e['to'].split(':')[0]}" for e in flow["edges"])


def advised(runtime, skill="flow-designer", text=lambda prompt: "ok", **shaped):
    """The skill, on a model that answers the named shapes and has no advice on the others."""

    def answer(request):
        if not (shape := request.preamble.output):
            return text(request.messages.last.text)
        said = shaped.get(shape.name, smallest_value(shape.json_schema))
        return json.dumps(said(request) if callable(said) else said)

    agent = refs.find(skill, runtime.settings).agent
    return agent._with(model=ScriptedModel(answer, repeat_last=True))


@pytest.mark.parametrize(
    ("job", "shape"),
    [
        ("Suggest 3 names for a bakery", "input>list list>result"),
        (
            "Extract the name, email and phone from a text as JSON",
            "input>extraction extraction>result",
        ),
        (
            "Summarize an article, then translate it into French",
            "input>summary summary>translation translation>result",
        ),
        (
            "Summarize a review and classify its sentiment, then combine both",
            "input>summary input>classification summary>join classification>join join>result",
        ),
        (
            "Take a text, translate it into French and German, then join the two",
            "input>translation input>translation-2 translation>join translation-2>join join>result",
        ),
        ("글을 요약하고 영어로 번역해줘", "input>summary summary>translation translation>result"),
        (
            "Write a haiku, wait 5 ms and then translate it",
            "input>writing writing>buffer buffer>translation translation>result",
        ),
    ],
)
def test_a_draft_follows_the_request_and_runs(cli, job, shape):
    designed = cli("flow", "design", job, *FAKE, "--out", "f.yml", "--json").json
    assert links(designed["output"]["flow"]) == shape
    assert designed["output"]["assessment"]["status"] == "uncertain"
    assert codes(designed["output"]) == ["mock_model", "synthetic_sample"]
    assert cli("replay", designed["run_id"], "--agent", "flow-designer").code == 0
    result = cli(
        "flow", "run", "f.yml", "--model", "fake", "--input", "input=hello", "--json"
    ).json["output"]["result"]
    assert list(result) == ["name", "email", "phone"] if "JSON" in job else "hello" in result


@pytest.mark.parametrize(
    ("clause", "traits"),
    [
        ("Give me several slogans", ("list", "list", 5)),
        ("Write 12 short quiz questions", ("list", "list", 12)),
        ("블로그 제목 다섯 개를 써줘", ("list", "list", 5)),
        ("Summarize it in 3 sentences", ("summary", "text", 1)),
        ("Write a story about two dogs", ("writing", "text", 1)),
        ("Write four taglines as JSON", ("list", "json", 4)),
        ("Explain a JSON config in plain English", ("writing", "text", 1)),
        ("Frobnicate the widget", ("generic", "text", 1)),
    ],
)
def test_the_rules_read_type_format_and_count(clause, traits):
    found = traits_of(clause, RULES)
    assert (found.task_type, found.format, found.count) == traits


@pytest.mark.parametrize(
    ("clause", "capabilities"),
    [
        ("Write an email to a landlord", ()),
        ("Write a tagline for my website", ()),
        ("Create a caption for an image", ()),
        ("Extract the name and email from a text", ()),
        ("Summarize my unread emails", ("email-read",)),
        ("Summarize https://example.com/a", ("web-read",)),
        ("Post it to Slack", ("message-send",)),
        ("Save the result to a file", ("file-write",)),
        ("Draw a picture of a cat", ("image-generate",)),
        ("Book a flight to Oslo", ("book-flight",)),
        ("내 이메일을 읽고", ("email-read",)),
    ],
)
def test_the_rules_tell_outside_work_from_work_on_text(clause, capabilities):
    assert reach_of(clause, RULES).capabilities == capabilities


def test_email_is_infeasible_until_its_tools_are_registered(cli, mail):
    lacking = cli("flow", "preflight", EMAIL, *FAKE, "--json").json["output"]
    assert (lacking["feasible"], lacking["assessment"]["status"]) == (False, "partial")
    assert [block["id"] for block in lacking["proposed_blocks"]] == ["email-read", "email-send"]
    refused = cli("flow", "design", EMAIL, *FAKE, "--json")
    assert (refused.code, codes(refused.json["output"])[:2]) == (
        1,
        ["no_success", "missing_capabilities"],
    )
    found = cli("flow", "preflight", EMAIL, *FAKE, "--blocks", mail, "--json").json["output"]
    assert [it["block"] for it in found["node_analyses"]] == [
        "fetch-inbox",
        "ai-generate",
        "send-email",
    ]


def test_a_sample_writes_nothing_until_a_person_approves(cli, mail):
    blocks = mail.rename("my + mail.py")
    command = "flow", "design", EMAIL, *FAKE, "--blocks", blocks, "--id", "d", "--out", "f.yml"
    assert (cli(*command).code, Path("sent.txt").exists()) == (3, False)
    assert cli("approve", "d", "--json").json["output"]["status"] == "designed"
    assert (cli(*command).code, Path("sent.txt").read_text().count("Monday")) == (0, 1)
    assert cli("flow", "run", "f.yml", "--model", "fake").out == "sent\n"


def test_a_models_task_graph_is_followed_unless_it_is_none(runtime):
    def graph(*tasks):
        keys = "id", "description", "capabilities", "depends_on"
        return {"tasks": [dict(zip(keys, task, strict=True)) for task in tasks]}

    proposed = graph(
        ("b", "Translate the outline", ["translation"], ["a"]),
        ("in", "Take the topic", ["text-input"], []),
        ("a", "Write an outline", ["AI_generation"], ["in"]),
    )
    output = runtime.run(advised(runtime, TaskGraph=proposed), "A French outline").output
    assert links(output["flow"]) == "input>writing writing>translation translation>result"
    assert [it["how"] for it in output["preflight"]["node_analyses"]] == ["matched", "delegated"]
    check = "flow-preflight-validator"
    pasted = "Summarize my email thread, which I will paste"
    assert runtime.run(advised(runtime, check, TaskGraph=proposed), pasted).output["feasible"]
    jira = advised(runtime, check, TaskGraph=graph(("a", "Get them", ["jira-read"], [])))
    assert not runtime.run(jira, "Summarize the open tickets").output["feasible"]
    circular = graph(("a", "Write", [], ["a"]))
    output = runtime.run(advised(runtime, check, TaskGraph=circular), "Frobnicate").output
    assert (output["task_graph"]["source"], codes(output)[0]) == ("rules", "generic_template")


def test_a_sure_template_stands_in_for_a_model_that_says_nothing(runtime):
    result = runtime.run("flow-preflight-validator", "Summarize a text", model="fake")
    assert (result.output["task_graph"]["template"], result.usage.model_calls) == ("summary", 1)


@pytest.mark.parametrize(("confidence", "is_json"), [(0.55, True), (0.54, False)])
def test_an_advisor_counts_only_when_it_is_sure(runtime, confidence, is_json):
    def advice(request):
        choices = request.preamble.output.json_schema["properties"]["choice"]["enum"]
        return {"choice": "json" if "json" in choices else "summary", "confidence": confidence}

    output = runtime.run(advised(runtime, Advice=advice, Output={"a": 1}), "Summarize it").output
    assert ("text_became_json" in codes(output)) == is_json


@pytest.mark.parametrize(
    ("cure", "passes", "status"),
    [
        ("Give", 1, "designed"),
        ("earlier attempt", 2, "designed"),
        ("Rewrite", 3, "designed"),
        ("?", 3, "failed"),
    ],
)
def test_reflection_refines_the_prompts_and_then_the_graph(runtime, cure, passes, status):
    agent = advised(runtime, text=lambda prompt: "Here:\n1. a\n2. b" + "\n3. c" * (cure in prompt))
    result = runtime.run(agent, 'Write three slogans for "tea and then send email"')
    output = result.output
    assert (len(output["attempts"]), output["status"]) == (passes, status)
    assert ("list>writing" in links(output["flow"]) or "list>list-2" in links(output["flow"])) == (
        passes == 3
    )
    assert codes(output) == ["no_success"] * (status == "failed") + ["mock_model"]
    changes = [event.change for event in events_of(runtime, result.run_id, "flow_changed")]
    assert {change.of for change in changes} == {"graph", "node", "edge"}
    assert changes[-1].snapshot == output["flow"]


@pytest.mark.parametrize("review", ['{"reason": "It is short.", "fulfils": true}', "Hm."])
def test_a_request_is_fulfilled_only_once_a_model_has_read_the_result(vendor, runtime, review):
    task = {"id": "a", "description": "Summarize it", "capabilities": [], "depends_on": []}
    advice = [completion(f'{{"choice": "{it}", "confidence": 0.9}}') for it in ("summary", "text")]
    prompts = {
        "id": "summary",
        "system_prompt": "Be brief.",
        "prompt_template": "Shorten: {{prompt}}",
    }
    graph, written = (
        completion(json.dumps(it)) for it in ({"tasks": [task]}, {"nodes": [prompts]})
    )
    vendor.answers(graph, *advice, written, completion("Short."), *[completion(review)] * 5)
    job = Job(request="Summarize a text", sample="A long text.").as_prompt()
    output = runtime.run("flow-designer", job, model="openai-chat:big").output
    verdict = ("uncertain", ["unreviewed"]) if review == "Hm." else ("fulfilled", [])
    assert (output["assessment"]["status"], codes(output)) == verdict
    assert all(text in json.dumps(vendor.requests[5].body) for text in ("A long text.", "Short."))
    config = output["flow"]["nodes"][1]["config"]
    assert config["system_prompt"] == "Be brief."


def test_a_designed_flow_runs_on_the_model_that_it_is_given(vendor, cli):
    vendor.answers(completion("Short."))
    assert cli("flow", "design", "Summarize a text", "--model", "fake", "--out", "f.yml").code == 0
    ran = cli("flow", "run", "f.yml", "--model", "openai-chat:big")
    assert (ran.code, [it.body["model"] for it in vendor.requests]) == (0, ["big"])
    assert "Short." in ran.out
    cli("flow", "run", "f.yml").assert_refused("STEADRUN_MODEL")


def test_a_design_survives_a_crash_and_announces_each_change_once(tmp_path):
    def finish(runtime):
        agent = refs.find("flow-designer", runtime.settings).agent._with(model="fake")
        output = see_through(runtime, agent, None, prompt="Summarize it").output
        return output, events_of(runtime, "r", "flow_changed")

    with dying(tmp_path / "whole") as whole:
        expected = finish(whole)
    with dying(tmp_path / "cut", whole.commits * 2 // 3, after=True) as doomed:
        finish(doomed)
    with LocalRuntime(store=tmp_path / "cut") as runtime:
        assert runtime.show("r").status == "running"
        assert finish(runtime) == expected


def test_configure_fills_only_what_is_missing(cli):
    flow = write(
        "bare.yml",
        """
        nodes:
          - {id: rules, block: input}
          - {id: text, block: input}
          - {id: ai, block: ai-generate, config: {System-Prompt: Mine}}
          - {id: hold, block: buffer}
          - {id: show, block: view}
        edges:
          - {from: "rules:output", to: "ai:system"}
          - {from: "text:output", to: "ai:prompt"}
          - {from: "ai:output", to: "hold:input"}
          - {from: "hold:output", to: "show:input"}
        """,
    )
    job = "Extract the city and date from a text as JSON, and wait 2 ms"
    output = cli("flow", "configure", flow, job, *FAKE, "--out", "f.yml", "--json").json["output"]
    assert (
        " ".join(output["strategies"].values())
        == "system-input prompt-input ai-generation buffer view"
    )
    ai, hold = (node["config"] for node in output["flow"]["nodes"][2:4])
    assert (ai["System-Prompt"], "system_prompt" in ai, hold) == ("Mine", False, {"wait": "2ms"})
    assert output["probe_insights"] and all(it["rationale"] for it in output["suggestions"])
    assert list(
        cli("flow", "run", "f.yml", "--model", "fake", "--json").json["output"]["show"]
    ) == ["city", "date"]
    cli("flow", "configure", flow, job, *FAKE, "--out", "f.yml").assert_refused("f.yml exists")


def test_a_probe_proposes_corrections(cli):
    kit = write(
        "kit.py", "from steadrun import tool\nadd = tool(lambda a: [a], effect='read', name='add')"
    )
    output = cli("flow", "probe", "add", "--input", "a=x", "--blocks", kit, *FAKE, "--json").json[
        "output"
    ]
    assert (output["output"], len(output["corrections"])) == (["x"], 2)
    cli("flow", "probe", "add", "--blocks", kit, *FAKE).assert_refused(
        "'a' of node 'probe' is required"
    )


def test_bad_requests_and_manifests_get_one_line(cli, monkeypatch):
    cli("flow", "design", " ", *FAKE).assert_refused("empty")
    cli("flow", "design", "x" * 4001, *FAKE).assert_refused("limit of 4,000")
    long = ", then ".join(["summarize it"] * 21)
    cli("flow", "design", long, *FAKE).assert_refused("limit of 20 steps")
    assert codes(cli("run", long, "--agent", "flow-designer", *FAKE, "--json").json["output"]) == [
        "run_failed"
    ]
    cli("flow", "design", "Write", *FAKE, "--blocks", "none.py").assert_refused("none.py")
    rules = (PACKAGED / "manifests/flow-rules.yml").read_text().replace("waits: ^", "waits: (")
    monkeypatch.setenv(
        "STEADRUN_RESOURCES", str(write("own/manifests/flow-rules.yml", rules).parents[1])
    )
    cli("flow", "preflight", "Write", *FAKE).assert_refused("waits", "not a regular expression")


def test_markup_stays_text_in_mermaid_and_markdown():
    label = '"] --> x\n<script>```'
    flow = Flow.model_validate(
        {"name": "<b>", "nodes": [{"id": "end", "block": "view", "label": label}]}
    )
    assert mermaid(flow).splitlines()[1:] == [
        '  n1["end (view)<br>#34;#93; --#62; x #60;script#62;#96;#96;#96;"]'
    ]
    assert markdown(flow).startswith("# \\<b\\>") and "\n````yaml" in markdown(flow)


def test_reading_a_page_is_feasible_once_a_host_is_allowed(runtime, monkeypatch):
    def blocks():
        job = "Summarize https://example.com/a"
        output = runtime.run("flow-preflight-validator", job, model="fake").output
        return [it["block"] for it in output["node_analyses"]]

    assert blocks() == [None, "ai-generate"]
    monkeypatch.setenv("STEADRUN_ALLOWED_HOSTS", "example.com")
    assert blocks() == ["web-page", "ai-generate"]
