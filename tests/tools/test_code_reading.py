import os
from dataclasses import replace
from pathlib import Path

import pytest

from steadrun.projections.past import Past, PastCall
from steadrun.projections.quota import Quota
from steadrun.testing import call
from steadrun.tools.code.actions import code_outline, code_read, code_search, code_structure
from steadrun.tools.results import ToolError
from support.shell import write

pytestmark = pytest.mark.usefixtures("project")

THIRTY = "".join(f"value_{n} = {n}\n" for n in range(1, 31))


def after(context, output, whole=True, compressed_through=0):
    seen = PastCall("c1", "code_read", {}, False, output.text, None, output.facts, whole, None)
    return replace(context, call_id="c2", _past=Past(seen, compressed_through))


@pytest.mark.parametrize("data", [b"a\n\nb\x0cc\n", b"\xef\xbb\xbfa\r\n\r\nb\x0cc"])
def test_lines_are_numbered_alike_however_the_file_was_saved(context, data):
    Path("f").write_bytes(data)
    assert code_read(context, "f").text == "f lines 1-3 of 3\n1|a\n2|\n3|b\x0cc"


@pytest.mark.parametrize(
    "path",
    [
        *("../outside.txt", "sub/../../outside.txt", "link", "up/outside.txt", "dangling"),
        *(".env", ".ENV", "sub/.env.local", "alias", ".git/config", ".Git/hooks/x"),
        *("node_modules/a.js", ".steadrun/store.sqlite", "data/store.sqlite", "ABSOLUTE"),
    ],
)
def test_no_action_reaches_outside_or_into_what_is_protected(play, project, monkeypatch, path):
    monkeypatch.setenv("STEADRUN_HOME", "data")
    for name in (".env", "sub/.env.local", ".git/config", "node_modules/a.js", "data/store.sqlite"):
        write(name, "private words\n")
    links = {"link": "../outside.txt", "up": "..", "alias": ".env", "dangling": "../new.txt"}
    for name, target in links.items():
        os.symlink(target, name)
    path = path.replace("ABSOLUTE", str(project.parent / "outside.txt"))
    *refusals, found, tree = play(
        [
            call("code_read", path=path),
            call("code_outline", path=path),
            call("code_structure", directory=path),
            call("code_write", path=path, content="x", create_directories=True),
            call("code_edit", path=path, old="private", new="x"),
            call("code_delete", path=path),
            call("code_move", path=path, new_path="moved"),
            call("code_search", patterns=["private"]),
            call("code_structure"),
        ]
    )
    if path.startswith("node_modules"):  # A dependency can be read, and no more.
        assert "private words" in refusals[0] and "declarations" in refusals[1]
        del refusals[:2]
    assert all("outside the project" in text or "is protected" in text for text in refusals)
    assert (found, tree) == ("No matches.", "./\n  sub/")
    assert not (project.parent / "new.txt").exists()


def test_what_is_not_text_gets_a_clear_error_and_spoils_no_batch(play):
    Path("image").write_bytes(b"GIF89a\0\0")
    Path("latin").write_bytes("café".encode("latin-1"))
    with open("huge", "wb") as file:
        file.truncate(5_000_000_000)
    os.mkfifo("pipe")
    write(".env.example", "KEY=\n")
    batch, folder, nul = play(
        call("code_read", file_paths=["image", "latin", "huge", "pipe", ".env.example"]),
        call("code_read", path="."),
        call("code_read", path="a\0b"),
    )
    problems = ["image is binary", "not UTF-8", "too large", "not a regular file", "1|KEY="]
    assert all(p in part for p, part in zip(problems, batch.split("\n\n"), strict=True))
    assert "is a directory" in folder and "not a valid path" in nul


def test_a_reread_says_unchanged_or_gives_a_diff_but_unseen_lines_come_as_text(play):
    file = write("f.py", THIRTY)

    def change_then_read(_):
        file.write_text(THIRTY.replace("= 15", "= 'new'"))
        return call("code_read", path="f.py")

    _, inside, whole, again, diff, last = play(
        call("code_read", path="f.py", start_line=5, max_lines=6),
        call("code_read", path="f.py", start_line=6, end_line=10),
        call("code_read", path="f.py"),
        call("code_read", path="./f.py"),
        change_then_read,
        call("code_read", path="f.py", end_line=20),
    )
    assert all("unchanged" in text for text in (inside, again, last))
    assert "30|value_30" in whole
    assert "\n-value_15 = 15\n+value_15 = 'new'\n" in diff and "value_1 " not in diff


@pytest.mark.parametrize("lost", [{"whole": False}, {"compressed_through": 1}])
def test_lines_that_left_the_context_come_as_text(context, lost):
    write("f.py", THIRTY)
    first = code_read(context, "f.py")
    assert "unchanged" in code_read(after(context, first), "f.py").text
    assert code_read(after(context, first, **lost), "f.py").text == first.text


