"""Draws report.png: the top of a report with made-up results, as Chromium shows it.

Run it with the development environment's Python, once `scripts/setup.sh tests` has run.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from batch.browser import chromium  # noqa: E402
from batch.sample import write_sample  # noqa: E402

os.environ["TZ"] = "UTC"
time.tzset()
with tempfile.TemporaryDirectory() as name, chromium(folder := Path(name)) as browser:
    write_sample(folder, 160, rounds=1)
    page = browser.new_page(viewport={"width": 1120, "height": 2400})
    page.goto((folder / "report.html").as_uri())
    page.click("#filters button[value=pass]")
    passed = page.locator(".task[data-status=pass]")
    passed.first.locator("summary").first.click()
    passed.first.locator(".run > summary").last.click()
    last = passed.nth(2).bounding_box()
    clip = {"x": 0, "y": 0, "width": 1120, "height": last["y"] + last["height"]}
    page.screenshot(path=HERE / "report.png", clip=clip)
