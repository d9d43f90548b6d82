"""The page's server behind a network that a test can slow down or break, and what tests expect of the page."""

import asyncio
import threading
from pathlib import Path

import numpy as np
import uvicorn
from fastapi.responses import PlainTextResponse
from playwright.sync_api import expect
from sources.handmade import add_to_store

from sifter.review.access import Access
from sifter.review.server import create_app, listen
from sifter.store import candidates
from sifter.store.database import connect
from sifter.store.labels import standing_labels
from sifter.store.sources import current_grouping

PATIENCE_MS = 60_000
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Each new window would load the address bar's pop-ups and a spare renderer, which is a third of a test's work. This
# list replaces Playwright's own, so it repeats the features that would use the network.
UNUSED = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,SpareRendererForSitePerProcess"
ONLINE = "MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch,HttpsUpgrades"
QUIET.append(f"--disable-features={UNUSED},{ONLINE}")
# The page waits one to two seconds between its polls and its retries. In a test it waits a fifth as long.
HASTE = """const slowTimeout = setTimeout;
    window.setTimeout = (run, ms, ...values) => slowTimeout(run, ms > 1000 && ms <= 2000 ? ms / 5 : ms, ...values);"""
expect.set_options(timeout=PATIENCE_MS)


class Site:
    """`held`, `failing` and `unanswered` are sets of the starts of paths. An unanswered request does take effect."""

    def __init__(self, stack, browser, folder, size=(1500, 880), script="", night=None):
        self.delay_s, self.held, self.failing, self.unanswered = 0, set(), set(), set()
        self.faults, self.asked = [], []
        self.serve(folder, night)
        listener = stack.enter_context(listen("127.0.0.1", 0, or_next=False))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server = uvicorn.Server(uvicorn.Config(self, log_level="critical", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        stack.callback(self.held.clear)
        self.context = stack.enter_context(browser.new_context(viewport={"width": size[0], "height": size[1]}))
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.add_init_script(HASTE + script)
        self.context.on("weberror", lambda fault: self.faults.append(fault.error))
        self.context.on("request", lambda it: it.url.startswith(self.url) or self.faults.append(it.url))

    def serve(self, folder, night=None):
        self.app = create_app(folder, "ada", Access.for_host("127.0.0.1"), night)

    def open(self, address=""):
        page = self.context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(self.url + address)
        return page

    async def __call__(self, scope, receive, send):
        def is_among(starts):
            return scope["path"].startswith(tuple(starts))

        async def drop(_):
            pass

        if is_among(["/api/"]):
            await asyncio.sleep(self.delay_s)
        while is_among(self.held):
            await asyncio.sleep(0.01)
        is_failing, is_unanswered = is_among(self.failing), is_among(self.unanswered)
        if not is_failing:
            await self.app(scope, receive, drop if is_unanswered else send)
        if is_failing or is_unanswered:
            await PlainTextResponse("Bad gateway.", 502)(scope, receive, send)
        self.asked.append(scope["path"])


def shows(page, name):
    expect(page.locator("#title h2")).to_have_text(name)


def press(page, key, then_shown):
    page.keyboard.press(key)
    shows(page, then_shown)


def lists(page, *names):
    expect(page.locator("#rows .row .file")).to_have_text([f"{name}.pfd" for name in names])


def labels_in(folder):
    with connect(folder) as connection:
        return standing_labels(connection, folder, current_grouping(connection, folder))


def saved(page, folder, reviewer="ada"):
    """A reviewer's labels by file, once the page has sent all that it had."""
    page.wait_for_function("() => !Object.keys(localStorage).some((key) => key.startsWith('unsaved:'))")
    return {Path(label.path).stem: label.label for label in labels_in(folder) if label.reviewer == reviewer}


def id_of(folder, name):
    with connect(folder) as connection:
        return candidates.find_name(connection, f"{name}.pfd").id


def add_like(folder, record, name, verdict="accept", **values):
    """Store a copy of a record with some values changed."""
    rows = np.array([record])
    if "period_s" in values:
        values |= dict.fromkeys(("period_topo_s", "period_bary_s"), values["period_s"])
    for field, value in values.items():
        rows[field] = value
    return add_to_store(folder, rows, verdict, [f"/night/{name}"])[0]
