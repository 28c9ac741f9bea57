import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from steadrun import tool
from steadrun.projections.past import Past, PastCall
from steadrun.testing import LocalRuntime, call
from steadrun.tools.code.actions import code_edit, code_read, code_write
from steadrun.tools.results import ToolError
from support.crashes import dying, see_through
from support.runs import results_seen, scripted

pytestmark = pytest.mark.usefixtures("project")

FILE = Path("f")
READ = call("code_read", path="f")
CHANGES = [
    call("code_write", path="f", content="two\n"),
    call("code_edit", path="f", old="one", new="two"),
]


def having_read(context, data):
    FILE.write_bytes(data)
    facts = code_read(context, "f").facts
    return replace(
        context, _past=Past(PastCall("c1", "code_read", {}, False, "", None, facts, True, None))
    )


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_needs_a_read_of_the_file_as_it_is_now(play, change):
    FILE.write_text("one\n")

    def meddle(_):
        FILE.write_text("one\nand a person's line\n")
        return change

    unread, _, stale = play(change, READ, meddle)
    assert "before you change it" in unread and "changed since you read it" in stale
    assert FILE.read_text() == "one\nand a person's line\n"


def test_a_new_file_needs_no_read_and_a_write_counts_as_one(play):
    missing, _, edited, reread = play(
        call("code_write", path="a/b", content="one\n"),
        call("code_write", path="a/b", content="one\n", create_directories=True),
        call("code_edit", path="a/b", old="one", new="two"),
        call("code_read", path="a/b"),
    )
    assert "set create_directories" in missing and edited.startswith("Edited")
    assert "unchanged" in reread and Path("a/b").read_text() == "two\n"


def test_of_two_writes_in_one_round_only_one_lands(play):
    FILE.write_text("one\n")
    _, *seen = play(READ, [call("code_write", path="f", content=text) for text in "ab"])
    (winner,) = (text for text, said in zip("ab", seen, strict=True) if said.startswith("Wrote"))
    assert FILE.read_text() == winner


def test_the_gate_and_the_reread_survive_a_resume(tmp_path):
    FILE.write_text("one\n")
    pause = tool(lambda: "", name="pause", approval=True)
    agent = scripted(READ, call("pause"), READ, CHANGES[0], "done", tools=["code", pause])
    with LocalRuntime(home=tmp_path / "home") as first:
        first.run(agent, "go", id="r")
    with LocalRuntime(home=tmp_path / "home") as second:
        second.approve("r", agent=agent)
    assert "unchanged" in results_seen(agent)[2] and FILE.read_text() == "two\n"


def test_line_endings_mark_mode_and_link_are_kept(context):
    context = having_read(context, b"\xef\xbb\xbfa\r\nb\r\n")
    FILE.chmod(0o750)
    os.symlink("f", "link")
    code_write("link", "x\ny\n", context)
    assert FILE.read_bytes() == b"\xef\xbb\xbfx\r\ny\r\n"
    assert FILE.stat().st_mode & 0o777 == 0o750 and Path("link").is_symlink()
    code_edit("f", "b\nc", "B\nC", having_read(context, b"a\nb\r\nc\nd\n"))
    assert FILE.read_bytes() == b"a\nB\r\nC\nd\n"


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("z", "y", "is not in"),
        ("aa", "b", "more than once"),
        ("aaa", "aaa", "the same"),
        ("aaa", "\0", "NUL"),
    ],
)
def test_an_edit_that_is_not_exact_changes_nothing(context, old, new, problem):
    with pytest.raises(ToolError, match=problem):
        code_edit("f", old, new, having_read(context, b"aaa"))
    assert FILE.read_bytes() == b"aaa"


