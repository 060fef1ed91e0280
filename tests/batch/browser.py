"""Real Chromium, which reaches no host. On Linux it has a network namespace too."""

import shlex
import shutil
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from support.harness import loopback_only

_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def chromium(folder):
    argv = [*(loopback_only() if sys.platform == "linux" else []), shutil.which("chromium")]
    (launcher := folder / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
    launcher.chmod(0o755)
    env = {"HOME": str(folder), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=launcher, args=_FLAGS, env=env)
        try:
            yield browser
        finally:
            browser.close()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, nothing else was asked for and the page had no complaint."""
    asked, opened, complaints, pages = [], [], [], []

    def visit(path, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        opened.append(url := (path / "report.html" if path.is_dir() else path).as_uri())
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert (asked, complaints) == (opened, [])


def laid_out(page):
    """What takes a browser's time is how much it lays out. That is counted here, not timed."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "LayoutObjects")
