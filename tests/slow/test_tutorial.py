"""The tutorial's files and commands, as they stand on its page."""

import os
import re
import sys
from pathlib import Path

import pytest
from telemetry.conftest import collector  # noqa: F401

from support.shell import spawn, write

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


@pytest.mark.timeout(300)
def test_each_step_does_what_the_page_says(collector, monkeypatch):  # noqa: F811
    def blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)

    for code in blocks("python"):
        write(code.split()[1], code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    script = "echo ---\n".join(blocks("sh")).replace("http://localhost:4318", collector.url)
    with spawn(f"exec 2>&1\n{script}wait", program=["bash", "-c"]) as shell:
        said = shell.stdout.read().split("---\n")
    expected = [
        ["approval_requested"],
        ["in doubt"],
        ["Your teapot is refunded."],
        ["Shipped order 18, paid with 900 cents."],
        [],
        ["Passed.", "missed the record: refund", "Failed"],
    ]
    for output, phrases in zip(said, expected, strict=True):
        assert all(phrase in output for phrase in phrases) and "error:" not in output, said
    assert Path("refunds.txt").read_text() == "17: 2500\n"
    assert collector.named("execute_tool refund")
