"""Reports as a reader meets them, in headless Chromium."""

import shutil

import pytest

from ranklens_pipeline import report
from tests.report import scenes

pytestmark = pytest.mark.services

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
EVERY_CHART_IS_DRAWN = """() => [...document.querySelectorAll('.chart')]
    .filter(chart => chart.checkVisibility())
    .every(chart => chart.querySelector('.point')
        && chart.querySelector('.main-svg').clientWidth === chart.clientWidth)"""
NARROWEST_PLOT = """() => Math.min(...[...document.querySelectorAll('.chart')]
    .filter(chart => chart.checkVisibility())
    .map(chart => chart.querySelector('.nsewdrag').getBBox().width / chart.clientWidth))"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Open a file, and fail afterwards on any console error or request for something else."""
    context = browser.new_context(offline=True)
    complaints = []

    def open_file(path, viewport=DESKTOP):
        page = context.new_page()
        page.set_viewport_size(viewport)
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.is_navigation_request() or complaints.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert complaints == []


@pytest.fixture(scope="module")
def full_report(findings, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write_report(path, findings)
    return path


def wait_for_charts(page):
    # Playwright's own waiting evaluates strings in the page, which the page's policy forbids.
    for _ in range(200):
        if page.evaluate(EVERY_CHART_IS_DRAWN):
            return page.locator(".chart:visible").count()
        page.wait_for_timeout(100)
    pytest.fail("a chart was not drawn")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_chart_is_drawn_and_the_page_fits(visit, full_report, viewport):
    page = visit(full_report, viewport)
    steps = page.locator(".next").bounding_box()
    assert steps["y"] + steps["height"] < viewport["height"]
    for button in page.locator(".switch button").all():
        button.click()
        assert wait_for_charts(page) == 10
        assert page.evaluate(NARROWEST_PLOT) > 0.45
    assert page.locator(".chart").count() == page.locator(".chart.js-plotly-plot").count() == 13
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_controls(visit, full_report, findings):
    from playwright.sync_api import expect

    page = visit(full_report)
    page.get_by_role("button", name="mrr@10").click()
    expect(page.get_by_role("heading", name="Change in mrr@10 by segment")).to_be_visible()
    expect(page.get_by_role("heading", name="Change in ndcg@10 by segment")).to_be_hidden()

    wait_for_charts(page)
    page.locator(".chart:visible .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(" to ")

    second = findings.diagnosis.rows[1]
    expect(page.get_by_text(second["explanation"])).to_be_hidden()
    page.get_by_role("heading", name=second["text"], exact=True).click()
    expect(page.get_by_text(second["explanation"])).to_be_visible()

    page.get_by_role("link", name="Can I trust it?").click()
    expect(page.get_by_role("heading", name="Can I trust it?")).to_be_in_viewport()


def test_filtering_many_segments(visit, tmp_path):
    report.write_report(tmp_path / "report.html", scenes.crowded_findings(300, 30))
    page = visit(tmp_path / "report.html")
    page.get_by_text("The numbers").click()
    rows = page.locator("#where tbody tr:visible")
    assert rows.count() == 150
    page.locator("#where input").fill("NEEDLE")
    assert [text.split()[0] for text in rows.all_inner_texts()] == ["shelf=needle"]


def test_users_text_is_shown_and_never_run(visit, awkward, tmp_path):
    report.write_report(tmp_path / "report.html", awkward)
    page = visit(tmp_path / "report.html")
    assert wait_for_charts(page) == 3
    assert page.evaluate("window.attacked") is None
    assert page.locator("img").count() == 0
    assert page.locator("h1").inner_text() == f"Do not ship “{scenes.AWKWARD[0]}”"
    labels = page.locator(".chart").first.locator(".ytick").all_text_contents()
    assert {f"kind={text}" for text in scenes.AWKWARD if len(text) < 43} <= set(labels)


def test_the_overview_leads_to_each_report(visit, full_report, findings):
    entry = report.OverviewEntry(
        candidate=findings.candidate,
        verdict="block",
        changes=findings.comparison.rows[:1],
        report=full_report,
    )
    report.write_overview(full_report.with_name("overview.html"), [entry])
    page = visit(full_report.with_name("overview.html"))
    assert wait_for_charts(page) == 1
    page.get_by_role("link", name="Open the report").click()
    page.get_by_role("heading", name="Do not ship “mobile_regression”").wait_for()
