"""The live page, in headless Chromium and as other programs see it."""

import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest
from playwright.sync_api import expect, sync_playwright
from product import await_port, free_port, running, running_cluster, unskew
from watched import ENDLESS, SKEW, eventually, metrics, request, skewed_join, started

MARKUP = "</code><script>document.title = 1</script><img src=x>&amp;"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with started(tmp_path_factory.mktemp("page"), "serve", *SKEW) as server:
        failed = server.attempt(skewed_join(MARKUP), "SELECT 1 / 0", "SELECT * FROM `<img src=x>`")
        assert failed == ["DIVIDE_BY_ZERO", "TABLE_OR_VIEW_NOT_FOUND"]
        yield server


def opened(browser, url, **options):
    page = browser.new_context(**options).new_page()
    page.goto(url)
    return page


def open_join(page):
    page.locator("#ended .query", has_text="join").locator("a").click()
    expect(page.locator("h1")).to_contain_text("Query")
    return page


def test_ended_queries_show_their_keys_and_errors_as_text(browser, server):
    page = opened(browser, server.url)
    expect(page.locator("#ended .succeeded")).to_have_count(1)
    expect(page.locator("#ended .query:has(.failed)")).to_contain_text(["<img src=x>", "DIVIDE_BY_ZERO"])
    assert page.locator("main script, img").count() == 0
    stage = open_join(page).locator("section", has=page.locator("td:text-is('split_join')"))
    assert MARKUP in stage.locator("td code").first.inner_text()
    expect(stage).to_contain_text("1 partition held more than a task's share")
    expect(stage).to_contain_text("median")
    assert stage.locator("svg.timeline rect").count() > 1
    assert MARKUP in page.locator("pre.text").inner_text()
    assert "(skew=true)" in page.locator("h2:text-is('Plan') + pre").inner_text()
    assert page.locator("main script, img").count() == 0


def test_it_fits_a_phone_in_both_themes(browser, server):
    backgrounds = set()
    for scheme in ["light", "dark"]:
        page = opened(browser, server.url, color_scheme=scheme, viewport={"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert open_join(page).evaluate("document.documentElement.scrollWidth") == 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_running_query_shows_its_tasks_and_can_be_cancelled(browser, server):
    script = f"""
try:
    spark.sql({ENDLESS!r}).collect()
except Exception as error:
    print(error.getCondition(), spark.range(3).count())
"""
    page = opened(browser, server.url)
    with server.client(script) as client:
        # The list finds it without being loaded again.
        page.locator("#running .query a").click()
        expect(page.locator("svg.timeline rect").first).to_be_attached()
        expect(page.locator("progress")).to_have_count(1)
        expect(page.locator("h2:text-is('Plan') + pre")).to_contain_text("isFinalPlan=false")
        assert metrics(server.page_port)["unskew_queries_running"] == 1
        page.get_by_role("button", name="Cancel").click()
        assert client.communicate(timeout=120)[0].split() == ["OPERATION_CANCELED", "3"]
    expect(page.locator(".state")).to_have_text("cancelled")
    assert page.locator("svg.timeline rect").count() > 0


def test_another_site_can_neither_read_nor_cancel(browser):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with running("sql", ENDLESS, "--threads=1", f"--ui=127.0.0.1:{port}", stderr=subprocess.PIPE, text=True) as process:
        await_port(port, process)
        eventually(lambda: request(port, "/queries/1")[0] == 200)
        # To a browser, the same server under another name is another site.
        other = opened(browser, f"http://localhost:{port}/healthz", bypass_csp=True)
        assert other.evaluate(f"fetch('{url}/').then(() => 'read', () => 'refused')") == "refused"
        other.set_content(f"<form method=post action='{url}/queries/1/cancel'><button>win</button></form>")
        with other.expect_response(f"{url}/queries/1/cancel") as answer:
            other.click("button")
        assert answer.value.status == 403
        assert request(port, "/", Host=f"rebound.example:{port}")[0] == 403
        assert request(port, "/metrics", Host="127.0.0.1.example")[0] == 403
        for origin in ["http://other.example", "null", f"http://127.0.0.1:{port + 1}"]:
            assert request(port, "/queries/1/cancel", "POST", Origin=origin)[0] == 403
        assert request(port, "/queries/1/cancel")[0] == 405
        assert request(port, "/queries/2/cancel", "POST")[0] == 404
        assert metrics(port)["unskew_queries_running"] == 1

        # The process may end before it has answered.
        with suppress(ConnectionError):
            request(port, "/queries/1/cancel", "POST")
        assert "OPERATION_CANCELED" in process.communicate(timeout=120)[1]
        assert process.returncode == 1


def test_the_token_guards_it_and_redacted_keys_reach_neither_it_nor_the_log(browser, tmp_path):
    with started(tmp_path, "serve", *SKEW, "--token=se:same", "--redact-keys") as server:
        statements = [skewed_join("carol"), "SELECT CAST('carol' AS INT)", "SET my.customer=carol"]
        failed = server.attempt(*statements, url_options=";authorization=Bearer%20se:same")
        assert failed == ["CAST_INVALID_INPUT"]
        for path, method in [("/", "GET"), ("/metrics", "GET"), ("/queries/2", "GET"), ("/queries/2/cancel", "POST")]:
            assert request(server.page_port, path, method)[0] == 401
            assert request(server.page_port, path, method, Authorization="Bearer se")[0] == 401
        assert request(server.page_port, "/healthz") == (200, "ok")

        page = opened(browser, server.url, http_credentials={"username": "anyone", "password": "se:same"})
        paths = [link.get_attribute("href") for link in page.locator("a").all()]
        expect(open_join(page).locator("td code").first).to_contain_text("key-")
        answers = [request(server.page_port, path, Authorization="Bearer se:same") for path in [*paths, "/metrics"]]
        assert {status for status, _ in answers} == {200}
        for shown in ["".join(text for _, text in answers), server.log.read_text()]:
            assert "CAST_INVALID_INPUT" in shown
            assert "carol" not in shown and "se:same" not in shown


def test_on_a_cluster_it_shows_the_executors(browser, tmp_path):
    with running_cluster(tmp_path) as cluster, started(tmp_path, "serve", *SKEW, f"--cluster={cluster}") as server:
        assert server.attempt(skewed_join("acme")) == []
        page = opened(browser, server.url)
        expect(page.locator("#executors td:first-child")).to_have_count(2)
        addresses = page.locator("#executors td:first-child").all_inner_texts()
        assert open_join(page).locator(".executors td:first-child").all_inner_texts() == addresses


def test_only_an_address_that_was_asked_for_must_be_free(tmp_path):
    port, log = free_port(), tmp_path / "log"
    with ExitStack() as held, log.open("w") as file:
        with suppress(OSError):
            held.enter_context(socket.create_server(("127.0.0.1", 4040)))
        await_port(port, held.enter_context(running("serve", f"--bind=127.0.0.1:{port}", stderr=file)))
        assert "the live page is at http://127.0.0.1:40" in log.read_text() and ":4040" not in log.read_text()
        assert f"live page on 127.0.0.1:{port}" in unskew("sql", "SELECT 1", f"--ui=127.0.0.1:{port}", status=1).stderr
    assert "--token" in unskew("sql", "SELECT 1", "--ui=0.0.0.0:0", status=2).stderr
