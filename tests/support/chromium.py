"""Debian's Chromium under Playwright, kept off the network."""

import os
import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("TESTS_NEED_BROWSER") else pytest.skip)(
            "no chromium on PATH"
        )
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=QUIET)) as browser,
    ):
        yield browser
