from pathlib import Path

import pytest

from support.vendor import completion

CLEAN = b'{"prompt": "a"}\n{"prompt": "b", "id": "mine"}\n{"prompt": "a"}\n'


def batch(cli, content, *options):
    Path("prompts.jsonl").write_bytes(content)
    return cli("batch", "prompts.jsonl", "--model", "fake", *options)


def test_results_come_in_input_order_and_a_second_go_repeats_nothing(vendor, cli):
    def slower_first(request):
        prompt = request.body["messages"][-1]["content"]
        return completion(prompt.upper(), delay=0.2 * (prompt == "a"))

    vendor.answers_with(slower_first)
    first = batch(cli, CLEAN, "--model", "openai-chat:m", "--runs-per-actor", 2)
    assert [result["output"] for result in first.lines] == ["A", "B", "A"]
    assert (first.code, first.lines[1]["run_id"], len(vendor.requests)) == (0, "mine", 3)

    again = batch(cli, b'{"prompt": "new"}\n' + CLEAN, "--model", "openai-chat:m")
    assert (again.lines[1:], len(vendor.requests)) == (first.lines, 4)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\n" + CLEAN.replace(b"\n", b" \n\t\n"),
        CLEAN.rstrip(),
        CLEAN.replace(b"prompt", b"Prompt").replace(b'"id"', b'"ID"'),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_runs(cli, saved):
    assert batch(cli, saved).lines == batch(cli, CLEAN).lines
    assert len(cli("list", "--json").json) == 3


def test_a_line_separator_inside_a_prompt_is_text(cli):
    assert batch(cli, '{"prompt": "a\u2028b"}'.encode()).lines[0]["output"].endswith("a\u2028b")


@pytest.mark.parametrize(
    "line, told",
    [
        (b'{"prompt": "cut', "line 4 is not JSON"),
        (b'"just text"', "line 4 must be an object"),
        (b'{"text": "x"}', 'line 4 has no "prompt"'),
        (b'{"prompt": 5}', "line 4: the prompt must be text"),
        (b'{"prompt": "x", "Prompt": "y"}', "line 4 gives 'prompt' twice"),
        (b'{"prompt": "x", "id": "mine"}', "line 4 repeats the id 'mine'"),
        (b'{"prompt": "caf\xe9"}', "as UTF-8"),
    ],
)
def test_a_broken_line_stops_the_batch_before_it_starts(cli, line, told):
    batch(cli, CLEAN + line).assert_refused(told)
    assert cli("list", "--json").json == []


def test_a_batch_with_a_waiting_run_exits_with_3(cli, shop):
    outcome = batch(cli, CLEAN, "--agent", shop, "--json")
    assert (outcome.code, [result["status"] for result in outcome.json]) == (3, ["waiting"] * 3)
