"""The official suite against our MCP server, and the SDK's client under tenants' tokens."""

import re
import subprocess
from unittest.mock import patch

from steadrun.server import app
from support.node import FOLDER, require_node
from support.runs import scripted
from support.serving import TOKEN, serving

# The others call tools, prompts and resources of the suite's own naming, which a server must have
# been written to offer, or use what we do not announce: logging, completion and subscriptions.
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-error",
    "server-sse-multiple-streams",
    "resources-list",
    "prompts-list",
    "dns-rebinding-protection",
)


def test_the_official_suite_passes():
    require_node(22)
    application = app.application

    def with_the_token(*arguments):
        """The suite has no way to send one."""
        gated = application(*arguments)

        async def call(scope, receive, send):
            headers = [*scope.get("headers", ()), (b"authorization", f"Bearer {TOKEN}".encode())]
            await gated({**scope, "headers": headers}, receive, send)

        return call

    with patch.object(app, "application", with_the_token), serving(scripted("Hello.")) as http:
        command = [FOLDER / "node_modules/.bin/conformance", "server", "--url", f"{http.url}/mcp"]
        report = subprocess.run(
            [*command, "--suite", "all"], capture_output=True, text=True, timeout=100
        ).stdout
    passed = re.findall(r"✓ ([\w-]+): [1-9]", report)
    assert set(SCENARIOS) <= set(passed), report
