"""The PSRFITS reader, against astropy's values, known answers and the files of the programs that write it."""

import io
import math
import os
import shutil
import warnings

import numpy as np
import pytest
from astropy.io import fits as astropy_fits
from hypothesis import given
from hypothesis import strategies as st
from made_archives import BINARY, CANDS, MJD, NOISE, PULSAR, PULSARX, archive, history, noise, polyco, t2predict
from made_files import phcx_text

import sifter as package
from sifter.formats import psrfits, pulsarx
from sifter.formats.files import Reader
from sifter.formats.fold import DISPERSION_S
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name


def parse(content):
    return psrfits.parse(memoryview(bytearray(content)))


def middle_period_s(header):
    return header.period_topo_s + np.nan_to_num(header.period_derivative) * header.duration_s / 2


def astropy_intensity(content):
    """(sub-integrations, channels, bins) weighted, without baselines, and lowest frequency first."""
    with warnings.catch_warnings(action="ignore"), astropy_fits.open(io.BytesIO(content)) as file:
        header, rows = file["SUBINT"].header, file["SUBINT"].data
        shape = len(rows), header["NPOL"], header["NCHAN"], -1
        scales, offsets = (rows[name].astype(float).reshape(shape) for name in ("DAT_SCL", "DAT_OFFS"))
        values = rows["DATA"].reshape(shape) * scales + offsets
        total = values[:, : 1 if header["POL_TYPE"] == "IQUV" else 2].sum(axis=1)
        weighted = (total - total.mean(axis=2, keepdims=True)) * rows["DAT_WTS"].reshape(len(rows), -1, 1)
        return weighted[:, np.argsort(rows["DAT_FREQ"].reshape(len(rows), -1)[0])]


def assert_equal_but_for_rotation(profiles, expected):
    """Each profile must be the expected one, moved round by some whole number of bins."""
    assert profiles.shape == expected.shape
    bins = profiles.shape[2]
    lags = np.fft.irfft(np.fft.rfft(expected) * np.fft.rfft(profiles).conj(), bins).argmax(axis=2)
    moved = np.take_along_axis(expected, (np.arange(bins) + lags[..., None]) % bins, axis=2)
    np.testing.assert_allclose(profiles, moved, atol=1e-9 * abs(expected).max())


@given(
    st.tuples(st.integers(1, 5), st.integers(1, 6), st.integers(2, 40)),
    st.sampled_from([(1, "INTEN"), (1, "AABBCRCI"), (2, "AABB"), (4, "AABBCRCI"), (4, "LLRRCRCI"), (4, "IQUV")]),
    st.integers(0, 1000),
)
def test_values_equal_astropys_whatever_the_shape_scales_weights_and_order_of_channels(shape, polarisation, seed):
    (subints, channels, bins), (count, kind), rng = shape, polarisation, np.random.default_rng(seed)
    content = archive(
        noise((subints, count, channels, bins), seed),
        keywords={"POL_TYPE": kind},
        DAT_FREQ=np.tile(1200 + rng.permutation(channels), (subints, 1)).astype(rng.choice(["f4", "f8"])),
        DAT_WTS=rng.choice([0, 1, 2.5, 1.9e6], (subints, channels)).astype("f4"),
        DAT_SCL=rng.uniform(0.1, 3, (subints, count * channels)).astype("f4"),
        DAT_OFFS=rng.uniform(0, 2e8, (subints, count * channels)).astype("f4"),
    )
    fold, expected = parse(content), astropy_intensity(content)
    np.testing.assert_allclose(fold.cube.profiles, expected, atol=1e-9 * abs(expected).max())
    assert fold.band_mhz.tolist() == list(range(1200, 1200 + channels))


