"""
Times how long Chromium takes to open the page of `explain` for ResNet-50.

Needs Chromium, playwright, transformers and the extra `torch`. Exits with status 1 if
the page takes more than two seconds, or does not name the layer at the peak.
"""

import argparse
import shutil
import sys
import time
import warnings
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from xdsl_bufferize import explain

MOST_SECONDS = 2
# The second callback runs once the frame before it has been painted.
PAINTED = "new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))"


def exported(cache):
    if cache and (path := Path(cache, "resnet-50.layers.mlir")).exists():
        return path.read_text()
    from models import MODELS

    from xdsl_bufferize.pytorch import export

    model, image = MODELS["resnet-50"]()
    text = export(model.eval(), image)
    if cache:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return text


def until_painted(tab, action):
    start = time.perf_counter()
    action()
    tab.evaluate(PAINTED)
    return time.perf_counter() - start


def measure(browser, page):
    """
    Gives the seconds to open the page, the CPU time of that, the seconds to show the
    largest step, and the line that names the peak.
    """
    tab = browser.new_page()
    (tools := tab.context.new_cdp_session(tab)).send("Performance.enable")
    opening = until_painted(tab, lambda: tab.goto(page.as_uri()))
    metrics = tools.send("Performance.getMetrics")["metrics"]
    busy = next(each["value"] for each in metrics if each["name"] == "ProcessTime")
    peak = tab.locator(".xb-live .xb-peak > summary").inner_text()
    start, end = tab.locator("select").all()
    step = start.evaluate("menu => menu.selectedIndex") + 1
    stepping = until_painted(tab, lambda: end.select_option(index=step))
    tab.close()
    return opening, busy, stepping, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="a folder that keeps the exported program")
    parser.add_argument("-p", "--pipeline", default="bufferize{fuse}")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    text = exported(args.cache)
    start = time.process_time()
    html = explain(text, args.pipeline, name="resnet-50").html()
    print(f"making {len(html) / 1e6:.1f} MB: {time.process_time() - start:.0f} s")
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        (page := Path(folder, "page.html")).write_text(html, encoding="utf-8")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        runs = [measure(browser, page) for _ in range(5)]
    opening, busy, stepping, peaks = zip(*runs, strict=True)
    print(f"opening: median {median(opening):.2f} s, at worst {max(opening):.2f} s")
    print(f"CPU time of the tab's process: median {median(busy):.2f} s")
    print(f"showing the step one-shot-bufferize: median {median(stepping):.2f} s")
    print(peaks[0])
    return int(median(opening) > MOST_SECONDS or ", model." not in peaks[0])


if __name__ == "__main__":
    sys.exit(main())
