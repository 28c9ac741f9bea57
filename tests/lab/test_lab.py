import io
import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from steadrun.flows.advisors import Advice
from steadrun.flows.assessment import REASONS
from steadrun.lab.choices import Choices
from steadrun.lab.evaluation import Row, report_on
from steadrun.lab.manifests import Scenarios, Texts
from steadrun.profiles.root import PACKAGED, Root
from support.shell import write
from support.vendor import completion

ROOT = Root((PACKAGED,), None)
AUTO = "lab", "--auto", "--model", "fake"
TITLES = "Write five blog titles for a keyword"
ARTIFACTS = """
    design-events.ndjson designed-flow.html designed-flow.md designed-flow.yml diagnostics.ndjson
    execution-timing.json next-prompt.md result.json self-review.json timeline.ndjson
"""
WITHOUT_RAY = """
from steadrun import Runtime
from steadrun.cli.main import main
from steadrun.scheduler.backends import LocalBackend
Runtime._backend = lambda self: LocalBackend()
main()
"""


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_auto_works_offline_and_leaves_every_artifact(cli):
    outcome = cli(*AUTO, "--skill", "flow-designer", "--requirement", TITLES)
    (folder,) = filter(Path.is_dir, Path("output/labs").iterdir())
    assert (outcome.code, sorted(os.listdir(folder))) == (0, ARTIFACTS.split())
    assert "mock_model" in outcome.out and "warning: synthetic_sample" in outcome.err
    result = json.loads((folder / "result.json").read_text())
    assert result["assessment"]["status"] == "uncertain"
    assert "mock" in result["assessment"]["reasons"][0]["message"]
    own = [it for it in lines_of(folder / "timeline.ndjson") if it["run_id"] == result["run_id"]]
    assert own == cli("events", result["run_id"]).lines
    assert lines_of(folder / "design-events.ndjson")[-1]["snapshot"] == result["output"]["flow"]
    timing = json.loads((folder / "execution-timing.json").read_text())
    assert timing["trials"]["sample 1"]["order"] == ["input", "list", "result"]
    assert json.loads((folder / "self-review.json").read_text())["source"] == "rules"
    assert (
        "exactly 5 items" in cli("flow", "run", folder / "designed-flow.yml", "--model", "fake").out
    )

    prompt = "--prompt", folder / "next-prompt.md"
    again = cli("lab", "--last", "--auto", "--language", "KO", *prompt, "--json").json
    assert "모의 모델" in again["self_review"]["weaknesses"][0]
    assert f"Requirement: {TITLES}" in Path(again["folder"], "designed-flow.yml").read_text()


def test_auto_stops_when_nothing_is_fulfilled_and_for_an_approval(cli, mail):
    job = "--requirement", "Read my email and answer it", "--json"
    stopped = cli(*AUTO, *job)
    assert (stopped.code, stopped.json["assessment"]["status"]) == (1, "not-fulfilled")
    assert "Proposed block: email-send" in stopped.err
    assert not Path(stopped.json["folder"], "self-review.json").exists()
    waiting = cli(*AUTO, *job, "--blocks", mail, "--id", "../r")
    assert (waiting.code, Path("sent.txt").exists()) == (3, False)
    assert Path(waiting.json["folder"]).parent == Path("output/labs")
    cli("approve", "../r")
    done = cli("lab", "--last", "--auto", "--id", "../r", "--json")
    assert (done.code, done.json["folder"]) == (0, waiting.json["folder"])


def test_a_models_review_and_prompt_are_used(vendor, cli, monkeypatch):
    lists = {"strengths": ["s"], "weaknesses": [], "improvements": []}
    review = {"summary": "Fine.", **lists, "recommended_prompt_focus": "Tone"}
    prompt = {"title": "T", "summary": "S", "prompt": "Be ```warm```.", "usage_notes": []}
    task = {"id": "a", "description": "Summarize it", "capabilities": [], "depends_on": []}
    vendor.answers(*(completion(json.dumps(it)) for it in ({"tasks": [task]}, review, prompt)))
    monkeypatch.setattr(sys, "stdin", io.StringIO("warmer\nn\n"))
    flags = "--mode", "run", "--language", "en", "--provider", "openai-chat", "--model", "big"
    job = "--skill", "flow-preflight-validator", "--requirement", "Summarize a text"
    report = cli("lab", *flags, *job, "--json").json
    assert (report["self_review"], report["next_prompt"]) == (review, prompt)
    assert report["assessment"]["status"] == "fulfilled"


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--model fake", "--requirement"),
        ("--requirement x", "no model is set"),
        ("--model fake --requirement a\udcff", "--requirement is not UTF-8"),
        ("--model fake --requirement ...", "the request is empty"),
        ("--last", "nothing to reuse"),
        ("--skill flow-desiner", "did you mean 'flow-designer'"),
        ("--language fr", "en, ko"),
        ("--provider gemini --model openai:x", "not a model of"),
    ],
)
def test_bad_flags_get_one_line(cli, flags, told):
    cli("lab", "--auto", *flags.split()).assert_refused(told)


