"""report.html in real Chromium, and junit.xml in a strict parser."""

from xml.etree import ElementTree

import pytest

from batch.browser import chromium
from batch.sample import write_sample

SCRIPT = "</pre></script><script>window.hacked = 1</script>"
IMAGE = '"><img src=http://127.0.0.1:9/x onerror=window.hacked=1>'
in_chromium = pytest.mark.tool("chromium")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a report. Afterwards, nothing else was asked for and the page had no complaint."""
    asked, opened, complaints, pages = [], [], [], []

    def visit(folder, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        opened.append(url := (folder / "report.html").as_uri())
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert (asked, complaints) == (opened, [])


def shown(page):
    return page.locator(".task:not([hidden]) > summary > b").all_text_contents()


@in_chromium
def test_what_an_agent_writes_is_shown_as_text(cli, batch, visit):
    cli.write("hostile", f"{SCRIPT}\n{IMAGE}\n")
    claude = cli.bin / "claude"
    claude.write_text(claude.read_text().replace("Done.", SCRIPT))
    batch.agent("good", f"cat {cli.root}/hostile > '<img src=x onerror=hacked=1>.html'")
    prompt = f"{SCRIPT} @a@"
    batch.write(
        batch.task(IMAGE, prompt=prompt),
        batch.task("b", prompt=prompt, check=f"cat *.html; false # {IMAGE}"),
        batch.task("c", prompt=prompt, scope="src/"),
    )
    batch.run(code=1)
    page = visit(batch.out)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("[window.hacked, document.scripts.length, document.images.length]") == [
        *(None, 1, 0)
    ]
    passed, failed = page.locator("#t0"), page.locator("#t1")
    assert passed.locator("summary > b").text_content() == IMAGE
    assert passed.locator("h3").text_content() == prompt
    assert passed.locator("blockquote").text_content() == SCRIPT
    assert passed.locator(".diff .add").text_content() == f"+{SCRIPT}\n+{IMAGE}"
    assert failed.locator(".check pre").text_content() == f"{SCRIPT}\n{IMAGE}"
    assert "out of scope: <img src=x" in page.locator("#t2 .gist").text_content()
    assert page.locator("h1").inner_text() == "1 of 3 tasks passed"
    assert "33%" in page.locator("#agents tbody").inner_text()
    assert IMAGE in page.locator(".lane .pass").get_attribute("title")


@in_chromium
def test_a_thousand_tasks_with_long_logs_make_a_small_page_that_can_be_searched(tmp_path, visit):
    summary = write_sample(tmp_path, 1000, bulk=500)
    assert (tmp_path / "report.html").stat().st_size < 16 << 20
    assert (tmp_path / "junit.xml").stat().st_size < 2 << 20
    page = visit(tmp_path)
    # What takes a browser's time is how much it lays out, and that is counted here, not timed.
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    assert metrics["LayoutObjects"] < 10_000

    failed = summary.words["failed"]
    assert page.locator("h1").inner_text() == f"{1000 - failed} of 1,000 tasks passed"
    assert len(shown(page)) == 1000
    page.click("#filters button[value=failed]")
    assert sorted(shown(page)) == sorted(row.task for row in summary.rows if row.word == "failed")
    page.click("#filters button[value='']")
    page.fill("#filters input", "Mailer-Types-25")
    assert shown(page) == ["mailer-types-25"]
    page.click("#causes a")
    task = page.locator(".task[open]")
    assert task.get_attribute("data-status") == "failed" and len(shown(page)) == 1000
    assert "--diff --attempt 1" in task.text_content()
    assert task.locator(".check pre").last.inner_text().endswith("1 failed, 211 passed in 38.20s")


@in_chromium
def test_it_fits_a_phone_follows_the_dark_and_needs_no_script(tmp_path, visit):
    write_sample(tmp_path, 10, compare=True)
    phone = visit(tmp_path, viewport={"width": 360, "height": 700}, color_scheme="dark")
    phone.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    phone.locator(".diff").first.scroll_into_view_if_needed()
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 21, 23)"
    assert phone.locator("#comparison tbody td a").count() == 20

    plain = visit(tmp_path, java_script_enabled=False)
    plain.click(".task[data-status=pass] > summary")
    assert "datetime.now(UTC)" in plain.locator(".task[open] .diff").inner_text()


def test_junit_stays_valid_whatever_a_log_contains(cli, batch):
    noise = bytes(range(256)) + "\ufffe\uffff\u2028 ]]> <a> & \x1b[31mred\x1b[0m end".encode()
    log = cli.write("noise", noise)
    batch.write(batch.task("<a> & 'b'", prompt="Do @a@", check=f"cat {log}; false # \x01"), "fine")
    batch.run(code=1)
    first, second = ElementTree.parse(batch.out / "junit.xml").iter("testcase")
    assert (first.get("name"), first.get("classname")) == ("<a> & 'b'", "project")
    text = first.find("failure").text
    assert "\\x01\\x02" in text and text.endswith("]]> <a> & red end")
    assert [child.tag for child in second] == ["properties", "system-out"]
