"""report.html in real Chromium, and junit.xml in a strict parser."""

from xml.etree import ElementTree

import pytest

from agentrun.batch.report.runs import MAX_STEPS
from batch.browser import laid_out
from batch.sample import write_sample

SCRIPT = "</pre></script><script>window.hacked = 1</script>"
IMAGE = '"><img src=http://127.0.0.1:9/x onerror=window.hacked=1>'
in_chromium = pytest.mark.tool("chromium")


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
    summary = write_sample(tmp_path, 1000, bulk=500, rounds=1)
    assert (tmp_path / "report.html").stat().st_size < 20 << 20
    assert (tmp_path / "junit.xml").stat().st_size < 2 << 20
    page = visit(tmp_path)
    assert laid_out(page) < 10_000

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
    task.locator(".run > summary").first.click()
    assert task.locator(".run[open] .step").count() == 6
    assert "agentrun log " in page.locator(".task").last.text_content()
    assert MAX_STEPS <= page.locator(".step").count() < MAX_STEPS + 6
    assert task.locator(".check pre").last.inner_text().endswith("1 failed, 211 passed in 38.20s")


@in_chromium
def test_it_fits_a_phone_follows_the_dark_and_needs_no_script(tmp_path, visit):
    write_sample(tmp_path, 10, compare=True, rounds=1)
    phone = visit(tmp_path, viewport={"width": 360, "height": 700}, color_scheme="dark")
    phone.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    phone.locator(".diff").first.scroll_into_view_if_needed()
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 21, 23)"
    assert phone.locator("#comparison tbody td a").count() == 20

    plain = visit(tmp_path, java_script_enabled=False)
    plain.click(".task[data-status=pass] > summary")
    assert "datetime.now(UTC)" in plain.locator(".task[open] .diff").inner_text()


@in_chromium
def test_a_long_run_shows_its_first_and_last_steps(tmp_path, visit):
    write_sample(tmp_path, 1, rounds=100)
    run = visit(tmp_path).locator(".run").first
    assert run.locator("summary").first.text_content() == "401 steps (100 tool calls failed)"
    assert run.locator(".step").count() == 200
    assert run.locator(".gap").text_content() == "202 steps left out"
    assert run.locator(".said").last.text_content() == "expires() now returns an aware datetime."
    assert run.locator(".command").text_content().startswith("agentrun log ")


@in_chromium
def test_tries_fit_a_phone_with_pass_at_k_and_cost_per_pass(tmp_path, visit):
    write_sample(tmp_path, 6, compare=True, tries=5)
    page = visit(tmp_path, viewport={"width": 380, "height": 700})
    rows = page.locator("#agents tr").all_inner_texts()
    assert [row.split("\t") for row in rows[:2]] == [
        ["Agent", "pass@1", "pass@5", "Cost per pass"],
        ["quick", "70%", "100%", "$0.43"],
    ]
    assert page.locator(".tries").first.text_content() == "3 of 5✓✓✓✗✗"
    assert page.evaluate("[...document.querySelectorAll('.scroll')].map(s => s.scrollWidth)") == [
        *(354, 354)
    ]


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
