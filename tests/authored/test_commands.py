"""`steadrun tools`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

ADD_TAX = """\
name: add_tax
description: Add sales tax to a price.
parameters: {type: object, properties: {cents: {type: integer}}, required: [cents]}
code: |
  def run(cents):
      return {"total": cents * 120 // 100}
"""


def put(cli, text, *options):
    Path("tool.yaml").write_bytes(text.encode())
    return cli("tools", "install", "tool.yaml", *options)


def total(cli, name="add_tax"):
    return cli("tools", "call", name, '{"cents": 100}', "--json").json["output"]["total"]


def test_install_replace_and_roll_back(cli, monkeypatch):
    monkeypatch.setenv("STEADRUN_MODEL", "openai:has-no-key")
    monkeypatch.setenv("STEADRUN_LITE_MODEL", "openai:has-no-key")
    first = put(cli, ADD_TAX, "--json").json["revision"]
    put(cli, ADD_TAX.replace("120", "130")).assert_refused("--replace")
    assert total(cli) == 120
    for rate in ("130", "140"):
        assert put(cli, ADD_TAX.replace("120", rate), "--replace").code == 0
    assert (total(cli), total(cli, f"ADD_TAX@{first[:8]}")) == (140, 120)
    assert [cli("tools", "rollback", "add_tax").code or total(cli) for _ in range(3)] == [
        130,
        120,
        2,
    ]
    revisions = cli("tools", "show", "add_tax", "--json").json["revisions"]
    assert [one["current"] for one in revisions] == [True, False, False]
    cli("tools", "rollback", "add_tax", "--to", revisions[2]["revision"])
    assert total(cli) == 140
    assert revisions[2]["revision"][:12] in cli("tools", "list").out


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + ADD_TAX.replace("\n", "\r\n"),
        "\n" + ADD_TAX.replace("\n", "\n\n"),
        ADD_TAX.replace("name:", "Name:").replace("code:", "CODE:").rstrip(),
        json.dumps(
            {
                "code": 'def run(cents):\r\n    return {"total": cents * 120 // 100}',
                "parameters": {"required": ["cents"], "properties": {"cents": {"type": "integer"}}}
                | {"type": "object"},
                "description": "Add sales tax to a price.",
                "name": "add_tax",
            },
            indent="\t",
        ),
    ],
    ids=["BOM and CRLF", "blank lines", "letter case", "JSON"],
)
def test_a_file_saved_another_way_is_the_same_revision(cli, saved):
    put(cli, ADD_TAX)
    assert put(cli, saved, "--json").json["outcome"] == "unchanged"


def test_an_export_reinstalls_in_a_separate_home(cli, install, monkeypatch):
    code = 'def run():\n\treturn """é\x85 \n\n\u2028"""  '
    made = install(code, examples=[{}], source={"licence": "1.0"}, display={"title": "no"})
    exports = [cli("tools", "export", "probe", *options).out for options in ([], ["--json"])]
    monkeypatch.setenv("STEADRUN_HOME", "experiment")
    assert (cli("tools", "list", "--json").json, Path("experiment").exists()) == ([], False)
    assert [put(cli, text, "--json").json["revision"] for text in exports] == [made["revision"]] * 2


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{','.join([f'*{a}'] * 9)}]\n"
    for a, b in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("// 100}", "// }", "code, line 2"),
        ("return", "yield", "code, line 2"),
        ("def run", "def go", "define run"),
        ("run(cents)", "run(pence)", "'cents'"),
        ("type: integer", "type: whole", "parameters.properties.cents.type"),
        ("type: object", "type: array", "parameters.type"),
        ("type: integer", "$ref: '#/nowhere'", "$ref"),
        ("type: integer", "pattern: '(?=a)'", "pattern"),
        ("code:", f"display: {{a: {'[' * 99}{']' * 99}}}\ncode:", "64 levels"),
        ("add_tax", "Code_Read", "name: 'Code_Read' is the name of a built-in"),
        ("add_tax", "http_request", "built-in"),
        ("add_tax", "add tax", "name:"),
        ("description: Add sales tax to a price.\n", "", "description"),
        ("code:", "colour: red\ncode:", "colour"),
        ("code:", "examples: [{cents: many}]\ncode:", "examples.0: cents"),
        ("a price", "sk-0123456789abcdef", "secret("),
        ("required: [cents]}", "required: [", "line"),
        (ADD_TAX, "", "mapping"),
        (ADD_TAX, BOMB, "over the limit"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_definition_is_refused_by_field_or_line(cli, monkeypatch, old, new, named):
    monkeypatch.setenv("STEADRUN_SECRET_SHOP", "sk-0123456789abcdef")
    put(cli, ADD_TAX.replace(old, new)).assert_refused("tool.yaml", named)
    assert not Path(".steadrun").exists()


def test_bad_requests_get_one_line_and_start_no_run(cli):
    cli("tools", "show", "add_tax").assert_refused("no tool")
    put(cli, ADD_TAX)
    for words, named in [
        (["call", "other"], "Installed: add_tax"),
        (["call", "add_tax@zz"], "no single revision"),
        (["call", "add_tax", "{"], "not JSON"),
        (["call", "add_tax", "[]"], "object"),
        (["call", "add_tax", '{"cents": "x"}'], "cents"),
        (["call", "add_tax", f'{{"a": {"[" * 199}{"]" * 199}}}'], "64 levels"),
        (["install", "missing.yaml"], "cannot read"),
        (["grant", "add_tax", "everything"], "no target"),
        (["revoke", "add_tax", "read:a"], "no grant"),
    ]:
        cli("tools", *words).assert_refused(named)
    assert cli("list", "--json").json == []


def test_a_pattern_is_checked_without_backtracking(cli, install):
    text = {"type": "string", "pattern": "^(a+)+$"}
    install(
        "def run(text):\n    return 1", parameters={"type": "object", "properties": {"text": text}}
    )
    cli("tools", "call", "probe", json.dumps({"text": "a" * 64 + "!"})).assert_refused("match")
    assert cli("tools", "call", "probe", '{"text": "aa"}').code == 0


def test_the_authoring_tools_can_be_called_directly(cli):
    put(cli, ADD_TAX)
    found = cli("tools", "call", "tool_search", '{"query": "tax"}', "--json").json
    assert [match["name"] for match in found["output"]] == ["add_tax"]


def test_code_that_was_changed_in_the_store_is_not_run(cli):
    put(cli, ADD_TAX)
    with closing(sqlite3.connect(".steadrun/store.sqlite")) as database, database:
        database.execute("UPDATE events SET state = CAST(replace(state, '* 120', '* 999') AS BLOB)")
    cli("tools", "call", "add_tax", '{"cents": 1}').assert_refused("does not match its revision")