def test_a_write_that_fails_halfway_leaves_the_file_whole(context, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    context = having_read(context, b"one")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        code_write("f", "two", context)
    assert (FILE.read_bytes(), os.listdir()) == (b"one", ["f"])


_text = st.text("ab\né", max_size=6)


@given(_text, _text, _text, st.sampled_from(["", "X", "X\nX", "a", "\n"]), st.booleans())
def test_an_edit_that_runs_twice_takes_effect_once(context, head, old, tail, new, crlf):
    old, newline = f"X{old}", "\r\n" if crlf else "\n"
    assume(old != new)
    context = having_read(context, f"\n{head}{old}{tail}".replace("\n", newline).encode())
    assert code_edit("f", old, new, context) == code_edit("f", old, new, context)
    assert FILE.read_bytes() == f"\n{head}{new}{tail}".replace("\n", newline).encode()


def test_anothers_change_of_the_same_size_is_not_taken_for_the_edit(context):
    context = having_read(context, b"keep drop")
    FILE.write_bytes(b"KEEP ")
    with pytest.raises(ToolError, match="changed since"):
        code_edit("f", "drop", "", context)


def test_changes_land_once_at_whichever_commit_the_run_crashes(tmp_path):
    grow = call("code_edit", path="f", old="one", new="one more")
    agent = scripted(call("code_write", path="f", content="one"), grow, "done", tools=["code"])
    with dying(tmp_path / "whole.sqlite") as whole:
        whole.run(agent, "go", id="r")
    for commit in range(1, whole.commits + 1):
        FILE.unlink()
        with dying(store := tmp_path / f"{commit}.sqlite", commit) as doomed:
            doomed.run(agent, "go", id="r")
        with LocalRuntime(store=store) as runtime:
            assert see_through(runtime, agent, lambda _: None).status == "success"
        assert FILE.read_text() == "one more"
        assert [text.split()[0] for text in results_seen(agent)] == ["Wrote", "Edited"]


LONG = "".join(f"def f{n}():\n    return {n}\n\n" for n in range(300))


def lines(start, end):
    return call("code_read", path="f.py", start_line=start, end_line=end)


@pytest.mark.parametrize(
    ("reads", "unseen"),
    [
        ([call("code_read", path="f.py")], 1),
        ([lines(1, 100)], 101),
        ([lines(1, 300), lines(302, 600), lines(601, 900)], 301),
        ([lines(1, 9), call("code_edit", path="f.py", old="f0(", new="g0(")], 1),
        ([lines(1, 300), lines(301, 600), lines(601, 900)], None),
    ],
    ids=["outline", "page", "gap", "edit", "all"],
)
def test_a_write_never_destroys_lines_that_the_model_has_not_seen(play, reads, unseen):
    Path("f.py").write_text(LONG)
    *_, said = play(*reads, call("code_write", path="f.py", content="x = 1\n"))
    assert f"start_line={unseen}," in said if unseen else said.startswith("Wrote")
    assert ("f299" in Path("f.py").read_text()) == bool(unseen)


def test_a_read_in_the_same_round_has_not_been_seen(play):
    FILE.write_text("one\n")
    assert "read f" in play([READ, call("code_write", path="f", content="two")])[-1]
    assert FILE.read_text() == "one\n"


def test_the_edits_of_a_round_apply_in_order_and_before_its_command(play):
    FILE.write_bytes(b"a = 1\r\nb = 2\r\n")
    pairs = ("a = 1", "a = 10"), ("nowhere", "x"), ("b = 2", "b = 20"), ("10", "11")
    edits = [call("code_edit", path="./f", old=old, new=new) for old, new in pairs]
    _, *said, shown = play(READ, [*edits, call("terminal_exec", command="cat f")])
    assert [text.startswith("Edited") for text in said] == [True, False, True, True]
    assert (FILE.read_bytes(), shown) == (b"a = 11\r\nb = 20\r\n", "a = 11\nb = 20")


def test_deleting_needs_a_read_and_moving_replaces_nothing(play):
    for name in "fg":
        Path(name).write_text(name)
    os.symlink("g", "link")
    said = play(
        call("code_delete", path="f"),
        call("code_delete", path="link"),
        call("code_move", path="f", new_path="g"),
        call("code_move", path="f", new_path="../out"),
        READ,
        call("code_move", path="f", new_path="new/h"),
        call("code_delete", path="new/h"),
    )
    for text, wanted in zip(said, ("read f", "is a link", "exists", "outside"), strict=False):
        assert text.startswith("Error") and wanted in text
    assert (said[-1], FILE.exists(), Path("g").read_text()) == ("Deleted new/h.", False, "g")
