"""An agent researches, writes, installs and verifies a tool, and later runs call it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from steadrun import Agent, tool
from steadrun.authored import changes, registry
from steadrun.testing import call
from support.runs import events_of, kinds, results_seen, scripted
from support.shell import python, write

SMITH = ["tool", "http", "user"]
FRESH_PROCESS = """
import json, sys
from steadrun.testing import LocalRuntime
assert "wasmtime" not in sys.modules
with LocalRuntime(home=".steadrun") as runtime:
    print(runtime.call_tool("rate", {"currency": "JPY"}, id="use").model_dump_json())
"""


def rate_tool(api):
    return {
        "name": "rate",
        "description": "The exchange rate of a currency.",
        "parameters": {"type": "object", "properties": {"currency": {"type": "string"}}},
        "code": "def run(currency):\n"
        f"    return fetch('{api.url}/rate', params={{'currency': currency}})['json']",
        "examples": [{"arguments": {"currency": "EUR"}, "expected": {"rate": 2}}],
    }


def constant(value, name="answer", **fields):
    schema, code = {"type": "object"}, f"def run():\n    return {value}"
    return call("tool_install", name=name, description="A.", parameters=schema, code=code, **fields)


def test_research_write_install_verify_and_then_call_with_no_model(api, cli):
    source = {"url": f"{api.url}/openapi.json", "limits": "60 a minute", "license": "CC0"}
    write(
        "smith.py",
        f"""
        from steadrun import Agent
        from steadrun.testing import ScriptedModel, call

        def after_research(request):
            assert "/rate" in request.messages.last.text
            return call("tool_install", **{rate_tool(api)!r}, source={source!r})

        def use(request):
            assert "rate" in [spec.name for spec in request.preamble.tools]
            return call("rate", currency="JPY")

        script = call("http_fetch", url={source["url"]!r}), after_research, use
        model = ScriptedModel(*script, lambda request: request.messages.last.text)
        agent = Agent("smith", model=model, tools={SMITH})
        """,
    )
    asked = cli("run", "Rates, please", "--agent", "smith.py", "--id", "make", "--json")
    (pending,) = asked.json["pending"]
    assert (asked.code, pending["tool"]) == (3, "http_request")
    assert f"fetch:{api.url}" in pending["reason"]
    made = cli("approve", "make", "--grant", "always", "--json").json
    assert (made["status"], json.loads(made["output"])) == ("success", {"rate": 150})
    assert made["diagnostics"] == {}
    assert [path for _, path in api.requests[1:3]] == ["/rate?currency=EUR"] * 2

    used = python("-c", FRESH_PROCESS).json
    assert (used["output"], used["usage"]["model_calls"]) == ({"rate": 150}, 0)

    requests = len(api.requests)
    assert cli("replay", "make", "--agent", "smith.py").code == cli("replay", "use").code == 0
    assert len(api.requests) == requests
    shown = cli("tools", "show", "rate", "--json").json
    assert shown["verification"] == {
        **{"passed": True, "examples": 1, "agree": True, "model_free": True},
        **{"problems": [], "run_id": "make"},
    }
    assert (shown["model_calls"], shown["calls"]) == ({"creation": 2, "use": 0}, 4)
    assert (shown["source"]["licence"], shown["data_goes_to"]) == ("CC0", [f"fetch:{api.url}"])
    called = [e["data"] for e in cli("events", "use").lines if e["kind"] == "revision_called"]
    assert [event["revision"] for event in called] == [shown["revision"]]
    assert "2 to create it, 0 in 4 uses" in cli("tools", "show", "rate").out


def test_the_wizard_finds_the_contract_asks_and_mends_its_draft(api, install, runtime):
    install("def run():\n    return 'a sample'", name="currency_names")
    prompts = []

    def model(request):
        said = request.messages.last.text
        if request.preamble.tools:
            return (
                call("tool_wizard", request="currency rate", url=api.url) if said == "go" else said
            )
        prompts.append(said)
        question = {"id": "base", "question": "Against what?", "options": ["USD", "GBP"]}
        drafts = {"questions": [question]}, {**rate_tool(api), "code": "def run(:"}, rate_tool(api)
        return f"Here [1]:\n```json\n{json.dumps(drafts[len(prompts) - 1])}\n```"

    result = runtime.run(scripted(model, repeat_last=True, tools=SMITH), "go", id="r")
    assert [item.kind for item in result.pending] == ["question"]
    assert runtime.answer("r", answers={"base": "doubloons"}).pending[0].tool == "http_request"
    result = runtime.approve("r")
    assert json.loads(result.output)["verification"]["passed"]
    for wanted in ("GET /rate", '"name": "currency"', "60 calls a minute", "a sample"):
        assert wanted in prompts[0]
    assert "doubloons" in prompts[1] and "code, line 1" in prompts[2]
    installed = registry.find(runtime.store, "rate").installed
    source = installed.definition.source
    assert (source.url, source.licence) == (f"{api.url}/openapi.json", "CC0")
    assert (installed.model_calls, runtime.replay("r").diverged) == (4, None)


def test_two_runs_race_for_one_name_and_the_loser_is_asked(runtime, monkeypatch):
    both_screened, real = threading.Barrier(2, timeout=20), changes.install

    def together(*arguments):
        both_screened.wait()
        return real(*arguments)

    agents = {n: scripted(constant(n), call("answer"), "Done.", tools=SMITH) for n in (1, 2)}
    with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setattr(changes, "install", together)
        results = dict(
            zip(agents, pool.map(lambda n: runtime.run(agents[n], "go"), agents), strict=True)
        )
    winner, loser = sorted(results, key=lambda n: results[n].status)
    assert (results[winner].status, results[loser].status) == ("success", "waiting")
    (pending,) = results[loser].pending
    assert (pending.tool, "replaces revision" in pending.reason) == ("tool_install", True)
    assert runtime.call_tool("answer", {}).output == winner
    assert runtime.approve(results[loser].run_id).status == "success"
    assert runtime.call_tool("answer", {}).output == loser
    assert results_seen(agents[loser])[-1] == str(loser)
    assert runtime.replay(results[loser].run_id).diverged is None


def test_an_approval_replaces_only_the_revision_that_it_named(install, runtime):
    install("def run():\n    return 1", name="answer")
    agent = scripted(constant(2), "Done.", tools=SMITH)
    assert runtime.run(agent, "go", id="r").status == "waiting"
    newer = install("def run():\n    return 3", name="answer")["revision"]
    assert newer[:12] in runtime.approve("r", agent=agent).pending[0].reason
    assert runtime.reject("r").status == "success"
    assert runtime.call_tool("answer", {}).output == 3


def test_an_identical_install_changes_nothing_and_asks_nobody(runtime):
    agent = scripted(constant(1), constant(1), "Done.", tools=SMITH)
    assert runtime.run(agent, "go").status == "success"
    assert [json.loads(t)["outcome"] for t in results_seen(agent)] == ["installed", "unchanged"]
    assert len(runtime.store.read("tool:answer")) == 1


def test_a_model_is_told_what_is_wrong_with_its_definition(runtime):
    own = tool(lambda: 1, name="mine")
    faults = constant("("), constant(1, name="code_read"), constant(1, name="Mine")
    agent = scripted(faults, "Done.", tools=[*SMITH, own])
    runtime.run(agent, "go")
    for seen, wanted in zip(results_seen(agent), ["line 2", "built-in", "of its own"], strict=True):
        assert seen.startswith("Error") and wanted in seen
    assert registry.names(runtime.store) == []


def test_later_runs_start_with_installed_tools_and_children_search(install, runtime):
    install("def run():\n    return 7", name="tax_rate", description="Sales tax.")
    install("def run():\n    return 0", name="vat", description="A tax on value.")
    later = scripted(call("tax_rate"), call("tool_search", query="sales tax"), "Ok", tools=SMITH)
    runtime.run(later, "go")
    assert later.model.requests[0].preamble.tools[-1].parameters["properties"] == {}
    value, found = map(json.loads, results_seen(later))
    assert (value, [(m["name"], m["score"]) for m in found]) == (7, [("tax_rate", 25), ("vat", 10)])

    child = scripted(call("tool_search", query="VAT"), call("vat"), "Ok", name="kid", tools=SMITH)
    runtime.run(scripted(call("kid", prompt="go"), "Ok", tools=[child.as_tool()]), "go")
    source, value = map(json.loads, results_seen(child))
    assert ("return 0" in source[0]["code"], value) == (True, 0)

    other = scripted(call("vat"), "Ok")
    runtime.run(other, "go")
    assert "there is no tool" in results_seen(other)[0]


def test_verification_tells_of_results_that_differ_and_of_model_calls(install, monkeypatch):
    def verified(code, **fields):
        report = install(code, **{"examples": [{}], **fields})["verification"]
        return report["passed"], report["agree"], report["model_free"]

    assert verified("import random\ndef run():\n    return random.random()") == (False, False, True)
    assert verified("def run():\n    return 1 / 0") == (False, False, True)
    wrong = [{"arguments": {}, "expected": 2}]
    assert verified("def run():\n    return 1", examples=wrong) == (False, True, True)
    monkeypatch.setenv("STEADRUN_MODEL", "fake")
    asking = "def run():\n    return ask_model('hi')"
    assert verified(asking, uses_model="always") == (True, True, False)


def test_a_model_call_is_a_child_run_under_a_stated_condition(install, cli, runtime):
    code = "def run():\n    return ask_model('Is it spam?')"
    install(code)
    assert "uses_model" in runtime.call_tool("probe", {}, model="fake").error.message
    install(code, uses_model="to judge a text")
    assert "--model" in runtime.call_tool("probe", {}).error.message
    result = runtime.call_tool("probe", {}, model="fake", id="r")
    assert result.output.endswith("Is it spam?") and result.usage.model_calls == 1
    assert "model_requested" not in kinds(runtime, "r")
    assert events_of(runtime, "r~1", "run_started")[0].profile.tools == ()
    shown = cli("tools", "show", "probe", "--json").json
    assert (shown["model_calls"]["use"], shown["data_goes_to"]) == (1, ["model"])


def test_a_model_call_gives_text_even_to_an_agent_whose_answer_has_a_shape(install, runtime):
    install("def run():\n    return [ask_model('Well?')]", uses_model="always")

    def model(request):
        if not request.preamble.tools:
            return '{"reply": "yes"}'
        return '{"n": 1}' if request.turn else call("probe")

    shape = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    agent = scripted(model, repeat_last=True, tools=SMITH, output=shape)
    assert (runtime.run(agent, "go").output, results_seen(agent)) == ({"n": 1}, ['["yes"]'])


def test_the_preset_has_the_tools(runtime):
    assert runtime.run("toolsmith", "hi", id="r", model="fake").status == "success"
    names = {spec.name for spec in events_of(runtime, "r", "run_started")[0].profile.tools}
    assert names >= {"tool_search", "tool_wizard", "tool_install", "http_fetch", "user_ask"}
    assert runtime.run(Agent(model="fake", tools=["tool"]), "hi").status == "success"
