"""Catalogues, birdie files and pointing tables."""

import json
import logging
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driving import give_knowledge
from sifter.base.errors import SifterError
from sifter.formats.positions import parse_position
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
        "#;JNAME;DM;RAJD;DECJD;P0;\n;;(cm^-3 pc);(deg);(deg);(s);\n1;J0600-0030;50.50;90.00000;-0.50000;0.500000;\n",
        "#;NAME;Gl;Gb;F0;DM\n1;J0600-0030;207.44105;-11.656746;2.000000;50.50\n",
        "name,gl,gb,period_s,dm\nJ0600-00,207.44105,-11.656746,0.5,50.5\n",
        "Name,RA (hh:mm:ss),Dec (dd:mm:ss),Period [us],DM (pc cm⁻³)\nJ0600-00,06:00:00,-00:30:00,500000,50.5\n",
        "name,ra,dec,period,dm\n,h,deg,ms,\n---,---,---,---,---\nJ0600-00,6.0,-0.5,500,50.5\n",
        "name,ra,dec,p0,dm\n#,hms,dms,ms,\nJ0600-00,06:00:00,-00:30:00,500,50.5\n",
        "name,ra,dec,p0,dm,DM (model)\nJ0600-00,90.0°,-0.5°,0.5 ± 0.001,50.5(1.2),80\n",
        "name,ra,dec,p0,dm\nJ0600-00,90°00\N{PRIME}00\N{DOUBLE PRIME},\N{EN DASH}00°30\N{PRIME}00'',0.5,50.5\n",
        DISCOVERIES.replace("DM\n", "DM\nTotal,,,73.1,85\n"),
    ],
)
def test_each_format_gives_the_same_pulsar(saved, text):
    found = read_catalogue(saved(text)).pulsars[0]
    assert (found.frequency_hz, found.dm, found.ra_deg, found.dec_deg) == pytest.approx((2, 50.5, 90, -0.5), rel=2e-5)


def test_psrcat_gives_spin_down_ecliptic_positions_and_orbits(saved):
    slow, binary = read_catalogue(saved(PSRCAT)).pulsars
    assert (slow.frequency_derivative, slow.epoch_mjd) == (-1.6e-14, 55000)
    assert (binary.ra_deg, binary.dec_deg) == pytest.approx((90, 23.4393), abs=1e-4)
    assert binary.frequency_error == pytest.approx(2 * math.pi * 2 / 86400, rel=1e-3)
    assert math.isnan(binary.dm)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PSRCAT.replace("@-----\n", "", 1), "line 9: a second PSRJ"),
        (PSRCAT.replace("50.5", "?").replace("200.0", "?"), "line 5: DM cannot be"),
        (PRESTO.replace("(Hz)", "(kHz)"), "line 2: F0 is in '.kHz.'"),
        (DISCOVERIES.replace("P (ms)", "P (fortnights)"), "period cannot be read in 'fortnights'"),
        (DISCOVERIES.replace("DM\n", "DM\n,,,s,\n"), "period_ms cannot be read in 's'"),
        (DISCOVERIES.replace("P (ms),DM\n", "P (us),DM\n,,,s,\n"), "line 2: period is in 's' here, and in 'us'"),
        (DISCOVERIES.replace("DM\n", "DM\n,(B1950),(B1950),,\n"), "ra cannot be read in '.B1950.'"),
        (DISCOVERIES.replace("Dec", "Delta"), "only one of the columns ra and dec"),
        (DISCOVERIES.replace("DM", "DM (kpc3)").replace("kpc3", "ms"), "dm cannot be read in 'ms'"),
        ("name P0 dm\n(ms) (pc/cc)\nA 73.1 85\n", "line 2: cannot tell which column each unit is for"),
        ("name,P0,dm,pdot\nA,0.5,85,1.2\n", "line 2: pdot cannot be 1.2 s/s: give its unit"),
        ("name,P0,dm,pdot,epoch\nA,0.5,85,1e-15,2459000\n", "line 2: the epoch 2459000 is not an MJD"),
        (DISCOVERIES.replace("50.5", "1.7e308"), "line 2: .* its dm 1.7e"),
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


