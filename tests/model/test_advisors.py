import json
from pathlib import Path

import pytest

from support.shell import spawn

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]


def test_the_evaluation_reports_on_a_real_model_however_it_does(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    with spawn("lab", "--auto", "--mode", "evaluate", "--model", "ollama:smol") as lab:
        print(*lab.communicate())
    (path,) = Path("output/labs").glob("*/advisor-evaluation.json")
    report = json.loads(path.read_text())
    assert (lab.returncode, report["model"], report["mock"]) == (0, "ollama:smol", False)
    assert any(row["advice"]["confidence"] is not None for row in report["rows"])
    assert report["figures"]["p95_seconds"] > 0
