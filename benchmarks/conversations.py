"""Conversations: how soon a word reaches an HTTP client, and what a late turn costs."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from report import Report, seconds_of, spread

from steadrun import Agent, Runtime
from steadrun.testing import ScriptedModel
from support.runs import until
from support.vendor import Response, Vendor, chunk

WORDS, TURNS, MEASURED = 30, 1000, 20
NOISE = 1.5
TALKER = 'from steadrun import Agent\nagent = Agent("talker", model="openai-chat:m")'


def run(report: Report) -> None:
    report.table("Conversations", "Task", "Figure", "Target")
    with TemporaryDirectory() as folder, chdir(folder):
        delays = _delays_of_first_words()
        met = report.target("50 ms", median(delays) < 50)
        report.row("From the model's first word to an HTTP client", spread(delays, 0, " ms"), met)
        agent = Agent(model=ScriptedModel("Done. " * 20, repeat_last=True), context_tokens=4000)
        with Runtime() as runtime:
            turn = lambda: runtime.run(agent, "Go on. " * 20, session="s")  # noqa: E731
            times = [1000 * seconds_of(turn) for _ in range(TURNS + MEASURED // 2)]
        early, late = times[1 : MEASURED + 1], times[-MEASURED:]
        report.row("A turn near the 10th", spread(early, 0, " ms"), "")
        met = report.target("The same, and half for noise", median(late) < NOISE * median(early))
        report.row("A turn near the 1,000th", spread(late, 0, " ms"), met)


def _delays_of_first_words() -> list[float]:
    """The model thinks for a moment first, so that the client is listening by then."""
    written: list[float] = []

    def pieces() -> Iterator[str]:
        time.sleep(0.3)
        written.append(time.monotonic())
        yield chunk(role="assistant", content="Hello ")
        time.sleep(0.2)
        yield chunk("stop", content="there.") + "data: [DONE]\n\n"

    def delay(client: httpx.Client) -> float:
        run_id = client.post("/runs", json={"agent": "talker", "prompt": "Hi."}).json()["run_id"]
        with client.stream("GET", f"/runs/{run_id}/events?live=true") as events:
            times = [time.monotonic() for line in events.iter_lines() if line == "event: text"]
        return 1000 * (times[0] - written[-1])

    with Vendor() as vendor, _server(vendor) as client:
        vendor.answers(Response(pieces, content_type="text/event-stream"))
        return [delay(client) for _ in range(WORDS + 1)][1:]


@contextmanager
def _server(vendor: Vendor) -> Iterator[httpx.Client]:
    Path("talker.py").write_text(TALKER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex(16)
    keys = {"OPENAI_BASE_URL": vendor.url, "OPENAI_API_KEY": vendor.key, "STEADRUN_TOKEN": token}
    command = [sys.executable, "-m", "steadrun", "serve", "--agent", "talker.py", f"--port={port}"]
    url, headers = f"http://127.0.0.1:{port}/v1", {"authorization": f"Bearer {token}"}

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return client.get("/agents").is_success
        return False

    with (
        subprocess.Popen(command, env=os.environ | keys, stdout=subprocess.DEVNULL) as process,
        httpx.Client(base_url=url, headers=headers, timeout=60) as client,
    ):
        try:
            until(is_up, 60)
            yield client
        finally:
            process.terminate()
