"""Catalogues, birdie files and pointing tables."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driving import give_knowledge
from sifter.base.errors import SifterError
from sifter.sources import sky
from sifter.sources.birdies import format_zaplist, read_birdies
from sifter.sources.catalogue import read_catalogue
from sifter.sources.pointings import PointingIndex, read_pointings
from sifter.store.knowledge import load_knowledge, read_knowledge_files, save_knowledge

PSRCAT = """#CATALOGUE made up
PSRJ     J0600-0030                    ref
RAJ      06:00:00.00              2    ref
DECJ     -00:30:00.0              1    ref
DM       50.5                     2    ref
P0       0.5000000                     ref
P1       4E-15                         ref
PEPOCH   55000
@-----
PSRJ     J0600+2326
ELONG    90.0
ELAT     0.0
F0       200.0000000
PB       1.0
A1       2.0
@-----
PSRJ     J0000+00
DM       10
@-----
"""
PRESTO = "#;PSRJ;;RAJ;;DECJ;;F0;;DM;;\n;;;(hms);;(dms);;(Hz);;;;\n1;J0600-0030;r;06:00;0;-00:30;0;2.000;1e-3;50.5;0;\n"
DISCOVERIES = "Name,RA,Dec,P (ms),DM\nJ0600-00,06:00:00,-00:30:00,500.0,50.5\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.txt"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return save


@pytest.fixture
def nothing_installed(monkeypatch):
    for name in ("PSRCAT_FILE", "PRESTO", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "")


@pytest.mark.parametrize(
    "text",
    [
        PSRCAT,
        PRESTO,
        PRESTO.replace("1e-3", "1e\N{MINUS SIGN}3"),
        "#;PSRJ;RAJ;DECJ;F0;DM\n1;J0600-0030;06:00;-00:30;2.000;50.5\n",
        PSRCAT.replace("4E-15", "\N{MINUS SIGN}4E-15").replace("0.5000000", "5e\N{MINUS SIGN}1"),
        DISCOVERIES,
        "psr;f0;dm;ra_deg;dec_deg\nJ0600-00;2;50,5;90;-0,5\n",
        "name,period_s,dm,ra,dec\nJ0600-00,0.5,50.5,90.0,-0.5\n",
        "name\tp0\tdm\traj\tdecj\nJ0600-00\t0.5\t50.5\t06h00m00s\t\N{MINUS SIGN}00 30 00\n",
    ],
)
def test_each_format_gives_the_same_pulsar(saved, text):
    found = read_catalogue(saved(text)).pulsars[0]
    assert (found.frequency_hz, found.dm, found.ra_deg, found.dec_deg) == pytest.approx((2, 50.5, 90, -0.5))


def test_psrcat_gives_spin_down_ecliptic_positions_and_orbits(saved):
    slow, binary = read_catalogue(saved(PSRCAT)).pulsars
    assert (slow.frequency_derivative, slow.epoch_mjd) == (-1.6e-14, 55000)
    assert (binary.ra_deg, binary.dec_deg) == pytest.approx((90, 23.4393), abs=1e-4)
    assert binary.frequency_error == pytest.approx(2 * math.pi * 2 / 86400, rel=1e-3)
    assert math.isnan(binary.dm)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PSRCAT.replace("50.5", "5o.5"), "line 5: DM cannot be '5o.5'"),
        (PSRCAT.replace("0.5000000", "-1"), "line 6: P0 cannot be"),
        (PSRCAT.replace("06:00:00.00", "06:70:00"), "line 3: '06:70:00' is not a position"),
        (PSRCAT.replace("-00:30:00.0", "-95:00"), "line 4: .* not on the sky"),
        (PSRCAT.replace("@-----\n", "", 1), "line 9: a second PSRJ"),
        (PSRCAT.replace("PB       1.0", "PB 5e-324"), "line 14: PB cannot be"),
        (PSRCAT.replace("50.5  ", "0e999"), "line 2: .* its dm_error"),
        (DISCOVERIES.replace("50.5", "1.7e308"), "line 2: .* its dm 1.7e"),
        (PRESTO + "2;J0001;cut off\n", "line 4: 3 cells"),
        (PRESTO.replace("2.000", "fast"), "line 3: F0 cannot be"),
        (DISCOVERIES.replace("500.0", "0"), "line 2: period_ms cannot be 0"),
        (DISCOVERIES.replace("P (ms)", "Period"), "line 2: the period has no unit"),
        (DISCOVERIES.replace("06:00:00,-00:30:00", "6.0,-0.5"), "line 2: ra 6.0 may be hours or degrees"),
        (DISCOVERIES.replace("-00:30:00", "-30.5"), "line 2: .* give both in degrees"),
        ("DM,Name,P0\n#REF!,J0600-00,0.5\n", "line 2: dm is 'REF!'"),
        (DISCOVERIES.replace("J0600-00", ""), "line 2: the pulsar has no name"),
        pytest.param(DISCOVERIES + "x\n" * 50_000, "over the limit of 50,000 pulsars", id="too many"),
    ],
)
def test_a_malformed_catalogue_line_is_reported_with_its_number(saved, text, cause):
    with pytest.raises(SifterError, match=cause):
        read_catalogue(saved(text))


def test_the_two_forms_of_the_real_catalogue_agree(real_data):
    first, second = (
        {pulsar.name: pulsar for pulsar in read_catalogue(real_data / "catalogue" / name).pulsars}
        for name in ("psrcat.db", "psr_catalog.txt")
    )
    pairs = [(first[name], second[name]) for name in first.keys() & second.keys()]
    agree = [abs(a.frequency_hz / b.frequency_hz - 1) < 1e-3 and abs(a.dec_deg - b.dec_deg) < 0.1 for a, b in pairs]
    assert len(pairs) > 4000
    assert np.mean(agree) > 0.98


@given(st.floats(0, 359.9), st.floats(-90, 90))
def test_a_position_survives_being_written_and_read(ra_deg, dec_deg):
    assert sky.parse_position(*sky.format_position(ra_deg, dec_deg).split())[:2] == pytest.approx(
        (ra_deg, dec_deg), abs=3e-4
    )


def test_birds_give_their_harmonics_and_zaplists_their_frame(saved):
    birdies = read_birdies(saved("#Freq Width #harm grow? bary?\n60.0 0.05 2 1 0\nP 0531+21 10\nB 29.7 0.2 # Crab\n"))
    assert [birdie[:4] for birdie in birdies] == [
        (60, 0.05, False, False),
        (120, 0.1, False, False),
        (29.7, 0.2, False, True),
    ]


@pytest.mark.parametrize(
    "text",
    ["50.5 0.25", "Freq,Width\r\n50.5,0.25\r\n", "50,5;0,25", "50,5\t0,25", "50.5, 0.25", "My birds\n\n50.5 0.25"],
)
def test_a_birdie_reads_the_same_however_it_was_saved(saved, text):
    assert [birdie[:2] for birdie in read_birdies(saved(text))] == [(50.5, 0.25)]


@pytest.mark.parametrize(
    "line", ["50", "fifty 0.1", "50 -1", "0 1", "1e308 1 2", "50 1 0", "50 1 2 7", "50 1 1e9", "50 1 1 0 0 0"]
)
def test_a_malformed_birdie_line_is_reported_with_its_number(saved, line):
    with pytest.raises(SifterError, match=r"file\.txt, line 3: "):
        read_birdies(saved(f"# Comment\n60 0.1\n{line}\n"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Width,Freq\n0.25,50.5\n", "line 1: the first column must be the frequency"),
        ("Period (s),Width\n0.02,0.001\n", "line 1: the first column must be the frequency"),
        ("Freq,Width\n#DIV/0!,0.25\n60,0.1\n", "line 2: column 1 is 'DIV/0!'"),
    ],
)
def test_a_spreadsheet_of_birdies_that_would_be_misread_is_refused(saved, text, cause):
    with pytest.raises(SifterError, match=cause):
        read_birdies(saved(text))


def test_real_birdie_files_are_read_with_their_units(real_data):
    read = {path.name: read_birdies(path) for path in (real_data / "birdies").iterdir()}
    assert {name for name, birdies in read.items() if birdies[0].in_bins} == {"parkes_birds.txt"}
    assert [birdie.frequency_hz for birdie in read["Lband.birds"]] == [28.76, 57.52, 60, 120]


@given(st.lists(st.tuples(st.floats(1e-3, 1e5), st.floats(0, 1e3), st.just(1)), min_size=2, max_size=5))
def test_an_exported_zaplist_can_be_read_back(tmp_path_factory, birdies):
    (path := tmp_path_factory.getbasetemp() / "made.zaplist").write_text(format_zaplist(birdies))
    expected = [birdie[:2] for birdie in sorted(birdies)]
    np.testing.assert_allclose([birdie[:2] for birdie in read_birdies(path)], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("birdies", "expected"),
    [
        ([(50, 0.25, 3), (70, 0.5, 1)], [[50, 0.25], [70, 0.5], [100, 0.5], [150, 0.75]]),
        ([(50, 0.25, 1)], [[50, 0.25]] * 2),
        ([], [[1e6, 1]] * 2),
    ],
)
def test_a_zaplist_has_a_line_for_each_harmonic_and_the_two_lines_that_presto_needs(birdies, expected):
    """PRESTO counts every line that does not begin with #, reads 200 bytes of each, and counts the last one twice."""
    *lines, end = format_zaplist(birdies).split("\n")
    assert [list(map(float, line.split())) for line in lines if not line.startswith("#")] == expected
    assert (end, lines[-1].startswith("#"), max(map(len, lines)) < 199) == ("", False, True)


