"""Real Chromium, which reaches no host. On Linux it has a network namespace too."""

import shlex
import shutil
import sys
from contextlib import contextmanager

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
