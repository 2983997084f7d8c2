"""The page of `explain` in a real browser. These skip without Chromium."""

import re

import pytest

from explainer.test_explain import COPY_BACK, LOOP, PROGRAMS
from explainer.test_explain_in_jupyterlab import many_buffers
from explainer.test_layers import WIDE, perceptron
from xdsl_bufferize.explainer import explain

pytestmark = pytest.mark.slow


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


def test_two_in_one_notebook_step_apart(show):
    cell = explain(LOOP, COPY_BACK)._repr_html_()
    assert len(cell) < 40_000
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
        assert len({value.get_attribute("data-b") for value in first_fills}) == 1


TWO_PASSES = "scf-loop-bufferization-preprocessing,one-shot-bufferize"
NARROW = {"viewport": {"width": 700, "height": 800}}


@pytest.fixture(scope="module")
def heat():
    return explain((PROGRAMS / "real" / "heat-jacobi.mlir").read_text()).html()


def is_in_view(line):
    """Whether the line is on the screen, and not scrolled out of its listing."""
    return line.evaluate(
        """e => { const box = e.getBoundingClientRect(), code = e.closest(".xb-code").getBoundingClientRect();
        return e.contains(document.elementFromPoint(code.left + code.width / 2, box.top + 9)); }"""
    )


def test_an_iter_arg_lights_the_loops_buffer_and_not_the_callers(show):
    page = show(explain(LOOP, TWO_PASSES).html())
    page.locator(".xb-pane var", has_text="%now").first.hover()
    lit = page.locator(".xb-pane").last.locator("pre > span:has(.xb-same)")
    assert "memref.alloc" in lit.first.inner_text()
    assert lit.filter(has_text="to_buffer").count() == 0
    assert "%start" not in page.locator("var.xb-same").all_inner_texts()


def test_the_buffers_of_one_op_have_colours_far_apart(show):
    page = show(explain((PROGRAMS / "real" / "adam-training.mlir").read_text()).html())
    gaps = page.locator(".xb-pane pre > span", has_text="linalg.").evaluate_all(
        """lines => lines.flatMap(line => {
          const names = [...line.querySelectorAll("var")].map(e => {
            const [l, c, h] = getComputedStyle(e).backgroundColor.match(/[\\d.]+/g).map(Number);
            return [e.dataset.b, l, c * Math.cos(h * Math.PI / 180), c * Math.sin(h * Math.PI / 180)];
          });
          return names.flatMap(a => names.filter(b => a[0] < b[0]).map(b => Math.hypot(...[1, 2, 3].map(i => a[i] - b[i]))));
        })"""
    )
    # In OKLab, 0.02 can just be noticed.
    assert len(gaps) > 100
    assert min(gaps) > 0.06


def changes(page):
    """The lines that are shown in red on the left, and in green on the right."""
    return [
        pane.locator("pre > span").evaluate_all(
            """lines => lines.filter(e => getComputedStyle(e).backgroundColor != "rgba(0, 0, 0, 0)")
            .map(e => [...e.childNodes].filter(n => n.nodeName != "MARK").map(n => n.textContent).join("").trim())"""
        )
        for pane in page.locator(".xb-pane").all()
    ]


def test_a_moved_op_is_removed_and_added_and_nothing_else_is(show):
    unnamed = LOOP.replace("%next", "%0").replace("%was", "%1")
    page = show(explain(unnamed, "hoist-conflicting-reads,bufferize").html())
    page.get_by_role("button", name="Next pass").click()
    (removed,), (added,) = changes(page)
    assert removed != added
    assert removed.split("=")[1] == added.split("=")[1]
    assert re.match(r"Step 1 of \d", page.get_by_role("status").inner_text())


def test_a_redirected_destination_is_a_change(show):
    text = """func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
      %0 = tensor.empty() : tensor<4xf32>
      %1 = linalg.exp ins(%a : tensor<4xf32>) outs(%0 : tensor<4xf32>) -> tensor<4xf32>
      %2 = tensor.empty() : tensor<4xf32>
      %3 = linalg.log ins(%1 : tensor<4xf32>) outs(%2 : tensor<4xf32>) -> tensor<4xf32>
      return %3 : tensor<4xf32>
    }"""
    page = show(explain(text, "choose-destinations").html())
    page.get_by_role("button", name="Next pass").click()
    removed, added = changes(page)
    names = [[line.split()[2] for line in lines] for lines in (removed, added)]
    assert names == [["tensor.empty()", "linalg.exp"], ["linalg.exp"]]
    # The result has a new number too, but only the destination is marked.
    assert page.locator("del").all_inner_texts() == ["%0"]
    assert page.locator("ins").count() == 1


@pytest.mark.parametrize("press", [None, "Enter"])
def test_a_bar_brings_its_op_into_view(show, heat, press):
    page = show(heat, **NARROW)
    page.get_by_role("button", name="Next pass").click()
    for function in (0, -1):
        bar = page.locator(".xb-timeline").nth(function).locator(".xb-bar").last
        bar.press(press) if press else bar.click()
        chosen = page.locator(".xb-pane").last.locator(".xb-chosen")
        assert (
            chosen.inner_text()
            .strip()
            .startswith(bar.locator("code").inner_text() + " =")
        )
        assert is_in_view(chosen)
        owners = page.locator(".xb-chosen").evaluate_all(
            "lines => lines.map(e => { while (!e.dataset.starts) e = e.previousSibling; return e.dataset.starts; })"
        )
        assert set(owners) == {("kernel", "main")[function]}