def test_pulsarxs_files_give_astropys_values_and_the_numbers_of_their_cands():
    listed = np.genfromtxt(CANDS, names=True, skip_header=11)
    for path, row in ((PULSAR, listed[1]), (BINARY, listed[3]), (NOISE, listed[6])):
        fold = parse(path.read_bytes())
        assert_equal_but_for_rotation(fold.cube.profiles, astropy_intensity(path.read_bytes()))
        header = fold.header
        assert 1 / middle_period_s(header) == pytest.approx(row["f0_new"], rel=1e-7)
        assert -header.period_derivative * row["f0_new"] ** 2 == pytest.approx(row["f1_new"], rel=1e-3, abs=1e-12)
        assert header.dm == pytest.approx(row["dm_new"], abs=1e-6)
        assert (header.mjd, header.duration_s, header.centre_mhz, header.bandwidth_mhz) == (MJD, 64, 1284, 856)
        assert (header.ra_deg, header.dec_deg) == pytest.approx((267.02, -24.779167))
    for path, row in ((PULSAR, listed[1]), (BINARY, listed[3])):
        assert package.read_candidate(path).snr == pytest.approx(row["SN_new"], rel=0.2)


def test_the_barycentric_period_is_tempo2s_but_for_the_earths_rotation():
    """tempo2 gave this period for this pulsar, at MeerKAT."""
    header = parse(PULSAR.read_bytes()).header
    assert header.period_topo_s == pytest.approx(0.0114237, rel=1e-9)
    assert header.period_s == header.period_bary_s == pytest.approx(1 / 87.54031259980667, rel=1.6e-6)


@pytest.mark.parametrize("written", ["with a history", "by PulsarX", "dedispersed"])
@pytest.mark.parametrize("step_mhz", [50, -50])
def test_an_accelerated_pulse_of_high_dm_lands_in_one_bin(written, step_mhz):
    """The sweep is 300 turns, so the change of period moves the lowest channel by several bins."""
    periods_s, band_mhz, dm, bins = 1 / np.linspace(500, 499.5, 6), 1200.0 + step_mhz * np.arange(-4, 4), 300.0, 32
    delays = DISPERSION_S * dm * (band_mhz**-2 - band_mhz.max() ** -2) / periods_s[:, None] * bins
    peaks = np.rint(5 + delays * (written != "dedispersed")).astype(int) % bins
    data = (np.arange(bins) == peaks[:, None, :, None]).astype(np.int16)
    tables = {} if written == "by PulsarX" else {"HISTORY": history(dedispersed=int(written == "dedispersed"))}
    fold = parse(archive(data, (), {"DM": dm}, tables, PERIOD=periods_s, DAT_FREQ=np.tile(band_mhz, (6, 1))))
    pulse = fold.profile - fold.profile.min()
    # Fractional delays are rounded once for the sub-band and once for the row.
    assert pulse[4:7].sum() == pytest.approx(48) and pulse[5] > (30 if written == "with a history" else 47.9)
    assert fold.cube.subband_shifts[0] == pytest.approx(delays[3].max(), abs=1)


@pytest.mark.parametrize("source", ["T2PREDICT", "POLYCO", "PERIOD", "HISTORY"])
def test_each_source_of_the_period_gives_it_at_the_start_and_overrules_the_later_ones(source):
    frequency_hz, derivative = 43.3, -7e-4
    turns = np.rint(frequency_hz * (5 + 10 * np.arange(4)))  # dspsr puts each epoch at a whole turn.
    epochs_s = (np.sqrt(frequency_hz**2 + 2 * derivative * turns) - frequency_hz) / derivative
    periods_s = 1 / (frequency_hz + derivative * epochs_s)
    tables = {"HISTORY": history(periods_s[0] if source == "HISTORY" else 5.0, 16)}
    if source in ("POLYCO", "T2PREDICT"):
        tables["POLYCO"] = polyco(frequency_hz if source == "POLYCO" else 7.0, derivative)
    if source == "T2PREDICT":
        tables["T2PREDICT"] = t2predict(frequency_hz, derivative)
    column = {"PERIOD": periods_s, "HISTORY": np.zeros(4)}.get(source, np.ones(4))
    header = parse(archive(noise(), tables=tables, PERIOD=column, OFFS_SUB=epochs_s)).header
    assert header.period_topo_s == pytest.approx(1 / frequency_hz, rel=1e-9)
    assert middle_period_s(header) == pytest.approx(1 / (frequency_hz + 20 * derivative), rel=1e-7)


