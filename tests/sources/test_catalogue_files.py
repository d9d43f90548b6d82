"""Files as people really have them, each given to a folder that holds one fold of J1830-1030."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from sifter.formats import pfd, prepfold
from sifter.formats.features import read_features
from sifter.sources.catalogue import read_catalogue
from sifter.sources.pointings import read_pointings
from support import read_csv, sifter

FILES = Path(__file__).parent / "catalogues"
# These are the headings of the first release's two sheets.
SOURCES = (
    "source_id,status,score,members,fundamental_period_s,known_pulsar,possible_pulsar,period_ratio,period_offset,"
    "dm_offset,separation_deg,chance,interference,labels,id,path,verdict,period_s,dm,snr,mjd,beam,ra_deg,dec_deg\n"
    "S0123456789ab,{status},0.9,1,0.07310612345678,{match},,,,,,,,{labels},0123,/a b.pfd,{verdict},0.1462,85.3,20,"
    "59000.1,,277.5,-10.5\n"
    "Sfffffffffff0,new,0.8,1,,,,,,,,,,,ffff,/table.csv#1,accept,,,,,,,\n"
)
FOLLOWUP = (
    "source_id,labels,status,position,ra_deg,dec_deg,period_s,period_frame,period_derivative,epoch_mjd,"
    "fundamental_period_s,dm,snr,catalogue_match,plot,prepfold,path\n"
    "S0123456789ab,{labels},{status},18:30:00.0 -10:30:00,277.5,-10.5,0.1462,barycentric,-8e-10,59000.1,"
    "0.07310612345678,85.3,20,{match},plots/S.png,prepfold -p 0.1462 -pd -8e-10 -dm 85.3 -o S a.fil,/a.pfd\n"
)


@pytest.fixture(scope="module")
def sifted(tmp_path_factory):
    sifter("run", FILES / "J1830.pfd", "--out", folder := tmp_path_factory.mktemp("J1830"))
    return folder


@pytest.fixture
def regroup(sifted, tmp_path):
    def with_file(option, path, status=0):
        folder = shutil.copytree(sifted, tmp_path / "results", dirs_exist_ok=True)
        done = sifter("regroup", folder, option, path, status=status)
        (source,) = read_csv(folder / "sources.csv")
        return source, done.stderr

    return with_file


@pytest.mark.parametrize(
    "name",
    ["web_short.csv", "units_ms.csv", "units_pdot.csv", "errors_in_brackets.csv", "fortran.db", "typo.db", "stars.db"],
)
def test_each_catalogue_names_the_pulsar_and_any_entry_that_it_leaves_out(regroup, name):
    source, warnings = regroup("--catalog", FILES / name)
    assert (source["known_pulsar"], source["period_ratio"]) == ("J1830-1030", "1/1")
    assert ("J0417+3300 is left out" in warnings) == (name in ("typo.db", "stars.db"))


@pytest.mark.parametrize(
    ("option", "name"),
    [("--catalog", "web_degrees.csv"), ("--birdies", "harmonics.birds"), ("--birdies", "note.zaplist")],
)
def test_a_file_that_is_about_something_else_leaves_the_pulsar_new(regroup, option, name):
    assert regroup(option, FILES / name)[0]["status"] == "new"


def test_birdies_under_a_swapped_heading_are_refused(regroup):
    assert "the heading is '# width freq'" in regroup("--birdies", FILES / "swapped.birds", status=1)[1]


def test_a_pointing_may_be_written_with_primes():
    assert read_pointings(FILES / "pointings_with_primes.csv") == [("x", None, 286.375, 6.5)]


@pytest.mark.parametrize("sheet", ["sources.csv", "followup.csv"])
def test_a_folders_own_sheets_name_its_source(sifted, regroup, tmp_path, sheet):
    sifter("export", sifted, "--format", "csv", "--format", "followup", "--out", tmp_path / "sheets")
    (earlier,) = read_csv(tmp_path / "sheets" / sheet)
    assert regroup("--catalog", tmp_path / "sheets" / sheet)[0]["known_pulsar"] == earlier["source_id"]


@pytest.mark.parametrize("sheet", [SOURCES, FOLLOWUP], ids=["sources", "followup"])
@pytest.mark.parametrize(
    ("status", "labels", "verdict", "expected"),
    [
        ("new", "", "accept", [("S0123456789ab", False)]),
        ("possible", "T2_CAND", "review", [("S0123456789ab", False)]),
        ("known", "", "review", [("J1830-1030", False)]),
        ("interference", "T1_CAND", "accept", [("S0123456789ab", False)]),
        ("new", "RFI T1_CAND", "accept", [("S0123456789ab", True)]),
        ("interference", "", "accept", []),
        ("new", "NOISE", "accept", []),
        ("known", "RFI", "accept", []),
    ],
)
def test_a_sheets_row_counts_as_far_as_it_was_believed(tmp_path, sheet, status, labels, verdict, expected):
    (path := tmp_path / "sheet.csv").write_text(
        sheet.format(status=status, labels=labels, verdict=verdict, match="J1830-1030")
    )
    pulsars = read_catalogue(path).pulsars
    assert [(pulsar.name, pulsar.doubtful) for pulsar in pulsars] == expected
    for pulsar in pulsars:
        assert (1 / pulsar.frequency_hz, pulsar.dm, pulsar.ra_deg) == pytest.approx((0.07310612, 85.3, 277.5))
        assert np.isnan(pulsar.frequency_derivative)


def test_a_doubtful_source_that_is_seen_again_stays_in_the_queue(regroup, tmp_path):
    (path := tmp_path / "sheet.csv").write_text(SOURCES.format(status="new", labels="", verdict="review", match=""))
    source, _ = regroup("--catalog", path)
    assert (source["status"], source["possible_pulsar"]) == ("possible", "S0123456789ab")


def test_a_second_derivative_is_taken_into_the_period_and_its_first():
    fields = pfd.parse(memoryview((FILES / "J1830.pfd").read_bytes()))
    curved = (fields.period_bary[0], -2e-7, 3e-8)
    fold = prepfold.align(fields._replace(period_topo=curved, period_bary=curved))
    times_s = np.linspace(0, fold.header.duration_s, 2001)
    half_derivative, period_s, _ = np.polyfit(times_s, np.polyval(np.polyint([3e-8 / 2, -2e-7, curved[0]]), times_s), 2)
    steady = fold.steady_header
    assert fold.header.period_s == curved[0]
    assert steady.period_s - curved[0] == pytest.approx(period_s - curved[0], rel=2e-3)
    assert steady.period_derivative == pytest.approx(2 * half_derivative, rel=2e-3)


@pytest.mark.parametrize(
    ("headings", "row", "expected"),
    [
        ("kurtosis,skewness", "0.4,0.2,5,20,0.9,0.7", [0.2, 0.4, 0.7, 0.9]),
        ("skewness,kurtosis", "0.2,0.4,5,20,0.7,0.9", [0.2, 0.4, 0.7, 0.9]),
        ("kurtosis,skewness", "0.4,0.2,5,20,74,8", [0.2, 0.4, 8, 74]),
        ("kurtosis,skewness", "0.2,0.4,5,20,8,74", [0.2, 0.4, 8, 74]),
    ],
)
def test_a_small_feature_table_goes_by_its_headings_unless_its_values_refute_them(tmp_path, headings, row, expected):
    names = [f"{curve} {moment}" for curve in ("profile", "DM") for moment in ("mean", "std", *headings.split(","))]
    (path := tmp_path / "table.csv").write_text(f"name,{','.join(names)}\na,100,40,{row}\nTotal,100,40,{row}\n")
    assert read_features(path).features[:, [2, 3, 6, 7]].tolist() == [expected]
