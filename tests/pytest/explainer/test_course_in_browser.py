"""The course's stepper, as notebook 3 has stored it."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
NOTEBOOK = Path(__file__).parents[3] / "notebooks" / "3-inside-the-analysis.ipynb"


def test_each_stepper_starts_at_the_first_step_and_stops_at_its_ends(browser):
    cells = json.loads(NOTEBOOK.read_text())["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    page = browser.new_page()
    page.set_content(
        "".join("".join(each.get("data", {}).get("text/html", ())) for each in outputs)
    )
    backward, forward = page.locator(".stepper").all()

    def shown_after(stepper, *buttons):
        for name in buttons:
            stepper.get_by_role("button", name=name).click()
        return stepper.locator("pre:visible").inner_text()

    first = shown_after(backward, "Back")
    assert first.startswith("Step 1 of 6")
    assert first.count("live after") == 1
    assert shown_after(backward, "Next", "Next").count("live after") == 3
    assert shown_after(forward).startswith("Step 1 of 4")
    assert shown_after(forward, *["Next"] * 5, "Back").startswith("Step 3 of 4")