def test_epochs_that_are_not_at_whole_turns_give_no_acceleration():
    header = parse(archive(noise(), tables={"HISTORY": history(0.0231, 16)}, PERIOD=None)).header
    assert header.period_topo_s == pytest.approx(0.0231) and math.isnan(header.period_derivative)


def test_the_historys_dm_counts_only_if_the_subint_table_has_none():
    tables = {"HISTORY": history(dm=30.0)}
    assert [parse(archive(noise(), (), {"DM": dm}, tables)).header.dm for dm in (12.0, 0.0, "*")] == [12, 30, 30]


def test_a_profile_without_a_usable_weight_scale_or_offset_holds_no_data():
    columns = {name: np.ones((4, 3), "f4") for name in ("DAT_WTS", "DAT_SCL", "DAT_OFFS")}
    columns["DAT_WTS"][0], columns["DAT_SCL"][1], columns["DAT_OFFS"][2, 1] = (0, -1, np.nan), (0, np.inf, 1), np.nan
    has_data = parse(archive(noise(), **columns)).cube.profiles.any(axis=2)
    assert has_data.tolist() == [[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1]]


def test_one_scale_may_serve_all_polarisations_and_data_may_be_floats():
    data, scales = noise((4, 2, 3, 16)), np.arange(1, 13, dtype="f4").reshape(4, 3)
    expected = parse(archive(data, DAT_SCL=np.tile(scales, 2))).cube.profiles
    np.testing.assert_allclose(parse(archive(data.astype("f4"), DAT_SCL=scales)).cube.profiles, expected)


def test_deleted_sub_integrations_leave_empty_rows_and_move_the_start():
    fold = parse(archive(noise(), OFFS_SUB=[25.0, 35, 65, 75]))
    assert fold.time_phase.any(axis=1).tolist() == [1, 1, 0, 0, 1, 1]
    assert ((fold.header.mjd - MJD) * 86400, fold.header.duration_s) == pytest.approx((20, 60), abs=1e-3)
    days_apart = parse(archive(noise(), OFFS_SUB=[5.0, 15, 86405, 86415]))
    assert (len(days_apart.time_phase), days_apart.header.duration_s) == (4, 40)


def test_a_short_last_sub_integration_joins_the_one_before_it():
    data = noise((3, 1, 3, 16))
    fold, even = parse(archive(data, TSUBINT=[30.0, 30, 4], OFFS_SUB=[15.0, 45, 62])), parse(archive(data))
    assert fold.header.duration_s == 64
    first, second, last = even.time_phase
    np.testing.assert_allclose(fold.time_phase, [first, second + last * 4 / 28.375], atol=1e-6)


def test_what_a_header_leaves_unset_is_unknown():
    primary = {"RA": "00:00:00.0", "DEC": "+00:00:00.0", "TELESCOP": "unknown", "STT_IMJD": "*", "SRC_NAME": "UNSET"}
    fold = parse(archive(noise((1, 1, 1, 16)), primary, {"CHAN_BW": "*", "DM": "*"}, TSUBINT=None, OFFS_SUB=None))
    known = {name for name, value in fold.header._asdict().items() if not math.isnan(value)}
    assert (known, fold.telescope, fold.observation) == ({"period_s", "period_topo_s", "centre_mhz"}, "", "")


def test_a_position_keeps_its_sign_and_may_come_from_the_start_of_the_scan():
    scan = {"RA": "*", "DEC": "*", "COORD_MD": "J2000", "STT_CRD1": "05:30", "STT_CRD2": "-00:21:30"}
    for primary in ({}, scan):
        header = parse(archive(noise(), primary)).header
        assert (header.ra_deg, header.dec_deg) == pytest.approx((82.5, -21.5 / 60))
    assert math.isnan(parse(archive(noise(), scan | {"COORD_MD": "GALACTIC"})).header.ra_deg)