@pytest.mark.parametrize(
    ("text", "cause", "lost"),
    [
        (PSRCAT.replace("50.5", "5o.5"), "line 5: DM cannot be '5o.5'", "J0600-0030"),
        (PSRCAT.replace("0.5000000", "-1"), "line 6: P0 cannot be", "J0600-0030"),
        (PSRCAT.replace("06:00:00.00", "06:70:00"), "line 3: '06:70:00' is not a position", "J0600-0030"),
        (PSRCAT.replace("-00:30:00.0", "-95:00"), "line 4: .* not on the sky", "J0600-0030"),
        (PSRCAT.replace("50.5  ", "0e999"), "line 2: .* its dm_error", "J0600-0030"),
        (PSRCAT.replace("PB       1.0", "PB 5e-324"), "line 14: PB cannot be", "J0600+2326"),
        (PRESTO + "2;J0001;cut off\n", "line 4: 3 cells", "J0001"),
    ],
)
def test_a_bad_entry_of_the_atnf_catalogue_costs_only_its_own_pulsar(saved, caplog, monkeypatch, text, cause, lost):
    monkeypatch.setattr(logging.getLogger("sifter"), "level", logging.WARNING)
    (kept,) = read_catalogue(saved(text)).pulsars
    (warning,) = caplog.messages
    assert kept.name != lost
    assert re.search(f"{cause}.*, so {re.escape(lost)} is left out", warning)


@pytest.mark.parametrize(
    ("spin", "printed", "error"),
    [
        ("F0", "0.719424", 0.005 / 1.39),
        ("F0", "543.478261", 0.005 / 1.84),
        ("F0", "2.000000", 0.005 / 0.5),
        ("P0", "1.390000", 0.005 / 1.39),
        ("F0", "13.678768", 5e-7 / 0.073106),
        ("F0", "2.0000000", 5e-8 / 2),
    ],
)
def test_a_period_that_psrcat_padded_or_inverted_is_only_as_good_as_the_measured_one(saved, spin, printed, error):
    (found,) = read_catalogue(saved(f"#;PSRJ;{spin};;DM;\n1;J0054+66;{printed};0;15;\n")).pulsars
    assert found.frequency_error == pytest.approx(error)


@pytest.mark.parametrize(
    "text",
    [
        "PSRJ J0011+00\nRAJ 00:11:34.0 160\nDECJ +00:00 3\nP0 2.5\n",
        "#;PSRJ;RAJ;;DECJ;;P0\n1;J0011+00;00:11:34.0;1.6e+01;+00:00;3.0e+00;2.5\n",
        "name,ra,dec,p0,dm\nJ0011+00,00:11:34(16),+00:00(3),2.5,10\n",
        "name,ra_deg,dec_deg,p0,dm\nJ0011+00,2.89 +/- 0.066667,0.00(5),2.5,10\n",
    ],
)
def test_a_position_may_be_off_by_three_times_its_quoted_errors(saved, text):
    assert read_catalogue(saved(text)).pulsars[0].position_error_deg == pytest.approx(3 * 5 / 60, rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "name,p0,dm,pdot (1e-15),epoch\nA,0.5,50,4,55000\n",
        "name,p0,dm,pdot,epoch\n,s,pc/cc,10\N{SUPERSCRIPT MINUS}¹⁵ s/s,MJD\nA,0.5,50,4,55000\n",
        "name,p0,dm,pdot,epoch\nunits,s,,1e-15,\nA,0.5,50,4.0(2),55000\n",
        "name,p0,dm,pdot,epoch\nA,0.5,50,4.0(2)e-15,55000\n",
        "PSRJ J0600-0030\nF0 2.0D0 1 1D-9\nF1 -1.6D-14 1 3.0D-19\nPEPOCH 55000\n",
    ],
)
def test_a_spin_down_is_read_in_its_unit(saved, text):
    (found,) = read_catalogue(saved(text)).pulsars
    assert (found.frequency_hz, found.frequency_derivative * 1e14, found.epoch_mjd) == pytest.approx((2, -1.6, 55000))


