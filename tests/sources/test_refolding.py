"""The prepfold command. PRESTO is not run: a command is read as prepfold reads it, and applied to the cube."""

import glob
import shlex
import shutil
from fnmatch import fnmatch

import numpy as np
import pytest
from made_files import pfd_bytes, synthetic_pfd

from sifter.formats import pfd, prepfold
from sifter.formats.files import Reader
from sifter.reduction.record import SCALARS, reduce, reduce_as_filed
from sifter.review.refold import refold
from sifter.store.candidates import Stored
from support import SYNTHETIC, read_csv

_FLAGS = ("-noxwin", "-nosearch", "-nodmsearch", "-topo", "-bin")


def stored(path, reducer=reduce):
    identity, fold = Reader().read(str(path))
    (record,) = reducer(fold)
    values = {name: None if np.isnan(record[name]) else float(record[name]) for name in SCALARS}
    return Stored(**dict.fromkeys(Stored._fields) | values | {"id": identity, "path": str(path)})


def options_of(command):
    """A flag's value is True. The data's name is under `data`."""
    program, *words, data = shlex.split(command)
    assert program == "prepfold"
    words, options = iter(words), {"data": data}
    for word in words:
        options[word] = word in _FLAGS or next(words)
    return options


def fields_of(path):
    return pfd.parse(Reader().load(str(path))[2])


def to_frequency(period_s, derivative, second):
    second = 2 * derivative**2 / period_s**3 - second / period_s**2 if second else 0.0
    return np.array([1 / period_s, -derivative / period_s**2, second])