def test_a_large_archive_is_read_whole(tmp_path):
    data = noise((3, 4, 1024, 1024))
    data[:, :2, :, 100:110] += 1000
    (tmp_path / "large.rf").write_bytes(archive(data))
    candidate = package.read_candidate(tmp_path / "large.rf")
    assert candidate.freq_phase.shape == (1024, 1024) and candidate.snr > 20
    assert 100 <= candidate.profile.argmax() < 110


def test_formats_are_told_by_content_whatever_the_name(tmp_path):
    planes = np.random.default_rng(0).integers(0, 255, (2, 4, 16))
    contents = {24.54332163: PULSAR.read_bytes(), 120: phcx_text(*planes)}
    contents[Reader().read(str(SYNTHETIC / "msp.pfd"))[1].header.dm] = (SYNTHETIC / "msp.pfd").read_bytes()
    for dm, content in contents.items():
        for name in ("a.pfd", "a.ar", "a.phcx", "a"):
            (tmp_path / name).write_bytes(content)
            assert Reader().read(str(tmp_path / name))[1].header.dm == pytest.approx(dm)


def test_a_folder_search_finds_each_suffix_and_a_verdict_needs_no_cands(tmp_path):
    night = shutil.copytree(PULSARX, tmp_path / "night", ignore=shutil.ignore_patterns("*.cands"))
    for suffix in (".sf", ".RF", ".fits"):
        shutil.copy(NOISE, night / f"z{suffix}")
    alone, beside = package.sift(night, workers=1), package.sift(sorted(PULSARX.iterdir()), workers=1)
    assert (alone.duplicates, alone.quarantined, beside.quarantined) == (3, [], [])
    assert [(r.id, r.verdict, r.score, r.beam) for r in alone.results] == [
        (r.id, r.verdict, r.score, 0) for r in beside.results
    ]
    verdicts = {os.path.basename(result.path): result.verdict for result in beside.results}
    assert verdicts == {PULSAR.name: "accept", BINARY.name: "accept", NOISE.name: "reject"}


def test_a_cands_row_is_believed_only_if_it_is_whole_and_about_this_archive(tmp_path):
    path, text = str(tmp_path / BINARY.name), CANDS.read_text()
    expected = pulsarx.Search("MeerKAT", "mk_60500_b0.fil", 9.5, 27.12689, 1256.5, 623.824751)
    cut = text.index("27.12689")
    forms = {
        text: expected,
        text.replace("\n", "\r\n\r\n"): expected,
        text[: cut + 8]: expected,
        text.replace("9.50000", "0.00000"): expected._replace(search_snr=None),
        text[: cut + 1]: None,
        text[: cut + 5]: None,
        text.replace("48.00000000", "49.00000000"): None,
        "#id dm acc F0 F1 S/N\n4 48 0 43.2885 0 9.5\n": None,
    }
    assert pulsarx.find_search(path, 0.0231, 48) is None
    for form, search in forms.items():
        (tmp_path / CANDS.name).write_text(form + " " * list(forms).index(form))
        assert pulsarx.find_search(path, 0.0231, 48) == search


def test_a_simulated_night_of_archives_holds_the_folds_of_its_pfd_files(tmp_path):
    for kind in ("pfd", "psrfits"):
        sifter("simulate", "--out", tmp_path / kind, "-n", 12, "--seed", 3, "--format", kind, "--workers", 1)
    truths = [read_csv(tmp_path / kind / "truth.csv") for kind in ("pfd", "psrfits")]
    for of_pfd, truth in zip(*truths, strict=True):
        path = tmp_path / "psrfits" / truth["path"]
        fold, original = parse(path.read_bytes()), Reader().read(str(tmp_path / "pfd" / of_pfd["path"]))[1]
        planes = original.freq_phase - original.freq_phase.mean(axis=1, keepdims=True)
        np.testing.assert_allclose(fold.freq_phase, planes, atol=1e-3 * abs(planes).max())
        assert fold.header.period_topo_s == pytest.approx(float(truth["period_s"]), rel=1e-12)
        for name in ("dm", "mjd", "ra_deg", "dec_deg"):
            assert getattr(fold.header, name) == pytest.approx(float(truth[name]), abs=1e-5, rel=0)
        assert pulsarx.parse_name(str(path)).beam == f"cfbf{int(truth['beam']):05d}"
    with astropy_fits.open(path) as file:
        file.verify("exception")
    assert_equal_but_for_rotation(fold.cube.profiles, astropy_intensity(path.read_bytes()))
    assert "--format" in sifter("simulate", "--archive", tmp_path / "a", "--format", "psrfits", status=2).stderr