@pytest.mark.parametrize(
    "text",
    [
        PSRCAT.replace("RAJ ", "PSRB B0557-00\nRAJ ", 1),
        "#;NAME;;PSRJ;;F0\n1;B0557-00;r;J0600-0030;r;2\n2;J0700+00;r;J0700+00;r;3\n",
        "jname,bname,p0,dm\nJ0600-0030,B0557-00,0.5,50\nJ0700+00,,0.3,50\n",
    ],
)
def test_a_folder_keeps_a_pulsars_other_name(saved, tmp_path, nothing_installed, text):
    give_knowledge(tmp_path / "out", [saved(text)])
    assert load_knowledge(tmp_path / "out").other_names == {"J0600-0030": ("B0557-00",)}


def test_knowledge_without_other_names_or_a_beam_width_is_read_whole(saved, tmp_path):
    pulsar = ["J0600-0030", 2.0, 1e-7, 0.0, 55000.0, 50.5, 0.6, 90.0, -0.5, 0.001]
    saved(json.dumps({"format_version": 1, "catalogues": {"psrcat.db": [True, [pulsar]]}}), "knowledge.json")
    kept = load_knowledge(tmp_path)
    assert (kept.pulsars, kept.other_names, kept.beam_width) == ([(*pulsar, False, False)], {}, None)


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
    assert parse_position(*sky.format_position(ra_deg, dec_deg).split())[:2] == pytest.approx(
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
    [
        *("50.5 0.25", "Freq,Width\r\n50.5,0.25\r\n", "50,5;0,25", "50,5\t0,25", "50.5, 0.25", "My birds\n\n50.5 0.25"),
        *("50.5 0.25 mains hum", "50.5,0.25,the 2nd", "50.5 0.25 50 Hz mains", "50.5 0.25 1st", "50.5 0.25 - (old) 3"),
        ",Freq,Width,\n,50.5,0.25,\n",
        "# The 1400 MHz receiver\n# Freq (Hz)  Width (Hz)  Origin\n50.5 0.25 mains\n",
    ],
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
        ("# width freq\n0.25 50.5\n", "line 1: .* but the heading is '# width freq'"),
        ("# Freq #harm Width\n50 2 0.25\n", "line 1: the first column must be the frequency"),
        ("# Freq (kHz) Width (kHz)\n0.05 0.001\n", "line 1: the first column must be the frequency in Hz"),
        ("Freq,Width\nHz,mHz\n50,2.5\n", "line 2: the first column must be the frequency in Hz"),
        ("60,0.1,2\n,0.25,2\n", "line 2: a cell is empty"),
        ("60;;2\n", "line 1: a cell is empty"),
        ("10.0 8\n50 2\n", "line 1: 8 may be a width or a count of harmonics"),
        ("Freq,Width\n#DIV/0!,0.25\n60,0.1\n", "line 2: column 1 is 'DIV/0!'"),
    ],
)
def test_a_spreadsheet_of_birdies_that_would_be_misread_is_refused(saved, text, cause):
    with pytest.raises(SifterError, match=cause):
        read_birdies(saved(text))


def test_a_heading_tells_a_count_of_harmonics_from_a_width(saved):
    counted = read_birdies(saved("#Freq #harm\n10.0 3\n"))
    assert [birdie[:2] for birdie in counted] == [(10, 0), (20, 0), (30, 0)]
    assert [birdie[:3] for birdie in read_birdies(saved("#Freq Width\n# (Hz) (bins)\n10.0 3\n"))] == [(10, 3, True)]


def test_real_birdie_files_are_read_with_their_units(real_data):
    read = {path.name: read_birdies(path) for path in (real_data / "birdies").iterdir()}
    assert {name for name, birdies in read.items() if birdies[0].in_bins} == {"parkes_birds.txt"}
    assert [birdie.frequency_hz for birdie in read["Lband.birds"]] == [28.76, 57.52, 60, 120]


@given(
    st.lists(
        st.tuples(st.floats(1e-3, 1e5), st.floats(0, 1e3), st.just(1)),
        min_size=1,
        max_size=5,
        unique_by=lambda birdie: round(birdie[0], 3),
    )
)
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
