"""One clear line, exit code 2, and nothing lost."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.shell import python, write

STORE = Path(".steadrun/store.sqlite")


@pytest.mark.parametrize(
    "arguments, told",
    [
        ([], ["no model is set", "openai-chat:NAME", "fake"]),
        (["--model", "nope:x"], ["unknown model 'nope:x'", "openai-chat:NAME"]),
        (["--model", "openai-chat:"], ["unknown model"]),
        (["--model", "openai-chat:m"], ["OPENAI_API_KEY"]),
        (["--agent", "nope"], ["cannot find the agent 'nope'", "file.py:name"]),
        (["--agent", "nope.py"], ["nope.py", "No such file"]),
        (["--agent", "no_such_module:agent"], ["No module named 'no_such_module'"]),
        (["--nope"], ["--nope"]),
    ],
)
def test_a_wrong_run_is_refused(cli, arguments, told):
    cli("run", "go", *arguments).assert_refused(*told)
    assert cli("list", "--json").json == []


@pytest.mark.parametrize(
    "variable, value",
    [("OPENAI_BASE_URL", "localhost:8000"), ("OPENAI_API_KEY", "key\nX-Injected: 1")],
)
def test_a_wrong_address_or_key_is_named_and_not_shown(vendor, cli, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    outcome = cli("run", "go", "--model", "openai-chat:m")
    outcome.assert_refused(variable)
    assert "Injected" not in outcome.err


@pytest.mark.parametrize(
    "source, name, told",
    [
        ("x = 1", "", "has no Agent"),
        ("a = Agent(); b = Agent()", "", "has several agents: use bad.py:a or bad.py:b"),
        ("a = Agent()", ":b", "has no Agent named 'b'"),
        ("def broken(", "", "SyntaxError"),
        ("raise SystemExit(0)", "", "SystemExit"),
        ("1 / 0", "", "ZeroDivisionError"),
        ("a = Agent(model='fake'); a.run('hi')", "", 'if __name__ == "__main__"'),
    ],
)
def test_a_bad_agent_file_is_refused(cli, source, name, told):
    write("bad.py", f"from steadrun import Agent\n{source}\n")
    cli("run", "go", "--model", "fake", "--agent", f"bad.py{name}").assert_refused(told)
    assert cli("list", "--json").json == []


@pytest.mark.parametrize(
    "command",
    [
        "show",
        "events",
        "replay",
        "resume",
        "approve",
        "reject",
        "cancel",
        "resolve --retry",
        "fork --at 1",
    ],
)
def test_an_unknown_run_is_named(cli, command):
    cli(*command.split(), "nope").assert_refused("no run 'nope'")
    cli("run", "go", "--model", "fake")
    cli(*command.split(), "nope").assert_refused("no run 'nope'")


@pytest.mark.parametrize("edit", ["{", "[]", "null", '{"cents": NaN}', '{"cents": "lots"}'])
def test_a_bad_edit_leaves_the_call_pending(cli, shop, edit):
    cli("run", "go", "--agent", shop, "--id", "r")
    cli("approve", "r", "--edit", edit).assert_refused()
    assert cli("show", "r", "--json").json["status"] == "waiting"


def overwrite(content):
    return b"this is no database" * 100


def truncate(content):
    return content[: len(content) // 3]


def scramble(content):
    return content[:4096] + b"\xff" * (len(content) - 4096)


@pytest.mark.parametrize("damage", [overwrite, truncate, scramble])
@pytest.mark.parametrize("command", ["list", "show r", "resume r", "run go --model fake"])
def test_a_corrupt_store_is_named_and_left_as_it_is(cli, damage, command):
    cli("run", "go", "--model", "fake", "--id", "r")
    STORE.write_bytes(damaged := damage(STORE.read_bytes()))
    cli(*command.split()).assert_refused("store.sqlite", "corrupt")
    assert STORE.read_bytes() == damaged


def test_one_unreadable_run_is_named_and_spares_the_others(cli):
    for run_id in ("good", "bad"):
        cli("run", "go", "--model", "fake", "--id", run_id)
    with closing(sqlite3.connect(STORE)) as database, database:
        database.execute("UPDATE events SET state = 'x' WHERE originator_id = 'run:bad'")
    cli("show", "bad").assert_refused("event 1 of run:bad is corrupt")
    assert (cli("show", "good").code, cli("run", "go", "--model", "fake").code) == (0, 0)


@pytest.mark.parametrize("store", ["folder", "file/below", "mysql://host/db"])
def test_a_store_that_cannot_be_one_is_refused(cli, monkeypatch, store):
    os.mkdir("folder")
    Path("file").touch()
    monkeypatch.setenv("STEADRUN_STORE", store)
    cli("run", "go", "--model", "fake").assert_refused(store.partition(":")[0])


# Root ignores file modes, so the child gives up that power first.
WITHOUT_OVERRIDE = """
import ctypes, os, sys
if os.getuid() == 0:
    ctypes.CDLL(None).prctl(24, 1)  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE
os.execv(sys.executable, [sys.executable, "-m", "steadrun", *sys.argv[1:]])
"""


@pytest.mark.parametrize("folder_too", [False, True])
def test_a_read_only_store_is_named_and_loses_nothing(cli, shop, folder_too):
    cli("run", "go", "--agent", shop, "--id", "r")
    STORE.chmod(0o444)
    STORE.parent.chmod(0o555 if folder_too else 0o755)
    for command in ("run go --model fake", "approve r"):
        python("-c", WITHOUT_OVERRIDE, *command.split()).assert_refused("read-only")
    STORE.parent.chmod(0o755)
    for path in STORE.parent.iterdir():
        path.chmod(0o755)
    assert cli("approve", "r").code == 0


def test_reading_commands_never_import_ray(cli, shop):
    cli("run", "go", "--agent", shop, "--id", "r")
    script = """
import sys
from steadrun.cli.main import exit_code
commands = ["list", "show r", "events r", "replay r", "replay r --agent shop.py", "cancel r"]
print([exit_code(command.split()) for command in commands], {"ray", "openai"} & set(sys.modules))
"""
    assert python("-c", script).out.splitlines()[-1] == "[0, 0, 0, 0, 0, 0] set()"


def test_a_script_that_parses_arguments_on_import_is_told_where_to(cli, shop):
    assert cli("run", "go", "--agent", shop, "--id", "r").code == 3
    parsing = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--x', required=True)"
    shop.write_text(f"{parsing}\np.parse_args([])\n{shop.read_text()}")
    refused = cli("approve", "r")
    assert (refused.code, cli("show", "r", "--json").json["status"]) == (2, "waiting")
    assert (
        "parses arguments, it is given this program's: put that under `if __name__" in refused.err
    )


@pytest.mark.parametrize("flags", [[], ["--retry", "--fail"]])
def test_resolve_names_its_verdicts(cli, flags):
    cli("resolve", "r", *flags).assert_refused("--result TEXT, --retry and --fail")