def test_every_made_and_real_archive_gives_astropys_values(real_data):
    paths = [path for path in (real_data / "psrfits").rglob("*") if path.suffix in (".ar", ".pfd")]
    contents = [content for content in (path.read_bytes() for path in paths) if content.startswith(b"SIMPLE")]
    assert len(contents) == 74
    for content in contents:
        assert_equal_but_for_rotation(parse(content).cube.profiles, astropy_intensity(content))


def test_dspsrs_archives_have_their_true_period_from_each_source(real_data):
    made = real_data / "psrfits" / "made"
    for row in read_csv(made / "truth.csv"):
        if row["writer"] == "dspsr" and row["label"] == "pulsar" and not row["notes"].startswith(("Timer", "needs")):
            header = parse((made / row["file"]).read_bytes()).header
            assert middle_period_s(header) == pytest.approx(float(row["true_period_s"]), rel=1e-6), row["file"]


def test_the_made_pulsars_are_accepted_and_nothing_else(real_data, tmp_path):
    made = real_data / "psrfits" / "made"
    sifter("run", made, "--out", tmp_path, "--workers", 1, status=3)
    results = {os.path.relpath(row["path"], made): row for row in read_csv(tmp_path / "verdicts.csv")}
    assert [row["reason"][:15] for row in read_csv(tmp_path / "quarantine.csv")] == ["a Timer archive"] * 2
    truths = [row for row in read_csv(made / "truth.csv") if row["file"] in results]
    assert len(truths) == len(verdicts_by_name(tmp_path)) == 60
    for truth in truths:
        is_whole = min(int(truth["nsub"]), int(truth["nchan"])) > 1
        if truth["label"] != "pulsar":
            assert results[truth["file"]]["verdict"] != "accept", truth["file"]
        elif is_whole and float(truth["injected_snr"]) >= 12:
            assert results[truth["file"]]["verdict"] == "accept", truth["file"]
            found = package.read_candidate(made / truth["file"])
            period_s = float(truth["true_period_s"]) / (2 if "2 x f0" in truth["notes"] else 1)
            assert abs(middle_period_s(found.header) - period_s) < 3 * found.period_error_s, truth["file"]
            assert abs(found.header.dm - float(truth["true_dm"])) < 3 * found.dm_error, truth["file"]

    same = ("plain", "dedispersed", "ascending", "4pol_coherence", "4pol_stokes", "1pol_from_4pol")
    snrs = [float(results[f"psrchive/B_{name}.ar"]["snr"]) for name in same]
    assert max(snrs) < 1.05 * min(snrs)
    (source_id,) = {results[truth["file"]]["source_id"] for truth in truths if truth["name"] == "A"}
    (source,) = (row for row in read_csv(tmp_path / "sources.csv") if row["source_id"] == source_id)
    assert (float(source["ra_deg"]), float(source["dec_deg"])) == pytest.approx((267.02, -24.779167), abs=1e-3)


def test_real_archives_of_bright_pulsars_are_kept_and_the_magnetar_is_one_source(real_data, tmp_path):
    results = package.sift(real_data / "psrfits" / "real", tmp_path, workers=1).results
    bright = [result for result in results if result.snr >= 10]
    assert len(bright) >= 10 and "reject" not in {result.verdict for result in bright}
    assert [result.verdict for result in results if "J1327-6222" in result.path] == ["accept"]
    assert len({result.source_id for result in bright if "1810-197" in result.path}) == 1
    assert {row["status"] for row in read_csv(tmp_path / "sources.csv")} == {"new"}
