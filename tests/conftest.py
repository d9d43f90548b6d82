import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from sifter.scoring.bundle import load_bundle
from support import sifter

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def _fail_if_skipped(report):
    if os.environ.get("CI") and report.skipped:
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SIFTER_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set SIFTER_TEST_DATA to the folder of real candidates")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def bundle():
    return load_bundle()


@pytest.fixture(scope="session")
def small_unit_model(bundle, tmp_path_factory):
    """The shipped model's folder, but with units of 50, so that a short night has several windows."""
    folder = tmp_path_factory.mktemp("model")
    replace(bundle, unit_size=50).save(folder)
    return folder


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """A simulated night of 420 small files and truth.csv. Not to be changed."""
    folder = tmp_path_factory.mktemp("night")
    sifter("simulate", "--out", folder, "-n", 420, "--seed", 11, "--bands", 16)
    return folder
