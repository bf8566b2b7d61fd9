"""Real Chromium, whose own zone is not the plant's."""

import os
import shutil

import pytest
from chaos.server_process import PATIENCE_SECONDS
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=os.getuid() != 0)


@pytest.fixture
def visit(chromium):
    """Opens a board. A script error, a breach of the policy or a foreign request fails the test."""
    faults = []
    with chromium.new_context(timezone_id="America/Los_Angeles") as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: m.text.startswith("Failed to load") or faults.append(m.text))

        def go(board, fragment="", size=None):
            if size:
                page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
            home = str(board.http.base_url)
            page.on("request", lambda r: r.url.startswith(home) or faults.append(r.url))
            policy = page.goto(home + fragment).headers["content-security-policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy
            return page

        yield go
    assert faults == []
