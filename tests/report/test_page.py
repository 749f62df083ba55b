import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.impact.reviewing import HOSTILE, layered, reviewed, with_hostile_names
from tests.sandbox import need
from tfgate.model.outcomes import Outcome, Report
from tfgate.report.page import review_page, run_page


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test on any console message, error, dialog or request for more."""
    page, trouble, file = browser.new_page(), [], tmp_path / "page.html"
    page.set_default_timeout(20_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(str(what)))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def opened(text):
        file.write_text(text, "utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    page.close()
    assert not trouble


@pytest.fixture
def page(show, sandbox):
    sandbox.copy_fixture("reach").commit().edit("network/main.tf", "10.0.", "10.1.")
    return show(review_page(*reviewed(sandbox)))


def node(page, name):
    return page.locator(f'.node[data-id="{name}"]')


def ids(page, selector):
    return {element.get_attribute("data-id") for element in page.query_selector_all(selector)}


def test_clicks_light_up_a_stage_show_evidence_and_open_a_stack(page):
    node(page, "stack.subnets").click()
    assert ids(page, ".node.lit") == {"stack.network", "stack.subnets", "stack.database"}
    middle = page.locator('.edge[data-to="stack.database"] .wire').bounding_box()
    page.mouse.click(middle["x"] + middle["width"] / 2, middle["y"] + middle["height"] / 2)
    expect(page.locator("#details")).to_contain_text("Reads the output ranges through")
    expect(page.locator("#details")).to_contain_text("database/main.tf:1")
    node(page, "stack.database").dblclick()
    assert {"terraform_data.database", "terraform_data.backup"} <= ids(page, ".node.affected")
    assert "terraform_data.alarm" in ids(page, ".node.plain")
    node(page, "terraform_data.database").click()
    expect(page.locator(".trail li").first).to_contain_text("terraform_data.vpc")
    page.get_by_text("← Back").click()
    assert len(ids(page, ".node")) == 4


def test_search_the_matrix_and_the_view_work_by_keyboard(page):
    page.keyboard.press("/")
    page.keyboard.type("flow_l")
    page.keyboard.press("Enter")
    assert ids(page, ".node.selected") == {"terraform_data.flow_logs"}
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    node(page, "stack.dns").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#details h2")).to_have_text("stack.dns")
    page.keyboard.press("Escape")
    views = set()
    for key in ("+", "ArrowLeft", "0"):
        page.keyboard.press(key)
        views.add(page.locator("#world").get_attribute("transform"))
    assert len(views) == 3
    page.get_by_role("button", name="Matrix").press("Enter")
    page.locator("#matrix").press("ArrowDown")
    expect(page.locator("#details h2")).to_have_text("stack.network → stack.dns")


def test_it_pans_zooms_and_turns_dark(page):
    before = node(page, "stack.dns").bounding_box()
    page.mouse.move(30, 300)
    page.mouse.down()
    page.mouse.move(90, 300, steps=3)
    page.mouse.up()
    assert node(page, "stack.dns").bounding_box()["x"] == pytest.approx(before["x"] + 60)
    page.get_by_label("Zoom in").click()
    assert node(page, "stack.dns").bounding_box()["width"] > before["width"]
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_names_stay_text(show, sandbox):
    page = show(review_page(*reviewed(with_hostile_names(sandbox))))
    page.locator("#summary button").first.click()
    assert page.locator("#details h2").text_content() == f"stack.a[{json.dumps(HOSTILE)}]"
    assert page.locator("img, aside b").count() == 0


def test_a_cycle_is_drawn_whole_and_marked(show, sandbox):
    sandbox.copy_fixture("reach").commit()
    sandbox.edit(
        "tfgate.hcl", 'path = "network"', 'path = "network"\n needs = [stack.database, stack.network]'
    )
    expect(show(review_page(*reviewed(sandbox))).locator(".edge.cycle text")).to_have_text(["cycle"] * 4)


def test_a_thousand_stacks_stay_small_and_can_be_searched(show, sandbox):
    text = review_page(*reviewed(layered(sandbox, 20, 50)))
    assert len(text.encode()) < 5_000_000
    page = show(text)
    assert page.locator(".node").count() < 200
    page.locator("#search").fill("s19_49")
    page.keyboard.press("Enter")
    assert ids(page, ".node.selected") == {"stack.s19_49"}
    page.get_by_role("button", name="Groups").click()
    expect(page.locator(".node")).to_have_count(20)
    page.get_by_role("button", name="All stages").click()
    expect(page.locator(".node")).to_have_count(1000)


def test_a_run_shows_outcomes_causes_and_a_timeline(show):
    stages = (
        Outcome(
            "stack.a",
            "failed",
            "plan exited with 1",
            kind="stack",
            started=105,
            seconds=5,
            error="ENGINE TEXT",
        ),
        Outcome("stack.b", "blocked", cause=("stack.a",), kind="stack"),
    )
    needs = {"stack.a": (), "stack.b": ("stack.a",)}
    text = run_page(
        Report(
            run_id="r", operation="apply", exit_code=1, started=100, seconds=10, stages=stages, needs=needs
        )
    )
    assert "ENGINE TEXT" not in text
    page = show(text)
    node(page, "stack.b").click()
    expect(page.locator("#details")).to_contain_text("Root causes✕stack.a")
    page.get_by_role("button", name="Timeline").click()
    expect(page.locator(".bar")).to_have_attribute("style", "margin-left: 50%; width: 50%;")
