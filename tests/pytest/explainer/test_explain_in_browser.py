"""The page of `explain` in a real browser. These skip without Chromium."""

import re
import shutil

import pytest

from explainer.test_explain import COPY_BACK, LOOP, PROGRAMS
from xdsl_bufferize.explainer import explain


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser):
    pages, problems = [], []

    def open_page(html, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: problems.append(request.url))
        page.set_content(html)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


def titles(within):
    return within.locator(".xb-pane .xb-name").all_inner_texts()


def colour(page, side, name):
    value = page.locator(".xb-pane").nth(side).locator("var", has_text=name).first
    return value.evaluate("e => getComputedStyle(e).backgroundColor")


def test_colours_follow_buffers_and_the_arrow_joins_write_and_read(show):
    page = show(explain(LOOP, COPY_BACK).html())
    assert (
        colour(page, 0, "%now")
        == colour(page, 0, "%start")
        == colour(page, 1, "%start")
    )
    assert (
        colour(page, 0, "%now") != colour(page, 0, "%next") == colour(page, 1, "%next")
    )
    left = page.locator(".xb-pane").first
    arrow = left.locator(".xb-arrow path").first.evaluate(
        "e => e.getBoundingClientRect().toJSON()"
    )
    for y, op in ((arrow["top"], "tensor.insert"), (arrow["bottom"], "tensor.extract")):
        line = left.locator("pre > span", has_text=op).bounding_box()
        assert line["y"] < y < line["y"] + line["height"]
    page.locator(".xb-quote", has_text="tensor.extract").click()
    chosen = page.locator(".xb-chosen").all_inner_texts()
    assert ["tensor.extract" in chosen[0], "memref.load" in chosen[1]] == [True, True]
    assert page.locator(".xb-peak").text_content().strip() == "peak: 24 bytes"


def test_two_in_one_notebook_step_apart(show):
    cell = explain(LOOP, COPY_BACK)._repr_html_()
    assert len(cell) < 25_000
    first, second = show(cell + cell).locator(".xb-explain").all()
    prepared, done = (
        "after scf-loop-bufferization-preprocessing",
        "after one-shot-bufferize",
    )
    second.get_by_role("button", name="Next pass").click()
    assert (titles(first), titles(second)) == ([prepared, done], ["input", prepared])
    second.get_by_role("button", name="Next pass").click()
    assert titles(second) == [prepared, done]
    second.locator("select").first.select_option(label="input")
    assert titles(second) == ["input", done]


def test_it_reads_without_script_and_style(show):
    cell = explain(LOOP, COPY_BACK)._repr_html_()
    page = show(re.sub(r"<(script|style)>.*?</\1>", "", cell, flags=re.S))
    text = page.inner_text("body")
    assert "would overwrite %now" in text
    assert re.search(r"%was = tensor.extract.*\n +vector.print", text)
    assert "memref.copy" in text
    assert page.locator("button").count() == 0


def test_text_from_the_input_stays_text(show):
    markup = "</script></pre><img src=x onerror=alert(1)>'&amp;{{7*7}}"
    text = LOOP.replace("@f", f'@"{markup}"').replace(
        "%now[%i]", f'%now[%i] {{note = "{markup}"}}'
    )
    page = show(explain(text, COPY_BACK, name=f'"{markup}').html())
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 1
    assert markup in page.title()
    for part in (
        ".xb-title",
        ".xb-finding td",
        ".xb-quote",
        ".xb-pane pre",
        ".xb-timeline p",
    ):
        assert markup in page.locator(part).first.text_content()


def test_largest_program_fits_in_both_themes(show):
    html = explain((PROGRAMS / "real" / "adam-training.mlir").read_text()).html()
    for scheme in ("light", "dark"):
        page = show(html, color_scheme=scheme, viewport={"width": 1000, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 1000
        ink, paper = (
            int(re.search(r"\d+", value)[0])
            for value in page.locator(".xb-explain").evaluate(
                "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
            )
        )
        assert (ink - paper if scheme == "dark" else paper - ink) > 150
        left, right = (pane.bounding_box() for pane in page.locator(".xb-pane").all())
        assert left["y"] == right["y"]
        assert page.locator(".xb-peak").first.is_visible()
        for pane in page.locator(".xb-pane").all():
            # Both sides open at the return, which is where the first copy is.
            line = pane.locator("pre > span", has_text="func.return").first
            assert 0 < line.bounding_box()["y"] - left["y"] < left["height"]
        first_fills = (
            pane.locator("pre > span", has_text="linalg.fill").first.locator("var").last
            for pane in page.locator(".xb-pane").all()
        )
        assert len({value.get_attribute("style") for value in first_fills}) == 1