def test_a_read_stops_at_its_quota_and_what_was_cut_does_not_count_as_seen(context):
    write("f.py", THIRTY)
    write("wide", "x" * 5000)
    tight = replace(context, _quota=Quota(300, 2))
    first = code_read(tight, "f.py")
    assert len(first.text) <= 300 and first.text.endswith("[continue with start_line=15]")
    assert "15|value_15" in code_read(after(context, first), "f.py").text
    wide = code_read(tight, "wide")
    assert len(wide.text) <= 300 and "x" * 5000 in wide.full
    assert "x" * 5000 in code_read(after(context, wide), "wide").text


def test_a_long_file_gives_its_outline_or_else_its_ends(context):
    write("long.py", "def first():\n" + "    pass\n" * 600)
    write("long.txt", "word\n" * 600)
    assert code_read(context, "long.py").text.split("\n")[1:] == ["1-601 def first()"]
    assert "\n30|word\n…\n586|word\n" in code_read(context, "long.txt").text
    with pytest.raises(ToolError, match="only 600 lines"):
        code_read(context, "long.txt", start_line=601)


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        (
            "a.PY",
            '\ufeffclass A(B):\r\n  @x\r\n  async def f(self,\r\n n): ...\r\ns = "def no(): 1"',
            ["1-4 class A(B)", "  3-4 async def f(self, n)"],
        ),
        (
            "a.js",
            "export class A { go(x) {} }\nconst f = (a) => {\n};\nconst n = 1;",
            ["1-1 class A", "  1-1 go(x)", "2-3 f = (a) =>"],
        ),
        (
            "a.ts",
            "interface I {\n m(): void\n}\nenum E {A}\ntype T = 1;",
            ["1-3 interface I", "  2-2 m(): void", "4-4 enum E", "5-5 type T = 1"],
        ),
        ("a.tsx", "function A() { return <b/> }", ["1-1 function A()"]),
        (
            "a.go",
            "package p\ntype S struct {\n}\nfunc (s S) Go() int { return 1 }",
            ["2-3 S struct", "4-4 func (s S) Go() int"],
        ),
    ],
)
def test_outlines(context, name, source, expected):
    Path(name).write_bytes(source.encode())
    assert code_outline(name, context).text.split("\n")[1:] == expected


def test_an_outline_can_be_narrowed(context):
    write("a.py", "class A:\n  def m(self): ...\ndef f(): ...\n")
    assert code_outline("a.py", context, kinds=["method"]).text.endswith(
        "1 declaration\n  2-2 def m(self)"
    )
    assert "def m" not in code_outline("a.py", context, max_depth=1).text


def test_search_and_structure_leave_out_exactly_what_git_ignores(context, git):
    Path(".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\n\r\n!\r\nbuild/\r\n/top\r\n!build/in\r\n")
    write("sub/.gitignore", "!keep.log\n*.tmp\n")
    write(".git/info/exclude", "mine\n")
    for name in (
        "a.log",
        "build/in",
        "top",
        "sub/top",
        "sub/keep.log",
        "sub/b.tmp",
        "b.tmp",
        "mine",
    ):
        write(name, "needle\n")
    kept = [n for n in git("ls-files", "-o", "--exclude-standard").split() if "ignore" not in n]
    found = code_search(["needle"], context).text.split("\n")[1:]
    assert found == [f"{name}:1: needle" for name in kept] and len(kept) == 3
    assert code_structure(context, "sub").text == "sub/\n  .gitignore\n  keep.log\n  top"


def test_search_takes_text_or_regular_expressions_and_is_fair_to_a_rare_pattern(context):
    write("a.py", "common\n" * 40)
    Path("z.ts").write_bytes(b"before\r\nRare(x)\r\nafter\r\n")
    Path("blob").write_bytes(b"\0common")
    text = code_search(["common", "rare("], context, max_results=2, context_lines=1).text
    assert text.startswith("41 matches in 2 files; showing 2.")
    assert text.endswith("z.ts\n  1- before\nz.ts:2: Rare(x)\n  3- after")
    assert code_search(["RARE"], context).text == "No matches."
    assert "set regex=true" in code_search([r"Rare\(\w"], context).text
    assert (
        "1 match in 1 file." in code_search([r"\)$", "^c"], context, "*.{ts,js}", regex=True).text
    )
    with pytest.raises(ToolError, match="not a regular expression"):
        code_search(["("], context, regex=True)


def test_a_runaway_regular_expression_is_stopped(context, monkeypatch):
    monkeypatch.setattr("steadrun.tools.code.searching.SEARCH_SECONDS", 0.3)
    write("a", "a" * 60 + "!")
    with pytest.raises(ToolError, match="simplify the pattern"):
        code_search(["(a+)+$"], context, regex=True)


def test_outlines_name_tests_and_rusts_items(context):
    write("a.test.ts", "describe('cart', () => {\n  test.serial(`adds`, () => { run('x') })\n})\n")
    write("a.rs", "struct Cart;\nimpl Cart {\n    fn total(&self) -> u8 { 1 }\n}\n")
    assert code_outline("a.test.ts", context).text.endswith(
        "1-3 describe('cart')\n  2-2 test.serial(`adds`)"
    )
    assert code_outline("a.rs", context).text.endswith("2-4 impl Cart\n  3-3 fn total(&self) -> u8")