@pytest.mark.parametrize(
    ("text", "expected_deg"),
    [
        (None, [0.48, 0.24, 0.24]),
        ("0.5", [0.5, 0.5, 0.5]),
        ("30 arcmin @ 1.4 GHz", [1, 0.5, 0.5]),
        ('36"@700', [0.01, 0.005, 0.01]),
    ],
)
def test_a_folder_keeps_the_beams_width_which_scales_if_it_has_a_frequency(tmp_path, text, expected_deg):
    save_knowledge(tmp_path, read_knowledge_files(tmp_path, beam_width=text))
    beam = load_knowledge(tmp_path).beam_width
    assert sky.beam_width_deg(beam, np.array([700, 1400, np.nan])) == pytest.approx(expected_deg)


@pytest.mark.parametrize("text", ["", "wide", "-1", "0", "nan", "200", "14m", "0,5", "0.2@1.4", "0.2@"])
def test_a_beam_width_that_is_unclear_is_refused(tmp_path, text):
    with pytest.raises(SifterError, match="beam"):
        read_knowledge_files(tmp_path, beam_width=text)


def test_a_pointing_applies_by_the_longest_whole_word_of_a_name_and_by_beam(saved):
    table = "observation,beam,ra_deg,dec_deg\nscan1,,10,1\nScan1,2,20,2\n/raw/scan1_b.fits,,30,3\n"
    index = PointingIndex(read_pointings(saved(table)))
    assert index.find("/night/scan1_a_DM5.pfd", "", 1) == (10, 1)
    assert index.find("/night/scan1_a_DM5.pfd", "", 2) == (20, 2)
    assert index.find("/night/other.pfd", "scan1_b.fits", None) == (30, 3)
    assert index.find("/night/scan12_DM5.pfd", "scan12.fits", 1) is None


