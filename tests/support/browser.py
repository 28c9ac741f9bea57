"""The system's Chromium, driven by Playwright, and kept off the network."""

import os
import shutil

import pytest

PATIENCE_MS = 15_000
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("TESTS_NEED_BROWSER") else pytest.skip)(
            "no chromium on PATH"
        )
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A fresh tab. `page.requested` lists its URLs, and an error or a dialog fails the test."""
    with browser.new_context(viewport={"width": 1200, "height": 760}) as context:
        tab, faults = context.new_page(), []
        tab.set_default_timeout(PATIENCE_MS)
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield tab
    assert not faults
