"""Far too much input, for processes whose memory is capped: reading it all would kill them."""

import gzip
import itertools
import json
import resource
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from steadrun import Runtime
from support.runs import events_of, scripted
from support.serving import TOKEN, rested
from support.shell import finish, python, spawn, steadrun, write
from support.vendor import Response

CAP_BYTES = 900_000_000
HUGE_BYTES = 20_000_000_000
FAKE = "--model", "fake"


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


CAPPED = {"preexec_fn": cap_memory}


def sparse(name, size=HUGE_BYTES):
    Path(name).parent.mkdir(exist_ok=True)
    with open(name, "wb") as file:
        file.truncate(size)


@contextmanager
def endless(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE) as source:
        yield source.stdout
        source.kill()


@pytest.fixture
def earlier(runtime):
    """A run from before the refusal. Afterwards it must be whole, and the only one."""
    result = runtime.run(scripted("Kept."), "go", id="earlier")
    events = runtime.events("earlier")
    yield
    assert (runtime.list(), runtime.events("earlier")) == ([result], events)


def test_the_cap_stops_a_program_that_reads_everything():
    sparse("huge")
    assert "MemoryError" in python("-c", "open('huge', 'rb').read(10**9)", **CAPPED).err


@pytest.mark.parametrize(
    ("file", "command", "limit"),
    [
        ("a.png", "run go --model fake --attach a.png", "20 MB"),
        ("a.py", "run go --model fake --agent a.py", "10,000,000 bytes"),
        ("a.yml", "run go --model fake --agent a.yml", "1,000,000 bytes"),
        ("a.yml", "flow run a.yml", "1,000,000 bytes"),
        ("a.yml", "tools install a.yml", "1,000,000 bytes"),
        ("a/SKILL.md", "run go --model fake --skill ./a", "1,000,000 bytes"),
        (".steadrun/models.yaml", "run go --model fake", "1,000,000 bytes"),
        (".env", "list", "1,000,000 bytes"),
        ("a.jsonl", "batch a.jsonl --model fake", "1,000,000,000 bytes"),
        ("a.jsonl", "import a.jsonl", "1,000,000,000 bytes"),
    ],
)
def test_a_huge_file(earlier, file, command, limit):
    sparse(file)
    steadrun(*command.split(), **CAPPED).assert_refused("limit", limit)
    Path(file).unlink()


@pytest.mark.parametrize(
    ("source", "command", "limit"),
    [
        ("cat /dev/zero", "chat --model fake", "8,000,000 characters"),
        ("cat /dev/zero", "lab", "8,000,000 characters"),
        ("cat /dev/zero", "tools install /dev/stdin", "1,000,000 bytes"),
        ("cat /dev/zero", "import -", "200,000,000 bytes"),
        ('yes {"prompt":"go"}', "batch /dev/stdin --model fake", "200,000,000 bytes"),
    ],
)
def test_an_endless_input(earlier, source, command, limit):
    with endless(*source.split()) as stream:
        refused = steadrun(*command.split(), stdin=stream, **CAPPED)
    assert (refused.code, refused.out) == (2, "")
    assert f"is over the limit of {limit}" in refused.err.splitlines()[-1]


def test_a_batch_with_one_bad_line_or_too_many_starts_nothing(earlier):
    good = '{"prompt": "go"}\n'
    for text, told in [
        (good + "[" * 10_000_000, "line 2 nests too deeply"),
        (good + "9" * 10_000_000, "line 2 holds a number that is too long"),
        (good + json.dumps({"prompt": "x" * 40_000_000}), "line 2: the prompt is over the limit"),
        (good * 5_000_000, "over the limit of 1,000,000 prompts"),
    ]:
        write("a.jsonl", "").write_text(text)
        steadrun("batch", "a.jsonl", *FAKE, **CAPPED).assert_refused(told)
    with open("a.jsonl", "r+") as file:
        file.truncate(len(good))
        file.truncate(999_000_000)
    steadrun("batch", "a.jsonl", *FAKE, **CAPPED).assert_refused("line 2", "50,000,000 characters")


