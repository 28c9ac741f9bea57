"""A summary never misstates a failure. `outputs/` holds what the real programs printed."""

import os
import sys
from pathlib import Path

import pytest

from steadrun.tools.output.compression import compress
from steadrun.tools.terminal.actions import terminal_exec
from steadrun.tools.terminal.allowlist import behind_launchers
from support.shell import write

OUTPUTS = {
    path.stem: path.read_text("utf-8") for path in Path(__file__).with_name("outputs").iterdir()
}
PASSING = {
    "go": "ok  \tshop/p{}\t0.1s\n",
    "cargo": "test fine{} ... ok\n",
    "cargo-build": "   Compiling crate{} v1.0.0\n",
    "jest": "PASS p{}.test.js\n",
    "vitest": " \u2713 p{}.test.js (1 test) 3ms\n",
    "ava": "  \u2714 fine {}\n",
    "eslint": "> script {}\n",
}
CASES = [
    ("go", "go test ./...", ["2 failed, 301 passed", "got 3, want 4", "cannot use", "rows 42"]),
    ("cargo", "cargo test", ["1 failed, 1 passed", "src/lib.rs:1:42", " right: 4", "rows 42"]),
    ("cargo-build", "cargo test", ["1 error, 0 warnings", "expected `u8`, found `&str`"]),
    ("jest", "npx --yes jest", ["Tests: 1 failed", '"x  y",', "'./nowhere'", "rows 42"]),
    ("vitest", "npm test", ["Tests 1 failed", '"x  y",', "'./nowhere'", "rows 42"]),
    ("ava", "npx ava", ["1 test failed", "'x  y',", "a.test.mjs:2", "rows 42"]),
    ("eslint", "pnpm exec eslint .", ["3 errors, 1 warning", "'y' is not defined", "Parsing"]),
]


def summary(command, output, context):
    return compress(behind_launchers(command.split()), output, "Exit code 1.", context).text


def among_passes(name):
    return "".join(map(PASSING[name].format, range(300))) + OUTPUTS[name]


@pytest.mark.parametrize(("name", "command", "wanted"), CASES, ids=[case[0] for case in CASES])
def test_each_failure_stays_and_so_does_another_programs(context, name, command, wanted):
    text = summary(command, among_passes(name), context)
    assert "[summary" in text and len(text) < 1500 and all(part in text for part in wanted), text
    assert "Segmentation fault" in summary(
        command, f"{among_passes(name)}Segmentation fault", context
    )


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("go", "go test -v ./..."),
        ("go", "go test -cover"),
        ("cargo", "cargo test -- --nocapture"),
        ("jest", "npm test -- --verbose"),
        ("vitest", "npx vitest run --reporter=verbose"),
    ],
)
def test_a_command_that_asks_for_more_gets_no_summary(context, name, command):
    assert "[summary" not in summary(command, among_passes(name), context)


def test_a_command_that_failed_is_never_summed_up_as_passing(context):
    passes = "".join(map(PASSING["go"].format, range(20)))
    assert "[summary" not in summary("go test ./...", f"{passes}signal: killed", context)


def test_a_lint_script_of_two_programs_loses_neither(context):
    tsc = "a.ts(2,33): error TS2322: Type 'A' is not assignable.\n  Types of 'id' differ.\n"
    text = summary("npm run lint", tsc + OUTPUTS["eslint"], context)
    assert all(part in text for part in ("TS2322", "Types of 'id' differ", "no-undef"))
    assert "1 error, 0 warnings" not in text


def test_a_launcher_hides_no_command():
    command = "uv run --with x --frozen python -m pytest -q"
    assert behind_launchers(command.split()) == ["pytest", "-q"]


@pytest.mark.parametrize(
    ("body", "flags", "wanted"),
    [
        ('assert "a  b" == "a b"', "", "+ a  b"),
        ('print("rows", 6 * 7); assert False', "", "rows 42"),
        ('print("rows", 6 * 7)', "-s", "rows 42"),
        ("pass", "--collect-only", "test_it"),
        ('{}["k"]', "--tb=native", "line 2"),
        ('{}["k"]', "-rN", "KeyError"),
        ('"""\n    >>> 6 * 7\n    41\n    """', "--doctest-modules", "Got:"),
    ],
    ids=["spaces", "captured", "dash-s", "collect-only", "native", "no-list", "doctest"],
)
def test_pytest_keeps_what_was_asked_for(
    project, context, sandboxed, monkeypatch, body, flags, wanted
):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    write("pytest.ini", "[pytest]\n")
    Path("test_own.py").write_text(f"def test_it():\n    {body}\n")
    command = f"python -m pytest --disable-plugin-autoload {flags} test_own.py"
    assert wanted in terminal_exec(command, context).text


@pytest.mark.parametrize(("name", "wanted"), [("go", "want 4"), ("cargo", "right: 4")])
def test_warnings_and_chatter_do_not_crowd_out_a_failure(context, name, wanted):
    chatter = "".join(f"warning: the thing numbered {n} is unused\n" for n in range(900))
    assert wanted in summary(f"{name} test", chatter + OUTPUTS[name] + chatter * 2, context)
