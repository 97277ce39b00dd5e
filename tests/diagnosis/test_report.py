"""The report, in headless Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from product import unskew

MARKUP = "</code><script>document.title = 1</script><img src=x>&amp;"


@pytest.fixture(scope="module")
def open_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def opened(path, scheme="light"):
            page = browser.new_context(offline=True, color_scheme=scheme).new_page()
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            assert requests == [path.as_uri()]
            return page

        yield opened


def test_keys_and_sql_stay_text_in_both_themes(open_page, data, tmp_path):
    rows = f"SELECT if(k = 1, '{MARKUP}', string(k)) AS name, id FROM facts"
    sql = f"SELECT max(n) FROM (SELECT rank() OVER (PARTITION BY name ORDER BY id) n FROM ({rows}))"
    unskew("sql", "--data", data, sql, "--conf", "unskew.slots=8", "--report", tmp_path / "page.html")
    light, dark = (open_page(tmp_path / "page.html", scheme) for scheme in ["light", "dark"])
    assert light.locator("script, img").count() == 0
    assert MARKUP in light.locator("td code").first.inner_text()
    assert MARKUP in light.locator("h2:text('Query') + pre").inner_text()
    background = "getComputedStyle(document.body).backgroundColor"
    assert light.evaluate(background) != dark.evaluate(background)


def test_one_straggler_among_100000_tasks_is_plain_to_see(open_page, tmp_path):
    def task(index):
        start, ms, rows = 1000 + index // 100 * 50, *((900_000, 10**8) if index == 77_777 else (50, 1000))
        info = {"Task ID": index, "Index": index, "Launch Time": start, "Finish Time": start + ms}
        metrics = {"Executor Run Time": ms, "Input Metrics": {"Bytes Read": 50 * rows, "Records Read": rows}}
        ending = {"Task End Reason": {"Reason": "Success"}, "Task Info": info, "Task Metrics": metrics}
        return {"Event": "SparkListenerTaskEnd", "Stage ID": 0, "Stage Attempt ID": 0} | ending

    stage = {"Stage ID": 0, "Stage Name": "wide", "Number of Tasks": 100_000, "Submission Time": 1000}
    events = [
        {"Event": "SparkListenerLogStart", "Spark Version": "3.5.1"},
        {"Event": "SparkListenerStageSubmitted", "Stage Info": stage},
        *map(task, range(100_000)),
    ]
    (tmp_path / "log").write_text("\n".join(map(json.dumps, events)))
    unskew("doctor", tmp_path / "log", "--report", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 1 << 20
    page = open_page(tmp_path / "page.html")
    verdict, straggler = page.locator(".verdict.bad").bounding_box(), page.locator("rect.straggler").bounding_box()
    assert verdict["y"] < straggler["y"]
    assert straggler["width"] > 0.8 * page.locator("svg.timeline").bounding_box()["width"]


def test_the_demos_page_shows_two_hot_partitions_and_folds_small_stages(open_page, tmp_path):
    unskew("demo", "--scale=0.1", "--report", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    join = page.locator("section[id^=stage]", has_text="split_join")
    assert "2 partitions held more than a task's share" in join.inner_text()
    tops = join.locator("svg[aria-label*='as shuffled'] rect").evaluate_all(
        "bars => bars.map(bar => bar.y.baseVal.value)"
    )
    assert sum(top < 50 for top in tops) == 2
    # A stage of no weight is one line, below the others.
    folded = page.locator("details[id^=stage]")
    assert folded.first.bounding_box()["y"] > page.locator("section[id^=stage]").last.bounding_box()["y"]
    assert not folded.first.locator("p").is_visible()
    lines = "cell => { const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length }"
    assert join.locator("th:text('Decision')").evaluate(lines) == 1