def doubling(form):
    """Thirty short lines of YAML that stand for a thousand million values."""
    lines = (f"k{n}: &k{n} {form.replace('X', f'*k{n - 1}')}" for n in range(1, 31))
    return "\n".join(["k0: &k0 {a: b}", *lines])


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (doubling("[X, X]"), "50,000 values"),
        (doubling("{<<: [X, X]}"), "50,000 values"),
        ("a: &a [*a]", "64 levels"),
        ("a: " + "[" * 400_000 + "]" * 400_000, "64 levels"),
    ],
    ids=["aliases", "merges", "a cycle", "nesting"],
)
def test_a_small_document_that_stands_for_a_vast_one(earlier, text, told):
    write("a.yml", text)
    steadrun("run", "go", "--agent", "a.yml", *FAKE, **CAPPED).assert_refused("a.yml", told)
    models = write(".steadrun/models.yaml", text)
    steadrun("run", "go", *FAKE, **CAPPED).assert_refused("models.yaml", told)
    models.unlink()


def test_too_much_through_the_python_api(earlier):
    program = """
        from itertools import repeat
        from steadrun import Agent, FanOut, Pipeline, Runtime, SetupError, Stage

        agent = deep = Agent(model="fake")
        for _ in range(200):
            deep = Agent(model="fake", strategy=FanOut(["down"], agent=deep))
        runtime = Runtime()
        for attempt in (
            lambda: runtime.run(agent, "x " * 250_000_000),
            lambda: runtime.run(agent, "go", attachments=repeat(b"%PDF-")),
            lambda: runtime.run(deep, "go"),
            lambda: runtime.batch(agent, repeat("go")),
            lambda: FanOut(repeat("go")),
            lambda: Pipeline(repeat(Stage("again", "go"))),
        ):
            try:
                attempt()
            except SetupError as error:
                print(error)
        """
    outcome = python(write("program.py", program), **CAPPED)
    limits = "8,000,000 characters", "20 attachments", "8 levels", "1,000,000 prompts"
    assert (outcome.code, outcome.err) == (0, ""), outcome.err
    told = zip(outcome.out.splitlines(), [*limits, "1,000 items", "100 stages"], strict=True)
    assert [line for line, limit in told if not line.endswith(limit)] == []


def results_of(tools, *calls):
    """Run the calls on Ray under the cap. The run must go on past each, in its first actor."""
    steps = ", ".join(f"call({name!r}, **{arguments!r})" for name, arguments in calls)
    source = f"""
        import dataclasses, itertools
        from steadrun import Agent
        from steadrun.testing import ScriptedModel, call

        @dataclasses.dataclass
        class Report:
            pages: list

        def produce(kind: str) -> object:
            page = "x" * 1_000_000
            if kind == "doubled":
                for _ in range(40):
                    page = [page, page]
            return {{
                "text": lambda: page * 200,
                "repeated": lambda: [page] * 100_000,
                "wrapped": lambda: Report([page] * 100_000),
                "doubled": lambda: page,
                "endless": itertools.count,
            }}[kind]()

        agent = Agent(model=ScriptedModel({steps}, "Done."), tools={tools})
        """
    ran = steadrun("run", "go", "--agent", write("a.py", source), "--id", "r", "--json", **CAPPED)
    assert (ran.code, ran.json["output"], ran.json["diagnostics"].get("takeovers")) == (
        0,
        "Done.",
        None,
    )
    assert steadrun("replay", "r").code == 0
    return [event.output for event in events_of(Runtime(), "r", "tool_returned")]


def test_a_tool_that_returns_too_much():
    kinds = "text", "repeated", "wrapped", "doubled", "endless"
    told = "the tool ran to its end, but its result is over the limit of 16,000,000 characters."
    assert results_of("[produce]", *(("produce", {"kind": kind}) for kind in kinds)) == [told] * 5


