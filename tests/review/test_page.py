"""The page in a real browser, served by the real command."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from review.hostile import HOSTILE_NAMES, HOSTILE_TEXT
from sources.handmade import add_to_store

from sifter.store.database import connect
from sifter.store.labels import training_labels
from support import COMMAND

expect.set_options(timeout=60_000)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("SIFTER_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("install Chromium, or set SIFTER_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_page(browser):
    """No test may make the page throw, or ask for anything but its own server."""
    faults = []
    with ExitStack() as stack:

        def open_on(folder):
            command = [*COMMAND, "review", folder, "--port", "0", "--no-browser", "--reviewer", "ada"]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            page = stack.enter_context(browser.new_context(viewport={"width": 1500, "height": 880})).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", faults.append)
            page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
            page.goto(url)
            return page, server

        yield open_on
    assert faults == []


def shows(page, name):
    expect(page.locator("#title h2")).to_have_text(name)


def lists(page, *names):
    expect(page.locator("#rows .row")).to_have_count(len(names))
    for row, name in zip(page.locator("#rows .row").all(), names, strict=True):
        expect(row).to_have_attribute("title", f"{name}.pfd")


def saved(folder):
    return {Path(row.path).stem: row.is_pulsar for row in training_labels(folder)}


def test_a_key_shows_the_files_own_fold_with_its_own_numbers(open_page, refined_folder, tmp_path):
    page, _ = open_page(refined_folder)
    facts, title = page.locator("#facts"), page.locator("#title")

    def plot():
        return page.locator("#fold").evaluate("canvas => canvas.toDataURL()")

    expect(facts).to_contain_text("91.23 ± 0.46 pc/cm³")
    for words in ("Acceleration -12.3 ± 1.2 m/s²", "Masked 12.5%", "Folded at 3 times", "File's DM 85.84"):
        expect(page.locator("#refinement")).to_contain_text(words)
    refined = plot()
    page.keyboard.press("f")
    expect(title).to_contain_text("as filed")
    expect(facts).to_contain_text("85.84 pc/cm³")
    assert plot() != refined
    page.keyboard.press("f")
    expect(facts).to_contain_text("91.23")
    assert plot() == refined

    page.keyboard.press("f")
    page.keyboard.press("d")  # The next candidate is shown as it was judged.
    shows(page, "series.pfd")
    expect(title).to_contain_text("time series")
    expect(title).not_to_contain_text("as filed")
    (tmp_path / "series.pfd").unlink()
    page.keyboard.press("f")
    expect(page.locator("#error")).to_contain_text("series.pfd has moved or changed")
    expect(title).not_to_contain_text("as filed")


def test_keys_label_move_and_undo_and_a_reload_keeps_it_all(open_page, folder):
    page, server = open_page(folder)
    shows(page, "first.pfd")
    expect(page.locator("#keys [data-label=RFI]")).to_have_text("YInterference")
    page.keyboard.press("s")
    shows(page, "first_again.pfd")
    page.keyboard.type("wiYu")  # Faster than the plots can come.
    shows(page, "doubtful.pfd")
    assert saved(folder) == {"first": True, "second": False, "third": False}

    page.reload()
    shows(page, "doubtful.pfd")
    expect(page.locator("#rows .label")).to_have_text(["Tier 1", "Interference", "Noise"])
    page.keyboard.press("z")
    shows(page, "third.pfd")
    page.keyboard.type("ar")
    expect(page.locator("#rows .label")).to_have_text(["Tier 1"])
    assert saved(folder) == {"first": True}

    page.fill("#reviewer", "bo")
    page.keyboard.press("Enter")
    expect(page.locator("#rows .label")).to_have_count(0)
    page.keyboard.press("a")
    expect(page.locator("#details")).to_contain_text("ada: Tier 1")

    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0
    page.keyboard.press("y")
    expect(page.locator("#saved")).to_contain_text("Not saved")
    shows(page, "first.pfd")


def test_filters_the_scatter_plot_and_the_other_views(open_page, folder):
    page, _ = open_page(folder)
    lists(page, "first", "second", "third", "doubtful", "mains")
    page.select_option("[name=status]", "interference")
    expect(page.locator("#details")).to_contain_text("at the birdie of 50 Hz")
    page.select_option("[name=status]", "known")
    expect(page.locator("#details")).to_contain_text("J1040-2000 firm")
    page.select_option("[name=status]", "all")
    page.fill("[name=dm_from]", "100")
    lists(page, "first", "third")
    expect(page.locator("#count")).to_have_text("2 of 6 sources")
    page.reload()
    lists(page, "first", "third")

    page.keyboard.press("/")
    page.keyboard.type("you")  # Letters that label, anywhere else.
    expect(page.locator("#empty")).to_have_text("Nothing passes these filters.")
    page.click("[type=reset]")
    lists(page, "first", "second", "third", "doubtful", "mains")
    assert saved(folder) == {}

    box = page.locator("#scatter").bounding_box()
    page.mouse.move(box["x"] + 55, box["y"] + 12)
    page.mouse.down()
    page.mouse.move(box["x"] + 140, box["y"] + box["height"] - 40)
    page.mouse.up()
    lists(page, "second")
    page.click("[type=reset]")
    lists(page, "first", "second", "third", "doubtful", "mains")
    page.mouse.click(box["x"] + 288, box["y"] + 58)
    shows(page, "third.pfd")

    page.click("button[data-tab=clusters]")
    expect(page.locator("#count")).to_have_text("11 of 11 candidates")
    page.select_option("[name=verdict]", "outlier")
    lists(page, "noise2")
    page.select_option("[name=verdict]", "")
    page.click("button[data-tab=audit]")
    expect(page.locator("#count")).to_have_text("5 of 5 sampled rejects")
    shows(page, "noise2.pfd")
    page.keyboard.press("i")
    expect(page.locator("#saved")).to_contain_text("Saved as Tier 1")
    assert saved(folder) == {"noise2": True}


def test_an_empty_store_says_so_and_fills_as_the_night_runs(open_page, tmp_path, records):
    with connect(tmp_path, write=True):
        page, _ = open_page(tmp_path)
    expect(page.locator("#empty")).to_contain_text("No candidates yet")
    page.keyboard.type("idsz")
    expect(page.locator("#saved")).to_have_text("Nothing to undo.")
    for tab in ("clusters", "audit", "queue"):
        page.click(f"button[data-tab={tab}]")
        expect(page.locator("body")).to_have_attribute("data-tab", tab)
    expect(page.locator("#error")).to_be_hidden()
    add_to_store(tmp_path, records[:1], "accept", ["/night/first.pfd"])
    shows(page, "first.pfd")
    inked = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter(Boolean).length"
    assert page.eval_on_selector("#fold", inked) > 100_000


def test_hostile_names_stay_text(open_page, hostile_folder):
    page, _ = open_page(hostile_folder)
    shows(page, HOSTILE_NAMES[0])
    page.select_option("[name=status]", "all")
    for name in (HOSTILE_NAMES[1], "$(touch made) $\\frac{$ \\x1b[2J\\n=1+1.pfd", "caf\\xe9 脉.pfd", HOSTILE_NAMES[4]):
        page.keyboard.press("u")
        shows(page, name)
    expect(page.locator("#facts")).to_contain_text(HOSTILE_TEXT)
    expect(page.locator("#details")).to_contain_text(HOSTILE_TEXT)
    assert page.locator("main img, main script").count() == 0
    assert page.title().startswith("hostile")
    assert len(training_labels(hostile_folder)) == 4