def fold_as_told(fields, options):
    """The record of the file's cube, aligned as the command would fold it."""
    spin = to_frequency(*(float(options.get(name, 0)) for name in ("-p", "-pd", "-pdd")))
    if not fields.barycentric and not options.get("-topo") and fields.cube.shape[1] > 1:
        spin += to_frequency(*fields.period_topo) - to_frequency(*fields.period_bary)  # This is the Earth's motion.
    drift = spin - fields.fold_frequency
    aligned = prepfold.align(
        fields._replace(dm=float(options.get("-dm", 0)), v_over_c=0.0 if options.get("-topo") else fields.v_over_c)
    )
    subints, _, bins = fields.cube.shape
    times_s = (np.arange(subints) + 0.5) * aligned.header.duration_s / subints
    turns = drift @ [times_s, times_s**2 / 2, times_s**3 / 6]
    shifts = turns[:, None] - aligned.cube.subband_shifts / bins
    cube = np.fft.irfft(
        np.fft.rfft(fields.cube) * np.exp(-2j * np.pi * shifts[..., None] * np.arange(bins // 2 + 1)), bins
    )
    return reduce_as_filed(aligned._replace(time_phase=cube.sum(axis=1), freq_phase=cube.sum(axis=0)))[0]


def written(folder, fields):
    (folder / "made.pfd").write_bytes(pfd_bytes(fields))
    return folder / "made.pfd"


def test_the_commands_of_a_real_search_have_its_shape_its_span_and_its_data(real_data):
    rows = [row for row in read_csv(real_data / "searched/truth.csv") if row["label"] == "pulsar"]
    rows = [row for row in rows if "(at the injected" not in row["command"] and "_PSR_" not in row["path"]]
    assert len(rows) > 60
    for row in rows:
        candidate, words = stored(real_data / "searched" / row["path"]), row["command"].split()
        options = options_of(refold(candidate, "S1", True).command)
        assert options["-noxwin"]
        assert ("-topo" in options) == ("-topo" in words)
        for name, default in {"-start": 0, "-end": 1}.items():
            assert float(options.get(name, default)) == float(
                words[words.index(name) + 1] if name in words else default
            )
        for name in {"-n", "-npart", "-nsub"} & set(words):
            assert options[name] == words[words.index(name) + 1]
        assert fnmatch(words[words.index("-o") + 2], options["data"])
        if candidate.period_multiple == 1:
            again = fold_as_told(fields_of(candidate.path), options)
            assert again["snr"] > 0.85 * candidate.file_snr, row["path"]


@pytest.mark.parametrize("name", ["orbit", "drift"])
def test_the_command_follows_the_track_that_refining_found(real_data, name):
    candidate = stored(real_data / f"faults/folds/{name}.pfd")
    again = fold_as_told(fields_of(candidate.path), options_of(refold(candidate, "S1", True).command))
    assert again["snr"] > 0.9 * candidate.snr > 1.1 * candidate.file_snr


@pytest.mark.parametrize("reducer", [reduce, reduce_as_filed])
@pytest.mark.parametrize("trusts_position", [True, False])
def test_a_second_derivative_is_kept(real_data, reducer, trusts_position):
    path = real_data / "searched/A1_flag_J1807_pdd_ACCEL_Cand_2.pfd"
    options = options_of(refold(stored(path, reducer), "S1", trusts_position).command)
    assert fold_as_told(fields_of(path), options)["snr"] > 0.95 * stored(path).snr


def test_a_track_with_a_jerk_is_folded_with_a_second_derivative(tmp_path):
    fields = synthetic_pfd("msp")
    subints, _, bins = fields.cube.shape
    cubic = np.polynomial.legendre.legval((np.arange(subints) + 0.5) / subints * 2 - 1, [0, 0, 0.1, 0.3])
    cube = np.array(
        [np.roll(rows, round(turns * bins), axis=-1) for rows, turns in zip(fields.cube, cubic, strict=True)]
    )
    candidate = stored(written(tmp_path, fields._replace(cube=cube)))
    options = options_of(refold(candidate, "S1", True).command)
    assert fold_as_told(fields_of(candidate.path), options)["snr"] > 0.9 * candidate.snr > 1.1 * candidate.file_snr


def test_a_topocentric_period_has_the_topocentric_derivative(tmp_path):
    fields = synthetic_pfd()
    topo, bary = (fields.period_topo[0], 3e-9, 0.0), (fields.period_bary[0], 2e-9, 0.0)
    candidate = stored(written(tmp_path, fields._replace(period_topo=topo, period_bary=bary)), reduce_as_filed)
    for trusts_position, spin in ((False, topo), (True, bary)):
        options = options_of(refold(candidate, "S1", trusts_position).command)
        assert (float(options["-p"]), float(options["-pd"])) == pytest.approx(spin[:2], rel=1e-9, abs=0)
        assert ("-topo" in options) != trusts_position


def test_a_time_series_has_no_band_and_is_in_its_own_frame():
    candidate = stored(SYNTHETIC / "series.pfd", reduce_as_filed)
    options = options_of(refold(candidate, "S1", False).command)
    assert not {"-dm", "-nsub", "-topo"} & set(options)
    assert float(options["-p"]) == pytest.approx(candidate.period_bary_s, rel=1e-12)


def test_lofars_channels_get_their_sub_bands_and_an_orbit_is_kept(real_data):
    (lofar,) = real_data.glob("pfd/lofar/L143770_*")
    assert options_of(refold(stored(lofar), "S1", True).command)["-nsub"] == "32"
    (binary,) = real_data.glob("pfd/*/*_185_beam_09_*.pfd")
    options = options_of(refold(stored(binary), "S1", False).command)
    orbit = [float(options[name]) for name in ("-pb", "-x", "-e", "-To", "-w")]
    assert orbit == pytest.approx([13608.028093417, 4.2211871147, 0, 56132.183759987616, 0], rel=1e-10)
    assert options["-bin"]
    assert "-topo" not in options


def test_the_shell_finds_every_sub_band_file_and_not_their_inf(tmp_path):
    names = [f"a b.sub{number:02d}" for number in range(16)]
    for name in (*names, "a b.sub.inf"):
        (tmp_path / name).touch()
    command = refold(stored(written(tmp_path, synthetic_pfd()._replace(observation=names[0]))), "S1", True).command
    assert command.endswith(" 'a b.sub'[0-9][0-9]")
    assert sorted(glob.glob(options_of(command)["data"], root_dir=tmp_path)) == names


@pytest.mark.parametrize("name", ["$(reboot); 'x'.fil", "-psr.fil"])
def test_the_datas_name_stays_one_file_name(tmp_path, name):
    command = refold(stored(written(tmp_path, synthetic_pfd()._replace(observation=name))), "S1", True).command
    assert command.endswith(shlex.quote(f"./{name}" if name[0] == "-" else name))


def test_a_fold_by_an_ephemeris_needs_its_polycos(real_data, tmp_path):
    path = shutil.copy(real_data / "searched/A1_flag_J1807_timing_PSR_1807-0847.pfd", tmp_path / "timing.pfd")
    command, note, _ = refold(stored(path), "S1", True)
    assert command is None
    assert "ephemeris" in note
    (tmp_path / "timing.pfd.polycos").touch()
    options = options_of(refold(stored(path), "S1", True).command)
    assert (options["-polycos"], options["-psr"], "-p" in options) == (f"{path}.polycos", "1807-0847", False)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("phcx/htru1/pulsar_0229.phcx", "does not name the data"),
        ("pfd/presto-tests/M28A_bary_PSR_1824-2452A.pfd", "events"),
        ("psrfits/made/dspsr/B_period.ar", "PSRFITS"),
    ],
)
def test_where_no_right_command_can_be_made_it_says_why(real_data, name, cause):
    command, note, _ = refold(stored(real_data / name), "S1", True)
    assert command is None
    assert cause in note


def test_no_command_is_made_from_a_file_that_has_changed_or_gone(tmp_path):
    candidate = stored(written(tmp_path, synthetic_pfd()))
    written(tmp_path, synthetic_pfd("msp"))
    assert "moved or changed" in refold(candidate, "S1", True).note
    (tmp_path / "made.pfd").unlink()
    assert "moved or changed" in refold(candidate, "S1", True).note