def test_flags_override_the_last_settings_with_what_belongs_to_them():
    last = Choices(
        provider="openai", model="openai:a", lite_model="openai:b", requirement="x", sample="s"
    )
    assert Choices(model="c").over(last).with_full_models() == last.but(model="openai:c")
    assert Choices(model="fake", requirement="y").over(last) == Choices(
        model="fake", requirement="y"
    )


def test_every_manifest_states_its_version_owner_and_scope(cli):
    listed = [row for row in cli("resources", "--json").json if row["kind"] == "manifests"]
    assert sorted(row["name"] for row in listed) == ROOT.names("manifests")
    assert all(all(row.values()) for row in listed)


def test_each_language_has_every_text():
    english, korean = Texts.of(ROOT).languages.values()
    assert english.keys() == korean.keys()
    assert {
        f"{part}.{code}" for code in REASONS for part in ("weakness", "improvement")
    } <= english.keys()


@pytest.mark.parametrize(
    ("locale", "dialogue"),
    [
        (
            "en_US.UTF-8",
            {
                "> 1. en": "",
                "> 1. run": "\x1b[B\x1b[A",
                "needs no key": "\x1b[A",
                "flow-designer": "9\x1b[B",
                "Requirement: ": "Summarize a text",
                "Your feedback": "Shorter, [b]please",
                "Run again": "n",
            },
        ),
        (
            "ko_KR.UTF-8",
            {
                "> 2. ko": "",
                "어드바이저 평가": "",
                "제공자": "\x1b[A",
                "스킬\x1b": "1",
                "요구 사항: ": "글을 요약해줘",
                "피드백": "더 짧게",
                "다시 실행할까요": "",
            },
        ),
    ],
)
def test_the_menus_on_a_real_terminal(locale, dialogue):
    ours, theirs = pty.openpty()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env = {**os.environ, "LC_ALL": locale, "PYTHONUTF8": "1", "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([sys.executable, "-c", WITHOUT_RAY, "lab"], env=env, **ends) as lab:
        try:
            seen = b""
            for awaited, answer in dialogue.items():
                while awaited.encode() not in seen:
                    assert select.select([ours], [], [], 60)[0], seen.decode()
                    seen += os.read(ours, 65536)
                seen = seen.partition(awaited.encode())[2]
                os.write(ours, f"{answer}\n".encode())
            assert lab.wait(60) == 0
        finally:
            lab.kill()
            os.close(ours)
            os.close(theirs)
    (prompt,) = Path("output/labs").glob("*/next-prompt.md")
    assert list(dialogue.values())[-2] in prompt.read_text()
    skill = "node-config-designer" if locale.startswith("en") else "flow-preflight-validator"
    assert skill in prompt.read_text()


def test_without_a_terminal_the_menus_take_numbers_and_names(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n9\n1\nFAKE\n1\nSummarize a text\n\nn\n"))
    outcome = cli("lab")
    assert (outcome.code, "from 1 to 2" in outcome.err) == (0, True)


def test_an_evaluation_reports_its_change_since_the_last(vendor, cli, monkeypatch):
    scenarios = (PACKAGED / "manifests/advisor-scenarios.yml").read_text().splitlines()[:10]
    own = write("own/manifests/advisor-scenarios.yml", "\n".join(scenarios))
    monkeypatch.setenv("STEADRUN_RESOURCES", str(own.parents[1]))
    first = cli(*AUTO, "--mode", "evaluate", "--json").json["evaluation"]
    assert (first["verdict"], first["mock"], first["change"]) == ("unsuitable", True, None)
    vendor.answers(
        *(completion(json.dumps({"choice": it, "confidence": 1})) for it in ("list", "json"))
    )
    second = cli(*AUTO, "--mode", "evaluate", "--lite-model", "openai-chat:small", "--json").json
    report = second["evaluation"]
    assert (report["model"], report["verdict"]) == ("openai-chat:small", "suitable")
    assert report["change"]["figures"]["fallback_rate"] == -1
    assert "Last time: unsuitable" in Path(second["folder"], "advisor-evaluation.md").read_text()


@pytest.mark.parametrize(
    ("marks", "slowest", "verdict", "latency"),
    [
        ("+" * 12 + "-" * 3 + "?" * 5, 1, "suitable", "ok"),
        ("+" * 14 + "?" * 6, 6, "borderline", "warning"),
        ("+" * 6 + "-" * 4 + "?" * 10, 30, "borderline", "high-risk"),
        ("+" * 11 + "-" * 9, 1, "unsuitable", "ok"),
        ("+" * 9 + "!" * 11, 1, "unsuitable", "ok"),
        ("!" * 20, 1, "inconclusive", "ok"),
    ],
)
def test_the_verdict_follows_the_thresholds(marks, slowest, verdict, latency):
    """A mark is right, wrong, unsure or an error."""
    cases = Scenarios.of(ROOT)
    case, rows = cases.scenarios[0], []
    for number, mark in enumerate(marks):
        fallback = {"?": "low_confidence", "!": "error"}.get(mark)
        choice, source = "text" if mark == "-" else case.expected, "rules" if fallback else "model"
        advice = Advice(advisor=case.advisor, choice=choice, source=source, fallback=fallback)
        rows.append(
            Row(scenario=case, advice=advice, by_rule="", seconds=slowest if number < 2 else 1)
        )
    report = report_on(rows, cases, "m")
    assert (report.verdict, report.latency) == (verdict, latency)