def test_built_in_tools_that_meet_too_much(vendor, monkeypatch):
    packed = gzip.compress(gzip.compress(bytes(50_000_000)) * 100)
    responses = {
        "/endless": Response(lambda: itertools.repeat("x" * 65536, HUGE_BYTES // 65536)),
        "/packed": Response(lambda: [packed], headers={"content-encoding": "gzip, gzip"}),
    }
    vendor.answers_with(lambda request: responses[request.path])
    monkeypatch.setenv("STEADRUN_ALLOWED_HOSTS", vendor.url.removeprefix("http://"))
    sparse("huge.txt")
    sparse(".gitignore")
    read, searched, printed, streamed, unpacked = results_of(
        ["code", "terminal", "http"],
        ("code_read", {"path": "huge.txt"}),
        ("code_search", {"patterns": ["Report"]}),
        ("terminal_exec", {"command": "head -c 1000000000 huge.txt", "timeout": 100}),
        *(("http_fetch", {"url": vendor.url + path}) for path in responses),
    )
    assert "too large: 20,000,000,000 bytes, over 2,000,000" in read
    assert "a.py" in searched and "skipped 2 files: too large" in searched
    assert "999,496,192 bytes were not kept" in printed
    assert "over the limit of 5,000,000 bytes" in streamed
    assert "'gzip, gzip', is not one of" in unpacked


def status_of_endless_post(url, framing, piece):
    """Send until the server hangs up, and return what it said first."""
    address = httpx.URL(url)
    head = (
        f"POST /v1/runs HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n{framing}\r\n\r\n"
    )
    with socket.create_connection((address.host, address.port), 60) as connection:
        with suppress(ConnectionError):
            connection.sendall(head.encode())
            for _ in range(2 * CAP_BYTES // len(piece)):
                connection.sendall(piece)
        return int(connection.recv(100).split()[1])


def test_a_server_turns_down_too_much_and_finishes_what_it_took(monkeypatch):
    monkeypatch.setenv("STEADRUN_TOKEN", TOKEN)
    monkeypatch.setenv("STEADRUN_MAX_QUEUE", "2")
    agent = """
        import os, time
        from steadrun import Agent
        from steadrun.testing import ScriptedModel, call

        def wait() -> None:
            while not os.path.exists("go-on"):
                time.sleep(0.02)

        agent = Agent("slow", model=ScriptedModel(call("wait"), "Done."), tools=[wait])
        """
    server = spawn("serve", "--agent", write("a.py", agent), "--port", 0, **CAPPED)
    try:
        url = server.stderr.readline().split()[-1]
        headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
        with httpx.Client(base_url=url, headers=headers, timeout=60) as http:

            def start(prompt, run_id):
                return http.post("/v1/runs", json={"agent": "slow", "prompt": prompt, "id": run_id})

            assert start("go", "r0").is_success
            piece = b"x" * 0x10000
            declared = status_of_endless_post(url, f"content-length: {HUGE_BYTES}", piece)
            chunk = b"10000\r\n" + piece + b"\r\n"
            chunked = status_of_endless_post(url, "transfer-encoding: chunked", chunk)
            assert (declared, chunked) == (413, 413)
            nested = http.post("/v1/runs", content=b"[" * 30_000_000)
            assert (nested.status_code, "nests too deeply" in nested.text) == (400, True)
            long = start("x" * 30_000_000, "long")
            assert (long.status_code, "8,000,000 characters" in long.text) == (422, True)
            assert start("go", "r1").is_success
            assert {start("go", f"r{n}").status_code for n in range(2, 200)} == {429}

            Path("go-on").touch()
            assert [rested(http, run_id)["output"] for run_id in ("r0", "r1")] == ["Done."] * 2
            assert len(http.get("/v1/runs").json()) == 2
    finally:
        server.terminate()
        stopped = finish(server)
    assert stopped.code == 0
