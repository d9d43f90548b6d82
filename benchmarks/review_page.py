"""Time the review page by its own clock: each plot to the frame after it is drawn, and each search to its answer.

    python benchmarks/review_page.py RESULTS

It needs Chromium, Playwright and over 100 unlabelled sources. It labels 50 of them, and takes those labels back.
"""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from sifter.store import candidates, reviews
from sifter.store.database import connect

REVIEWER, OPENINGS, STEPS, SEARCHES = "benchmark", 5, 50, 10
KEY_GAP_MS = 200  # Five sources a second is faster than anyone can judge them.
PATIENCE_MS = 600_000  # A folder whose sources were never saved is grouped first.
QUIET = ["--disable-background-networking", "--disable-component-update"]
WATCH = """window.times = []; window.shown = new Set(); let since = 0;
    addEventListener("keydown", (event) => { since = event.timeStamp; }, true);
    new MutationObserver(() => {
        if (!document.body.dataset.shown) return;
        const from = since; since = null; shown.add(document.body.dataset.shown);
        if (from !== null) requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - from)));
    }).observe(document, { subtree: true, attributeFilter: ["data-shown"] });"""
SEARCH = """async (text) => {
    const started = performance.now();
    const { rows } = await (await fetch(`/api/search?${new URLSearchParams({ text })}`)).json();
    return [performance.now() - started, rows.map(({ id }) => id)];
}"""


def plan_searches(folder):
    """Each search's kind, its text, and the id of the random reject that it must find, if it is for one."""
    with connect(folder) as connection:
        rejects = candidates.sample_rejects(connection, SEARCHES)
    for number, reject in enumerate(rejects):
        yield "file name", os.path.basename(reject.path), reject.id
        yield "path", reject.path, reject.id
        yield "id", reject.id[:10], reject.id
        yield "period", f"{reject.period_s * 1e3:.9g} ms", reject.id
        yield "rough period", f"{reject.period_s * 1e3:.2g}", None
        yield "name that nothing has", f"J{number:04d}+9999", None
        yield "text that every path has", os.path.splitext(reject.path)[1], None


def time_page(browser, url, searches):
    """Milliseconds, by what was timed."""
    times = defaultdict(list)
    for _ in range(OPENINGS):
        for context in browser.contexts:
            context.close()
        page = browser.new_page(viewport={"width": 1500, "height": 880}, bypass_csp=True)
        page.add_init_script(WATCH)
        page.goto(url)
        times["opening"].append(page.wait_for_function("times[0]", timeout=PATIENCE_MS).json_value())
    for kind, text, wanted in searches:
        milliseconds, found = page.evaluate(SEARCH, text)
        assert wanted is None or wanted in found, f"a search for {text} missed its candidate"
        times[f"search by {kind}"].append(milliseconds)
    for count, key in enumerate("d" * STEPS + "u" * STEPS, 2):
        page.wait_for_timeout(KEY_GAP_MS)
        page.keyboard.press(key)
        page.wait_for_function(f"times.length >= {count}")
    assert page.evaluate("shown.size") == 1 + 2 * STEPS, "a key did not bring up another source"
    page.wait_for_selector("#saving", state="hidden")
    steps = page.evaluate("times")[1:]
    return times | {"next": steps[:STEPS], "label and next": steps[STEPS:]}


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    searches = list(plan_searches(folder))
    command = [sys.executable, "-m", "sifter", "review", folder, "--port", "0", "--no-browser", "--reviewer", REVIEWER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            url = server.stdout.readline().split()[-1]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
            times = time_page(browser, url, searches)
        finally:
            server.terminate()
            given = reviews.read(folder, "SELECT action FROM labels WHERE reviewer = ? AND NOT undone", REVIEWER)
            for (action,) in given:
                reviews.undo(folder, REVIEWER, action)
    assert len(given) == STEPS, f"{len(given)} labels were saved"
    for name, part in times.items():
        print(f"{name}: median {np.median(part):.0f} ms, slowest of {len(part)} {max(part):.0f} ms")


if __name__ == "__main__":
    main()