def test_two_positions_for_one_observation_are_refused(saved):
    with pytest.raises(SifterError, match="line 3: 'a' has another position on line 2"):
        read_pointings(saved("observation,ra_deg,dec_deg\na,1,1\na,2,2\n"))


@pytest.mark.parametrize(
    ("variable", "place"), [("PSRCAT_FILE", ""), ("PRESTO", "lib"), ("CONDA_PREFIX", "share/presto")]
)
def test_an_installed_catalogue_is_found_and_discoveries_add_to_it(
    saved, tmp_path, monkeypatch, nothing_installed, variable, place
):
    installed = saved(PRESTO, f"installed/{place}/psr_catalog.txt")
    monkeypatch.setenv(variable, str(tmp_path / "installed" if place else installed))
    give_knowledge(tmp_path / "out", [ours := saved(DISCOVERIES)])
    assert list(load_knowledge(tmp_path / "out").catalogues) == [str(installed), str(ours)]


def test_a_folder_keeps_what_it_was_given_until_that_kind_is_given_again(saved, tmp_path, nothing_installed):
    out = tmp_path / "out"
    give_knowledge(out, [saved(PSRCAT, "a")], [saved("50 1", "b")])
    (tmp_path / "a").unlink()
    give_knowledge(out, birdies=[saved("60 1", "c")])
    with pytest.raises(SifterError, match="line 1"):
        give_knowledge(out, [saved(DISCOVERIES, "d")], [saved("sixty", "e")])
    kept = load_knowledge(out)
    assert [len(pulsars) for pulsars in kept.catalogues.values()] == [2]
    assert [birdie.frequency_hz for listed in kept.birdies.values() for birdie in listed] == [60]
