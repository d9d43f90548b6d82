"""What a discovery needs, in `show`, the page's payload and the follow-up sheet."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import EarthLocation, SkyCoord
from astropy.time import Time
from astropy.utils import iers
from sources.handmade import add_to_store

from driving import give_knowledge
from sifter import sift
from sifter.review.discovery import describe_discovery
from sifter.review.discovery_facts import discovery_payload
from sifter.review.exports import export
from sifter.review.surroundings import load_surroundings
from sifter.sources.catalogue import read_catalogue
from sifter.sources.dishes import guess_width_deg
from sifter.sources.galaxy import model_dispersion
from sifter.sources.timing import Measured, Spin, provisional_name, shows_orbit, weighted_mean
from sifter.store.database import connect
from sifter.store.knowledge import read_knowledge_files, save_knowledge
from sifter.store.labels import add_label
from sifter.store.lookup import look_up
from sifter.store.notes import add_note
from sifter.store.sources import current_grouping
from support import SYNTHETIC, read_csv, sifter

PULSAR_A, PULSAR_D = (f"mk_60500.2500000000_cfbf00000_0000{row}.ar" for row in (1, 4))
BEAM_0 = SkyCoord("17:48:04.8 -24:46:45", unit=("hourangle", "deg"))


def discover(folder, name, payload=False):
    with connect(folder) as connection:
        grouping = current_grouping(connection, folder)
        candidate = look_up(connection, folder, grouping, str(name))
        listed, _ = grouping.by_member().get(candidate.number, (None, None))
        if payload:
            return discovery_payload(connection, folder, candidate, listed)
        return describe_discovery(connection, load_surroundings(folder), candidate, listed)


def par_values(text):
    return {key: rest for key, *rest in (line.split() for line in text.splitlines() if line[0] != "#")}


def sheet(folder, top=0):
    list(export(folder, None, ["followup"], top))
    return read_csv(folder / "export/followup.csv")


@pytest.fixture(scope="module")
def meerkat(real_data, tmp_path_factory):
    """Three beams 25 arcseconds apart, and the first again a week later. A has S/N 40, 20 and 10; D is a binary."""
    folder = tmp_path_factory.mktemp("meerkat")
    beams = sorted(real_data.glob("psrfits/made/pulsarx/mk_*"))
    sift(beams, folder, workers=1, catalogs=[real_data / "catalogue/psrcat.db"])
    return folder


def test_a_pulsar_in_three_beams_is_placed_by_them_and_better_once_their_width_is_given(meerkat):
    def offset_and_error():
        position = discover(meerkat, PULSAR_A).position
        return SkyCoord(*position[:2], unit="deg").separation(BEAM_0).arcsec, position.error_deg * 3600

    assert discover(meerkat, PULSAR_D).position.error_deg < 1 / 60  # It is in one beam, but their spacing is known.
    offset, error = offset_and_error()
    assert offset < 2 * error < 60
    save_knowledge(meerkat, read_knowledge_files(meerkat, beam_width="40arcsec"))
    offset, smaller_error = offset_and_error()
    assert offset < smaller_error < min(error, 8)
    assert dict(discover(meerkat, PULSAR_A, payload=True)["facts"])["From"].endswith('a beam 40" wide')


def test_the_dm_is_the_mean_of_the_detections_and_the_galaxy_is_as_pulsarx_has_it(meerkat):
    found = discover(meerkat, PULSAR_A)
    assert (found.dm_detections, found.binary) == (4, False)
    assert abs(found.dm.value - 71.3) < 2 * found.dm.error < 2 * found.candidate.dm_error
    assert found.galactic == pytest.approx((BEAM_0.galactic.l.deg, BEAM_0.galactic.b.deg), abs=0.01)
    assert found.dispersion == pytest.approx((2134.2, 623.8), rel=0.01)
    assert [neighbour.pulsar.name[:10] for neighbour in found.neighbours] == ["J1748-2446"] * 3


def test_without_the_electron_model_pulsarxs_own_values_stand_in(meerkat, folder, monkeypatch):
    monkeypatch.setattr("sifter.sources.galaxy.find_spec", lambda name: None)
    assert discover(meerkat, PULSAR_A).dispersion == pytest.approx((2134.2, 623.824751))
    assert "Distance" not in dict(discover(folder, "first.pfd", payload=True)["facts"])


def test_a_dm_beyond_the_galaxys_has_no_distance_and_is_no_veto(folder):
    assert model_dispersion(0, 90, 300).distance_pc is None
    first = sheet(folder, top=1)[0]
    assert (Path(first["path"]).stem, first["status"], first["distance_pc"]) == ("first", "new", "")
    assert float(first["galaxy_dm"]) < 30


def test_the_par_file_has_the_barycentric_spin_that_astropy_gives(meerkat):
    found = discover(meerkat, PULSAR_A)
    values = par_values(found.par)
    place = SkyCoord(values["RAJ"][0], values["DECJ"][0], unit=("hourangle", "deg"))
    assert place.separation(SkyCoord(*found.position[:2], unit="deg")).arcsec < 0.2
    middle = Time(60500.25 + 32 / 86400, format="mjd", location=EarthLocation.from_geodetic(21.44, -30.71))
    with iers.conf.set_temp("auto_download", False):
        early, late = (it.tdb + it.light_travel_time(place) for it in middle + [-30, 30] * units.s)
    frequency_hz, _, error_hz = map(float, values["F0"])
    assert frequency_hz == pytest.approx(60 / (late - early).sec / 0.0893712, abs=error_hz)
    assert error_hz / frequency_hz < 1e-5  # The Earth's motion is three times this.
    assert float(values["PEPOCH"][0]) == pytest.approx((early.mjd + late.mjd) / 2, abs=1 / 86400)
    assert (values["PSRJ"], values["F1"], values["UNITS"]) == (["J1748-24"], ["0"], ["TDB"])


def test_show_gives_a_binarys_period_against_time(meerkat, tmp_path):
    said = sifter("show", meerkat, PULSAR_D, "--out", "d.png", "--par", "d.par", cwd=tmp_path).stdout
    accelerations = re.findall(r"^  MJD 6050[07]\.\d+  23\.\d+\(\d+\) ms  (-?\d+) ± ", said, re.MULTILINE)
    assert list(map(float, accelerations)) == pytest.approx([5000, -4000], abs=200)
    assert "No prepfold command can be made.\n  It is a PSRFITS archive" in said
    assert (tmp_path / "d.periods.png").stat().st_size > 5000
    assert "holds only at PEPOCH" in (tmp_path / "d.par").read_text()


def test_the_sheet_has_it_all(meerkat):
    for name in (PULSAR_A, PULSAR_D):
        add_label(meerkat, "ada", discover(meerkat, name).candidate.id, name, "T1_CAND")
    out, (alone, binary) = meerkat / "export", sheet(meerkat)
    assert (alone["binary"], alone["period_plot"], binary["binary"]) == ("0", "", "1")
    assert all((out / binary[name]).is_file() for name in ("plot", "period_plot", "par"))
    assert (out / alone["par"]).read_text() == discover(meerkat, PULSAR_A).par
    assert abs(float(binary["acceleration_m_s2"]) - 5000) < 2 * float(binary["acceleration_error_m_s2"])
    assert [row["source_id"] for row in read_csv(out / "periods.csv")].count(binary["source_id"]) == 2


def test_a_fold_that_was_made_with_an_orbit_keeps_it(real_data, tmp_path):
    (path,) = real_data.glob("pfd/*/*_185_beam_09_*.pfd")
    sift(path, tmp_path, workers=1)
    values = par_values(discover(tmp_path, path).par)
    assert [float(values[key][0]) for key in ("PB", "A1", "T0")] == pytest.approx([0.1575003, 4.221187, 56132.18376])


def test_with_no_position_there_is_a_period_and_a_command_but_no_par(tmp_path):
    path = SYNTHETIC / "pulsar_unknown_position.pfd"
    sift(path, tmp_path, workers=1)
    payload = json.loads(json.dumps(discover(tmp_path, path, payload=True), allow_nan=False))
    assert "topocentric" in dict(payload["facts"])["Spin period"]
    assert " -topo " in payload["prepfold"]
    assert (payload["par"], payload["par_note"]) == (None, "A .par file needs a position.")

    (table := tmp_path / "pointings.csv").write_text("observation,ra,dec\npulsar_unknown,18:30:00,-00:21:30\n")
    give_knowledge(tmp_path, pointings=table)
    assert par_values(discover(tmp_path, path).par)["DECJ"][0] == "-00:21:30.0"


@pytest.mark.parametrize(
    "values",
    [
        {"mjd": np.nan, "duration_s": np.nan, "centre_mhz": np.nan, "dm": np.nan, "snr": np.nan},
        {"mjd": 1e11, "duration_s": 1e11, "dec_deg": 90, "dm": -5, "period_error_s": 0, "dm_error": np.inf},
        {"period_s": np.nan, "period_topo_s": np.nan, "period_bary_s": np.nan, "ra_deg": np.nan},
        {"period_topo_s": np.nan, "duration_s": 1e-9, "snr": -1, "centre_mhz": 1e-6, "dm": 1e11},
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_header_with_odd_or_missing_values_gives_what_it_can(records, tmp_path, values):
    odd = records[[0]]
    for name, value in values.items():
        odd[name] = value
    add_to_store(tmp_path, odd, "accept", ["/night/odd.pfd"])
    payload = json.dumps(discover(tmp_path, "odd.pfd", payload=True), allow_nan=False)
    assert not re.search(r"\b(nan|inf)\b", payload)


def test_the_sheet_lists_each_fold_that_was_put_in_a_tier_and_not_its_sources_best(folder, records):
    harmonic = records[[6]]
    for name in ("period_s", "period_topo_s", "period_bary_s"):
        harmonic[name] /= 3
    harmonic["snr"], harmonic["dm"] = 15, 90.5
    (identity,) = add_to_store(folder, harmonic, "accept", ["/night/faint.pfd"])
    assert discover(folder, "faint.pfd").name == discover(folder, "known.pfd").name
    add_label(folder, "ada", identity, "/night/faint.pfd", "T1_CAND")
    add_label(folder, "bo", discover(folder, "known.pfd").candidate.id, "/night/known.pfd", "T2_CAND")
    add_note(folder, "ada", identity, "Not a harmonic?")

    faint, bright = sheet(folder)
    assert (faint["id"], faint["labels"], faint["dm"], faint["snr"]) == (identity, "T1_CAND", "90.5", "15.0")
    assert float(faint["period_s"]) == float(faint["fundamental_period_s"]) == pytest.approx(0.25 / 3)
    assert float(par_values((folder / "export" / faint["par"]).read_text())["F0"][0]) == pytest.approx(12)
    assert (bright["source_id"], bright["period_s"]) == (faint["source_id"], "0.25")
    assert len({(folder / "export" / row["plot"]).read_bytes() for row in (faint, bright)}) == 2
    assert faint["notes"] == "ada: Not a harmonic?"


def test_as_a_catalogue_the_sheet_gives_no_firm_name_from_a_fold_that_only_passed_for_review(folder):
    names = {row["source_id"]: Path(row["path"]).stem for row in sheet(folder, top=4)}
    pulsars = read_catalogue(folder / "export/followup.csv").pulsars
    assert [names[pulsar.name] for pulsar in pulsars if pulsar.doubtful] == ["doubtful"]
    assert len(pulsars) == 4


def test_a_tier_stays_on_the_sheet_when_the_store_lacks_its_fold(folder):
    add_label(folder, "ada", "ab" * 16, "/night/gone.pfd", "T1_CAND")
    gone, _ = sheet(folder, top=1)
    assert [gone[name] for name in ("path", "labels", "status")] == ["/night/gone.pfd", "T1_CAND", "missing"]
    assert len(read_catalogue(folder / "export/followup.csv").pulsars) == 1


def test_an_export_removes_its_own_old_plots_and_no_other_file(folder):
    def files():
        return {str(path.relative_to(folder / "export")) for path in folder.glob("export/*/*")}

    assert len(sheet(folder, top=2)) == 2
    (folder / "export/plots/mine.png").touch()
    list(export(folder, None, ["candyjar"], 2))
    (row,) = sheet(folder, top=1)
    list(export(folder, None, ["candyjar"], 1))
    (for_candyjar,) = read_csv(folder / "export/candidates.csv")
    assert files() == {
        row["plot"],
        row["par"],
        "plots/mine.png",
        for_candyjar["png_path"],
        for_candyjar["metafile_path"],
    }


@pytest.mark.parametrize(("verdict", "dm", "unseen"), [("reject", 300, 1), ("accept", 30, 1), ("accept", 310, 0)])
def test_a_beam_that_passed_a_fold_of_the_same_dm_is_not_taken_to_have_missed_the_source(
    records, tmp_path, verdict, dm, unseen
):
    rows = records[[0, 3]]
    for name in ("mjd", "ra_deg"):
        rows[name] = rows[name][0]
    rows["dec_deg"][1], rows["beam"][1], rows["dm"][1] = -20.1, 4, dm
    for name in ("period_s", "period_topo_s", "period_bary_s"):
        rows[name][1] = 0.1 * np.pi**0.5
    add_to_store(tmp_path, rows, ["accept", verdict], ["/night/a.pfd", "/night/b.pfd"])
    position = discover(tmp_path, "a.pfd").position
    assert (position.seen, position.unseen, position.dec_deg > -19.999) == (1, unseen, bool(unseen))


def test_a_beam_of_unknown_width_is_guessed_from_its_dish():
    guesses_arcmin = [60 * guess_width_deg(name, 1400) for name in ("FAST ", "Parkes", "IAR1", "")]
    assert guesses_arcmin == pytest.approx([3, 14, 30, 14], rel=0.05)


def test_spin_down_is_no_orbit_but_a_spin_up_is():
    def spins(*periods_s):
        return [Spin(60000 + 100 * n, period_s, 1e-9, None, None) for n, period_s in enumerate(periods_s)]

    assert not shows_orbit([])
    assert not shows_orbit(spins(0.1, 0.10000005, 0.1000001))
    assert shows_orbit(spins(0.10000005, 0.1))
    assert shows_orbit(spins(0.1, 0.1001))


def test_a_mean_of_values_that_disagree_has_a_wider_error():
    assert weighted_mean([Measured(10, 1), Measured(10, 1), Measured(99, None)]) == pytest.approx((10, 0.5**0.5))
    assert weighted_mean([Measured(0, 1), Measured(20, 1)]) == pytest.approx((10, 10))


def test_a_provisional_name_is_cut_and_not_rounded():
    assert [provisional_name(359.999, -0.9), provisional_name(15, 89.9)] == ["J2359-00", "J0100+89"]
