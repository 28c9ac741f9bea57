"""What differs in an actor's process: its surroundings, its names, its tracer and its end."""

import json
from pathlib import Path

from steadrun import Agent, Runtime
from support.shell import python, write
from support.vendor import Vendor, completion

SCRIPT = """
    import sys
    from concurrent.futures import ProcessPoolExecutor
    from contextlib import contextmanager
    from pathlib import Path
    from opentelemetry import trace
    from steadrun import Agent, File, Runtime, ToolContext
    from steadrun.testing import ScriptedModel, call

    def square(n):
        return n * n

    @contextmanager
    def pool():
        with ProcessPoolExecutor(1) as executor:
            yield executor
        Path("closed").touch()

    def squares(context: ToolContext):
        with trace.get_tracer("shop").start_as_current_span("own-span") as span:
            Path("parent").write_text(f"{span.parent.span_id:016x}")
            return File(str(list(context.resources.map(square, [2, 3]))), name="squares.txt")

    class Logger:
        "What Celery puts in the place of stderr."
        write = flush = lambda *_: None

    if __name__ == "__main__":
        sys.stderr = Logger()
        agent = Agent(model=ScriptedModel(call("squares"), "ok"), tools=[squares], resources=pool)
        with Runtime() as runtime:
            print(runtime.run(agent, "go").files[0].data.decode())
"""


def test_a_scripts_tool_has_a_process_pool_its_own_spans_and_resources_that_close(monkeypatch):
    with Vendor() as collector:
        collector.answers(completion())
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.url)
        write("app.py", SCRIPT)
        assert python("app.py").out == "[4, 9]\n"
    assert Path("closed").exists()
    parent = bytes.fromhex(Path("parent").read_text())
    for name in (b"own-span", b"execute_tool squares"):
        assert any(name in it.raw and parent in it.raw for it in collector.requests)


def test_runtimes_share_an_endpoints_cap_and_its_token_is_made_at_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STEADRUN_MODELS_FILE", "models.yaml")
    write("tokens.py", "import os\ndef home(): return os.environ['HOME']")
    with Vendor() as vendor:
        keys = {"api": "openai-chat", "base_url": vendor.url, "token": "tokens.py:home"}
        write("models.yaml", json.dumps({"endpoints": {"eu": {**keys, "concurrency": 2}}}))
        vendor.answers(completion("ok", delay=0.5))
        first = Runtime(home="a")
        monkeypatch.setenv("STEADRUN_MODEL_TIMEOUT_SECONDS", "50")
        with first, Runtime(home="b") as second:
            handles = [it.start(Agent(model="eu:m"), "go") for it in [first, second] * 5]
            assert {handle.result().output for handle in handles} == {"ok"}
    assert (vendor.peak, vendor.requests[0].headers["authorization"]) == (2, f"Bearer {tmp_path}")
