import json
import random
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from steadrun import Runtime, SetupError
from steadrun.evals import Case, cases_from_runs, load_cases
from steadrun.evals.intervals import interval, p_value, t_interval
from support.runs import scripted
from support.serving import TOKEN, serving
from support.shell import write

AGENT = """
import os
from steadrun import Agent
from steadrun.testing import ScriptedModel

def reply(request):
    said = request.messages.last.text
    return "wrong" if int(said[-1]) < int(os.environ.get("BROKEN", 0)) else said

agent = Agent("echo", model=ScriptedModel(reply))

def short(case, result):
    return len(result.output) < int(case.metadata["most"])
"""


@pytest.mark.parametrize("count", [2, 3, 4, 7, 30, 501])
def test_intervals_and_tests_agree_with_scipy(count):
    from scipy import stats

    dice = random.Random(count)
    before, after = ([dice.random() for _ in range(count)] for _ in range(2))
    changes = [new - old for old, new in zip(before, after, strict=True)]
    paired = stats.ttest_rel(after, before)
    assert t_interval(changes) == pytest.approx(tuple(paired.confidence_interval()))
    assert p_value(changes) == pytest.approx(paired.pvalue)
    low, high = stats.ttest_1samp(before, 0).confidence_interval()
    assert interval(before) == pytest.approx((max(low, 0), min(high, 1)))
    for passed in {0, 1, count // 3, count}:
        test = stats.binomtest(passed, count)
        marks = [1] * passed + [0] * (count - passed)
        assert interval(marks) == pytest.approx(
            tuple(test.proportion_ci(method="wilson")), abs=1e-9
        )
        assert p_value([2 * it - 1 for it in marks] + [0] * 5) == pytest.approx(test.pvalue)


def test_repeats_of_one_case_do_not_narrow_the_interval(runtime):
    scores = (
        runtime.evaluate(scripted("a"), [Case("a", "Go.", "a")], repeat=times).scores["equals"]
        for times in (1, 5)
    )
    assert len({(it.low, it.high) for it in scores}) == 1


@pytest.mark.parametrize(
    "content",
    [
        'id,prompt,expected\n7,"Blå, ""b""\nc",007\n',
        '\ufeffID;Prompt; Expected ;\r\n\r\n7;"Blå, ""b""\r\nc";007;\r\n;;;\r\n',
        'sep=;\n;;\nid;prompt;expected\n7;"Blå, ""b""\nc";007',
        'expected\tprompt\tid\r007\t"Blå, ""b""\rc"\t7\r',
        '\ufeff\r\n{"ID": 7, "Prompt": "Blå, \\"b\\"\\nc", "expected": "007"}\r\n\r\n',
    ],
)
def test_a_file_gives_the_same_cases_however_it_was_saved(content):
    (path := Path("cases.jsonl" if "{" in content else "cases.CSV")).write_bytes(content.encode())
    assert load_cases(path) == [Case("7", 'Blå, "b"\nc', "007")]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", b"question,answer\na,b", 'no column named "prompt"'),
        ("a.csv", b"prompt,expected\na,b,c", "line 2 has a cell under no heading"),
        ("a.csv", b'prompt,expected\n"a,b', "line 2: unexpected end"),
        ("a.csv", b"prompt,Prompt\na,b", "two columns"),
        ("a.csv", b"prompt,expected\n,b", 'line 2 has no "prompt"'),
        ("a.csv", "prompt\nblå".encode("cp1252"), "UTF-8"),
        ("a.csv", b"prompt,variables\na,b", "not JSON"),
        ("a.jsonl", b'{"prompt": "a", "calls": 1}', "line 1: case '1'.*calls"),
        ("a.jsonl", b"[1]", "must be an object"),
    ],
)
def test_a_bad_file_names_the_cause(name, content, problem):
    Path(name).write_bytes(content)
    with pytest.raises(SetupError, match=problem):
        load_cases(name)


def test_a_baseline_tells_noise_from_a_change_and_leads_to_diff(cli, monkeypatch):
    write("bot.py", AGENT)
    write("cases.csv", "prompt,expected,most\n" + "".join(f"n{n},n{n},9\n" for n in range(10)))
    command = "eval", "cases.csv", "--agent", "bot.py", "--scorer", "equals"
    first = cli(*command, "--scorer", "bot.py:short", "--name", "main", "--min", "1", "--json")
    assert (first.code, first.json["scores"]["short"]["mean"]) == (0, 1)
    write("main.json", first.out)
    monkeypatch.setenv("BROKEN", "1")
    slip = cli(*command, "--baseline", "main.json")
    assert (slip.code, "within noise" in slip.out) == (0, True)
    assert cli(*command, "--min", "equals=0.95").code == 1
    monkeypatch.setenv("BROKEN", "7")
    fall = cli(*command, "--baseline", "main", "--json", "--junit", "out/r.xml")
    change = fall.json["comparison"]["scores"]["equals"]
    assert (fall.code, change["mean"], change["within_noise"]) == (1, -0.7, False)
    assert [it["case"] for it in change["worse"]] == list("1234567")
    assert "wrong" in cli(*shlex.split(change["worse"][0]["diff"])[1:]).out
    assert ElementTree.parse("out/r.xml").find("testsuite").get("failures") == "8"
    write("cases.csv", "prompt,expected\nn9,n9\n")
    assert "nothing was compared" in cli(*command, "--baseline", "main").err
    cli(*command, "--baseline", "mian").assert_refused("mian")
    cli(*command, "--min", "90").assert_refused("from 0 to 1")
    cli(*command, "--scorer", "equal").assert_refused("equals")


def test_users_text_stays_text(runtime):
    text = "<script>alert(1)</script> ]]> \x1b[2J &amp;"
    report = runtime.evaluate(scripted(text, name="<i>"), [Case("<b>", "Go.", "a")])
    page = report.to_html()
    assert not any(tag in page for tag in ("<script", "<b>", "<i>")) and "<svg" in page
    shown = ElementTree.fromstring(report.to_junit(1)).find("*/testcase[@name='<b>']/system-out")
    assert shown.text.endswith(text.replace("\x1b", "\ufffd"))
    assert json.loads(report.to_json())["rows"][0]["output"] == text


def test_from_a_bad_answer_to_a_failing_case(cli):
    write("bot.py", AGENT)
    for run_id in "r1", "r2":
        cli("run", f"say {run_id}", "--agent", "bot.py", "--id", run_id)
    assert cli("score", "r2", "thumbs", "0", "--json").json["scores"] == {"thumbs": 0}
    assert [it["run_id"] for it in cli("list", "--score", "thumbs=0", "--json").json] == ["r2"]
    case = json.loads(cli("cases", "--score", "thumbs=0").out)
    write("cases.jsonl", json.dumps(case))
    assert cli("eval", "cases.jsonl", "--agent", "bot.py", "--min", "1").code == 0
    write("cases.jsonl", json.dumps(case | {"expected": "better"}))
    assert cli("eval", "cases.jsonl", "--agent", "bot.py", "--min", "1").code == 1
    assert len(cli("list", "--json").json) == 2


def test_scores_and_recorded_cases_through_a_server():
    with serving(scripted("ok")) as http, Runtime(server=http.url, token=TOKEN) as runtime:
        runtime.run("agent", "go", "r")
        assert runtime.score("r", "thumbs", 0, by="ann").scores == {"thumbs": 0}
        assert [it.expected for it in cases_from_runs(runtime, score="thumbs<1")] == ["ok"]
        assert runtime.list(score="thumbs=1") == []
        assert runtime.fork("r", 1, recorded_tools=True).output == "ok"
