"""Time the review page by its own clock, to the frame after the one in which the plot is drawn.

    python benchmarks/review_page.py RESULTS

It needs Chromium, Playwright and over 100 unlabelled sources. It labels 50 of them, and takes those labels back.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from sifter.store import reviews

REVIEWER, OPENINGS, STEPS = "benchmark", 5, 50
QUIET = ["--disable-background-networking", "--disable-component-update"]
WATCH = """window.times = []; window.shown = new Set(); let since = 0;
    addEventListener("keydown", (event) => { since = event.timeStamp; }, true);
    new MutationObserver(() => { const from = since; since = null; shown.add(document.body.dataset.shown);
        if (from !== null) requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - from)));
    }).observe(document, { subtree: true, attributeFilter: ["data-shown"] });"""


def time_page(browser, url):
    """Milliseconds for each opening, and for each step."""
    openings = []
    for _ in range(OPENINGS):
        for context in browser.contexts:
            context.close()
        page = browser.new_page(viewport={"width": 1500, "height": 880}, bypass_csp=True)
        page.add_init_script(WATCH)
        page.goto(url)
        openings.append(page.wait_for_function("times[0]").json_value())
    for count, key in enumerate("d" * STEPS + "u" * STEPS, 2):
        page.wait_for_timeout(100)
        page.keyboard.press(key)
        page.wait_for_function(f"times.length >= {count}")
    assert page.evaluate("shown.size") == 1 + 2 * STEPS, "a key did not bring up another source"
    return openings, page.evaluate("times")[1:]


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder, labels = Path(sys.argv[1]), 0
    command = [sys.executable, "-m", "sifter", "review", folder, "--port", "0", "--no-browser", "--reviewer", REVIEWER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            url = server.stdout.readline().split()[-1]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
            openings, steps = time_page(browser, url)
        finally:
            server.terminate()
            for (action,) in reviews.read(
                folder, "SELECT action FROM labels WHERE reviewer = ? AND NOT undone", REVIEWER
            ):
                reviews.undo(folder, REVIEWER, action)
                labels += 1
    assert labels == STEPS, f"{labels} labels were saved"
    for name, part in (("opening", openings), ("next", steps[:STEPS]), ("label and next", steps[STEPS:])):
        print(f"{name}: median {np.median(part):.0f} ms, slowest of {len(part)} {max(part):.0f} ms")


if __name__ == "__main__":
    main()
