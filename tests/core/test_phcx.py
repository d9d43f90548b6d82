import contextlib
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import phcx_text

from sifter import BadCandidate, read_candidate
from sifter.formats import phcx
from sifter.reduction.record import reduce

_rng = np.random.default_rng(0)
TIME, BAND = _rng.integers(0, 100, (6, 32)), _rng.integers(0, 100, (4, 32))
TIME[:, 7] = BAND[:, 7] = 255
TEXT = phcx_text(TIME, BAND)


def pack_in_pieces(text):
    return gzip.compress(text[:300]) + gzip.compress(text[300:]) + bytes(100)


@pytest.mark.parametrize("section", ["PDMP", "FFT-pdmpd"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, pack_in_pieces])
def test_the_optimised_section_is_read(section, pack):
    fold = phcx.parse(pack(phcx_text(TIME, BAND, section)))
    assert np.array_equal(fold.time_phase, TIME)
    assert (fold.header.period_s, fold.header.period_topo_s, fold.header.dm) == (0.25001, 0.25, 120)
    assert (fold.header.ra_deg, fold.header.dec_deg, fold.telescope) == (12.5, -0.25, "Parkes")


@given(parts=st.integers(1, 40), bands=st.integers(1, 20), bins=st.integers(2, 140), packed=st.booleans())
def test_files_round_trip(parts, bands, bins, packed):
    time, band = np.split(np.random.default_rng(0).integers(0, 256, (parts + bands, bins)), [parts])
    fold = phcx.parse((gzip.compress if packed else bytes)(phcx_text(time, band, bandwidth=400)))
    assert np.array_equal(fold.time_phase, time)
    assert any(np.array_equal(fold.freq_phase, np.roll(band, turn, axis=1)) for turn in range(bins))


def test_a_number_that_nothing_could_measure_is_unknown():
    assert np.isnan(phcx.parse(TEXT.replace(b"55000.5", b"1.7e308")).header.mjd)


@pytest.mark.parametrize(("bandwidth", "order"), [(-400, -1), (400, 1)])
def test_sub_bands_come_lowest_first_and_in_phase_with_the_time_plane(bandwidth, order):
    fold = phcx.parse(phcx_text(TIME, np.roll(BAND, 5, axis=1), bandwidth=bandwidth))
    assert np.array_equal(fold.freq_phase, BAND[::order])
    assert list(fold.band_mhz) == [1232, 1332, 1432, 1532]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT[:-100], "cut off"),
        (gzip.compress(TEXT)[:-20], "cut off"),
        (TEXT.replace(b"FFT-pdmpd", b"other"), "no optimised section"),
        (TEXT.replace(b"nSub='6'", b"nSub='60000'"), "claims 60000 rows"),
        (TEXT.replace(b"<Dm>120", b"<Dm>high"), "Dm is not a number"),
        (TEXT.replace(b"SubBands", b"Other"), "no SubBands"),
        (TEXT.replace(b"-400", b"0"), "band is impossible"),
        (TEXT.replace(b">0.25", b">5e-324").replace(b"324001", b"324"), "lacks a positive period"),
        (gzip.compress(TEXT)[:-8] + bytes(8), "damaged gzip"),
        (gzip.compress(b"") * 300, "256 members"),
        (TEXT.replace(b"<phcf>", b"<!DOCTYPE p SYSTEM 'p.dtd'><phcf>"), "declares a DOCTYPE"),
        (TEXT.decode().replace("<phcf>", "<!DOCTYPE p []><phcf>").encode("utf-16"), "not well-formed"),
        (b"<?xml version='1.0' encoding='UTF-7'?>+ADw-phcf/>", "not well-formed"),
        (b"<a>" * 5000 + b"</a>" * 5000, "not well-formed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(data, cause):
    with pytest.raises(BadCandidate, match=cause):
        phcx.parse(data)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), max_size=3), st.booleans())
def test_damaged_bytes_are_refused_or_give_finite_evidence(damage, packed):
    data = bytearray(gzip.compress(TEXT, mtime=0) if packed else TEXT)
    for offset, value in damage:
        data[offset % len(data)] = value
    with contextlib.suppress(BadCandidate):
        assert np.isfinite(reduce(phcx.parse(bytes(data)))["evidence"]).all()


def test_both_real_layouts_are_read(real_data):
    first = read_candidate(real_data / "phcx/htru1/pulsar_0229.phcx")
    second = read_candidate(real_data / "phcx/htru2/2009-04-20-15_46_22.03.fil_sigproc_001.phcx.gz")
    assert (first.time_phase.shape, first.header.beam, round(first.header.dm)) == ((18, 64), 9, 245)
    assert (second.freq_phase.shape, second.header.beam, round(second.header.dm)) == ((16, 128), 3, 178)