def test_the_keyboard_reaches_lines_names_and_conflicts(show):
    page = show(explain(LOOP, COPY_BACK).html())
    page.locator("select").last.focus()
    for key in ("Tab", *["ArrowDown"] * 4):
        page.keyboard.press(key)
    assert "would overwrite %now" in page.locator(".xb-keys").inner_text()
    page.keyboard.press("ArrowRight")
    assert set(page.locator(".xb-pane .xb-same").all_inner_texts()) == {"%next"}
    page.keyboard.press("Enter")
    assert "memref.store" in page.locator(".xb-chosen").last.inner_text()


def test_at_a_notebooks_width_all_can_be_read(show):
    page = show(
        explain(LOOP, f"{COPY_BACK},buffer-deallocation-pipeline").html(), **NARROW
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert page.locator(".xb-peak").bounding_box()["y"] < 200
    assert page.locator(".xb-bar code").first.bounding_box()["height"] >= 12
    line = page.locator(".xb-pane pre > span:has(mark)").first
    badge, name = (line.locator(tag).first.bounding_box() for tag in ("mark", "var"))
    assert badge["x"] + badge["width"] <= name["x"]
    assert "counter(line)" in line.evaluate(
        "e => getComputedStyle(e, '::before').content"
    )


def test_a_layer_leads_to_its_op_and_a_line_to_its_layer(show):
    page = show(explain(perceptron()).html())
    assert "at model.py:22, mlp[1]" in page.inner_text(".xb-peak > summary")
    page.locator(".xb-layer", has_text="mlp[1]").click()
    for pane in page.locator(".xb-pane").all():
        (product,) = pane.locator(".xb-chosen", has_text="matmul").all_inner_texts()
        assert "ins(%a" in product or "%across" in product
    page.locator(".xb-pane pre > span", has_text="linalg.tanh").first.click()
    assert "model.py:22, mlp[2]" in page.inner_text(".xb-keys")


def test_a_layers_name_stays_text(show):
    name = "'\\22><img src=x>&amp;"
    page = show(explain(perceptron().replace("mlp[1]", name)).html())
    page.locator(".xb-layer", has_text="img").click()
    assert page.locator("img").count() == 0
    assert name.replace("\\22", '"') in page.inner_text(".xb-keys")


def test_static_memory_shows_the_scratch_and_its_parts(show):
    page = show(explain(perceptron(), "bufferize{static-memory}").html())
    assert page.get_attribute(".xb-peak", "data-peak-bytes") == str(2 * WIDE)
    scratch, *parts = page.locator(".xb-peak [data-row]").all_inner_texts()
    assert "%scratch from the caller" in scratch
    assert ["%a = linalg" in parts[0], "%b = linalg" in parts[1]] == [True, True]
    buffers = page.locator(".xb-bar").evaluate_all("all => all.map(e => e.dataset.b)")
    assert len(buffers) == len(set(buffers)) == 3
    page.locator(".xb-bar").last.click()
    assert "memref.view %scratch" in page.locator(".xb-chosen").last.inner_text()


def test_the_rest_of_a_peaks_list_can_be_opened(show):
    page = show(explain(many_buffers(40)).html(), **NARROW)
    smallest = page.locator(".xb-peak .xb-quote").last
    assert not smallest.is_visible()
    page.get_by_text("and 34 more").click()
    assert smallest.is_visible()
    assert smallest.inner_text().startswith("1 byte")
    assert page.locator(".xb-peaks").evaluate("e => e.scrollHeight <= e.clientHeight")


def far_changes(distance):
    """CSE changes the last operand of two long lines, and removes a line above each."""
    operands, types = "%long_name, " * 12, "i32, " * 12
    lines = ["func.func @f(%long_name: i32) {"]
    for n in "ab":
        lines += (
            f"%{n}_{which} = arith.constant {ord(n)} : i32" for which in ("old", "new")
        )
        lines += [f"vector.print %{n}_old : i32"] * distance
        lines.append(f'"test.op"({operands}%{n}_new) : ({types}i32) -> ()')
    return "\n".join([*lines, *["vector.print %long_name : i32"] * 40, "return", "}"])


def is_word_in_view(word):
    return word.evaluate(
        """e => { const box = e.getBoundingClientRect();
        return e.contains(document.elementFromPoint(box.left + box.width / 2, box.top + 6)); }"""
    )


@pytest.mark.parametrize("distance", [60, 600])
def test_next_change_brings_the_changed_word_into_view(show, distance):
    page = show(explain(far_changes(distance), "cse").html())
    page.get_by_role("button", name="Next pass").click()
    assert page.locator("del").all_text_contents() == ["%a_new", "%b_new"]
    assert page.locator("ins").all_text_contents() == ["%a_old", "%b_old"]
    assert page.get_by_role("status").inner_text().endswith("change 1 of 4")
    for number, presses in enumerate((1, 2)):
        for _ in range(presses):
            page.get_by_role("button", name="Next change").click()
        page.evaluate("new Promise(requestAnimationFrame)")
        assert is_word_in_view(page.locator("del").nth(number))
        assert is_word_in_view(page.locator("ins").nth(number))


@pytest.mark.parametrize("side", [0, 1])
def test_both_sides_of_a_step_scroll_together(show, side):
    page = show(explain(far_changes(60), "cse").html())
    page.get_by_role("button", name="Next pass").click()
    codes = page.locator(".xb-pane .xb-code")
    codes.nth(side).evaluate("e => e.scrollTo(300, 100 * 18)")
    follower = codes.nth(1 - side).element_handle()
    page.wait_for_function("e => e.scrollLeft === 300", arg=follower)
    # Two lines were removed further up, and still the same lines are level.
    old, new = (page.locator(tag).last.bounding_box() for tag in ("del", "ins"))
    assert old["y"] == new["y"]
    assert codes.nth(side).evaluate("e => e.scrollTop") == 100 * 18
