import os
import shutil
from contextlib import ExitStack
from fractions import Fraction

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import sync_playwright
from review.browsing import QUIET, Site
from review.hostile import HOSTILE_NAMES, HOSTILE_TEXT
from sources.handmade import add_to_store
from threadpoolctl import threadpool_limits

from driving import give_knowledge
from sifter.formats.files import Reader
from sifter.producers.simulator.night import DEFAULT_SHAPE, RECEIVER
from sifter.producers.simulator.pulsars import draw_pulsar
from sifter.producers.simulator.render import Pointing, to_fold
from sifter.producers.simulator.scenes import nonpulsar_scene, pulsar_scene
from sifter.producers.simulator.setups import Setup
from sifter.reduction.record import reduce, reduce_as_filed
from sifter.review.access import Access
from sifter.review.server import create_app
from support import SYNTHETIC

# Name, verdict, period in seconds, DM, right ascension and S/N. The queue's order is this one, as far as "mains".
NIGHT = [
    ("first", "accept", 0.1, 300, 10, 60),
    ("first_again", "accept", 0.1, 300, 10.02, 20),
    ("second", "accept", 0.0052, 30, 40, 30),
    ("third", "accept", 0.91, 150, 70, 25),
    ("doubtful", "review", 0.33, 8, 100, 12),
    ("mains", "accept", 0.02, 60, 130, 20),
    ("known", "accept", 0.25, 90, 160, 40),
    *((f"noise{n}", "reject", 0.037 * (n + 1), 500, 200 + 10 * n, None) for n in range(5)),
]


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """The `sifter` command does the same. Idle BLAS threads spin, and would take a core from the browser."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def records():
    rng, made = np.random.default_rng(5), []
    for _, _, period_s, dm, ra_deg, snr in NIGHT:
        setup = Setup(RECEIVER, DEFAULT_SHAPE, period_s, dm)
        scene = nonpulsar_scene(rng, setup, "noise")
        if snr:
            scene = pulsar_scene(rng, setup, draw_pulsar(np.random.default_rng(1), RECEIVER, False), Fraction(1), snr)
        made.append(reduce(to_fold(scene, Pointing("Simulated", "", 60000 + ra_deg / 360, ra_deg, -20, 3))))
        made[-1]["snr"], made[-1]["dm"] = snr or 5, dm
    return np.concatenate(made)


@pytest.fixture(scope="session")
def _made_folder(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    add_to_store(folder, records, [row[1] for row in NIGHT], [f"/night/{row[0]}.pfd" for row in NIGHT])
    (folder / "known.csv").write_text("name,period_s,dm,ra_deg,dec_deg\nJ1040-2000,0.250000,90,160,-20\n")
    (folder / "site.birds").write_text("50 0.1\n")
    give_knowledge(folder, [folder / "known.csv"], [folder / "site.birds"])
    return folder


@pytest.fixture
def folder(_made_folder, tmp_path):
    """A result folder of NIGHT, with its verdicts set by hand."""
    return shutil.copytree(_made_folder, tmp_path / "results")


@pytest.fixture
def hostile_folder(records, tmp_path):
    """Accepted candidates whose names, headers and catalogue try to be more than text. The last is a known pulsar."""
    folder, rows = tmp_path / "hostile", records[[0, 2, 3, 4, 6]]
    add_to_store(folder, rows, "accept", [f"/night/{name}" for name in HOSTILE_NAMES], observation=HOSTILE_TEXT)
    quoted = HOSTILE_TEXT.replace('"', '""')
    (folder / "known.csv").write_text(f'name,period_s,dm,ra_deg,dec_deg\n"{quoted}",0.250000,90,160,-20\n')
    give_knowledge(folder, [folder / "known.csv"])
    return folder


@pytest.fixture
def refined_folder(tmp_path):
    """Two real files whose stored folds are not their own. `binary.pfd` is first, and `series.pfd` is a time series."""
    names = {"binary.pfd": "pulsar.pfd", "series.pfd": "series.pfd"}
    paths = [str(shutil.copy(SYNTHETIC / original, tmp_path / name)) for name, original in names.items()]
    ids, folds = zip(*(Reader().read(path) for path in paths), strict=True)
    rows = np.concatenate([reduce_as_filed(fold) for fold in folds])
    rows["masked_share"], rows["period_multiple"] = 0.125, (3, 1)
    values = {"period_s": 0.0123456789, "period_bary_s": 0.0123456789, "period_topo_s": 0.0123461234}
    values |= {"period_error_s": 2.34e-8, "dm": 91.234, "dm_error": 0.46, "snr": 77.7, "jerk_m_s3": 0.0123}
    for name, value in (values | {"acceleration_m_s2": -12.34, "acceleration_error_m_s2": 1.2}).items():
        rows[name][0] = value
    rows["planes"][0] = np.roll(rows["planes"][0], 16, axis=-1)
    add_to_store(tmp_path / "refined", rows, "accept", paths, ids)
    return tmp_path / "refined"


@pytest.fixture(scope="session")
def _long_folder(records, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("long"), records[[2] * 24]
    for name in ("period_s", "period_topo_s", "period_bary_s"):
        rows[name] = 0.0031 * 1.171 ** np.arange(24)
    rows["ra_deg"], rows["dm"] = 5 + 14 * np.arange(24), 20 + 31 * np.arange(24)
    add_to_store(folder, rows, "accept", [f"/night/s{n:02d}.pfd" for n in range(24)])
    return folder


@pytest.fixture
def long_folder(_long_folder, tmp_path):
    """A queue of 24 sources, from s00 to s23."""
    return shutil.copytree(_long_folder, tmp_path / "long")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("SIFTER_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("install Chromium, or set SIFTER_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Serve a folder and open its page. No test may make the page throw, or ask for anything but its own server."""
    sites = []
    with ExitStack() as stack:

        def open_on(folder, address="", **options):
            sites.append(Site(stack, browser, folder, **options))
            return sites[-1].open(address), sites[-1]

        yield open_on
    assert [fault for site in sites for fault in site.faults] == []


@pytest.fixture
def client(folder):
    return TestClient(create_app(folder, "ada", Access.for_host("127.0.0.1")), base_url="http://127.0.0.1:8642")
