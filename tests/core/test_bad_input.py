import gzip
import os
import shutil
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from made_archives import BINARY, TIMER, archive, noise, table
from made_files import pfd_bytes, synthetic_pfd

import sifter as package
from sifter.formats import fits
from support import SYNTHETIC, read_csv, sifter, verdicts_by_name

PULSAR = (SYNTHETIC / "pulsar.pfd").read_bytes()
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


def bad_archives():
    """Each name, with the file's content and words that its reason must hold."""
    good, psrfits = BINARY.read_bytes(), {"FITSTYPE": "PSRFITS", "OBS_MODE": "PSR"}
    no_rows, some_rows = ({}, table(DATA=np.zeros((0, 4), "i2"))), ({}, table(DATA=np.zeros((1, 4), "i2")))
    long_predictor = {"T2PREDICT": ({}, table(PREDICT=np.zeros(40_000, "S1")))}
    return {
        "it's a timer.ar": (TIMER, """`pam -a PSRFITS -e fits 'it'"'"'s a timer.ar'`"""),
        "-timer.fits": (TIMER, "`pam -a PSRFITS -e rf ./-timer.fits`"),
        "raw.sf": (archive(noise(), {"OBS_MODE": "SEARCH"}), "search-mode"),
        "unmarked_raw.fits": (archive(noise((2, 1, 4, 1)), {"OBS_MODE": None}, {"NSBLK": 1024}), "search-mode"),
        "diode.ar": (archive(noise(), {"OBS_MODE": "CAL"}), "calibration file"),
        "solution.fits": (fits.serialise(psrfits, {"FEEDPAR": some_rows}), "calibration solution"),
        "image.pfd": (fits.serialise({}, {}), "a FITS file, but not PSRFITS"),
        "template.fits": (fits.serialise(psrfits, {"SUBINT": no_rows}), "PSRFITS template"),
        "standard.ar": (archive(noise((1, 1, 1, 16)), PERIOD=None), "template profile"),
        "header.fits": (b"SIMPLE  = T / conforms\nBITPIX  = 8\n", "header template"),
        "packed.ar": (gzip.compress(good), "unpack it"),
        "library.ar": (b"!<arch>\n\0\0", "not PSRFITS"),
        **{f"cut_{size}.ar": (good[:size], "cut off") for size in (4, 1000, 5760, 21_000, 50_000, len(good) - 1)},
        "endless.ar": (good[:800] + b" " * 300_000, "no END within the limit"),
        "extensions.ar": (archive(noise(), tables=dict.fromkeys(map(str, range(70)), no_rows)), "64 extensions"),
        "predictor.ar": (archive(noise(), tables=long_predictor), "T2PREDICT table is over the limit"),
        "huge.ar": (good, "over the limit of 512 MiB"),
        "values.ar": (archive(noise(), keywords={"NCHAN": 1 << 15, "NBIN": 1024}), "pam --setnchn"),
        "bins.ar": (archive(noise(), keywords={"NBIN": 17}), "do not match"),
        "channels.ar": (archive(noise(), keywords={"NCHAN": "*"}), "NCHAN is '*'"),
        "weights.ar": (archive(noise(), DAT_WTS=np.ones((4, 2))), "DAT_WTS has 2 values"),
        "band.ar": (archive(noise(), DAT_FREQ=np.zeros((4, 3))), "band is impossible"),
        "zapped.ar": (archive(noise(), DAT_WTS=np.zeros((4, 3))), "holds no data"),
    }


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory):
    """Each path, with words that its reason must hold."""
    folder = tmp_path_factory.mktemp("bad")
    poisoned = synthetic_pfd()
    poisoned.cube[:] = np.nan
    contents = {
        "empty.pfd": (b"", "empty"),
        "cut.pfd": (PULSAR[:40_000], "cut off"),
        "stub.pfd": (PULSAR[:30], "cut off"),
        "nan.pfd": (pfd_bytes(poisoned), "not finite"),
        "beam_ACCEL_0": (b"             Summed  Coherent  Num\nCand  Sigma  Power    Power    Harm\n", "ACCEL list"),
        "gigabytes.pfd": (PULSAR[:12] + struct.pack("<3i", 4096, 4096, 4096) + PULSAR[24:], "header claims 550,"),
        "zeros.pfd": (b"", "not a PRESTO fold"),
        "gzip_bomb.phcx.gz": (gzip.compress(bytes(1 << 20)) * 2000, "unpacks to more than"),
        "entity_bomb.phcx": (f'<!DOCTYPE p [<!ENTITY e0 "ha">{ENTITIES}]><phcf>&e9;</phcf>'.encode(), "entity bomb"),
        "deep.phcx": (b"<a>" * 1_000_000, "tags"),
        "huge.phcx": (b"", "over the limit"),
        **bad_archives(),
    }
    for name, (content, _) in contents.items():
        (folder / name).write_bytes(content)
    for name in ("zeros.pfd", "huge.phcx", "raw.sf", "huge.ar"):
        os.truncate(folder / name, 3 << 30)
    (folder / "dangling.pfd").symlink_to(folder / "gone")
    os.mkfifo(folder / "pipe.pfd")
    causes = {name: cause for name, (_, cause) in contents.items()}
    causes |= {"dangling.pfd": "unreadable: No such file", "pipe.pfd": "not a regular file"}
    return {folder / name: cause for name, cause in causes.items()}


def test_bad_files_are_quarantined_by_cause_and_the_rest_are_sifted(bad_files, tmp_path):
    folder = next(iter(bad_files)).parent
    for _ in range(2):
        sifter("run", folder, folder / "beam_ACCEL_0", SYNTHETIC, "--out", tmp_path, status=3)
        rows = read_csv(tmp_path / "quarantine.csv")
        assert sorted(Path(row["path"]) for row in rows) == sorted(bad_files)
        for row in rows:
            assert bad_files[Path(row["path"])] in row["reason"], row
        assert len(verdicts_by_name(tmp_path)) == 10


def test_refusing_takes_little_memory(bad_files):
    package.read_candidate(SYNTHETIC / "pulsar.pfd")
    tracemalloc.start()
    for path in bad_files:
        with pytest.raises(package.BadCandidate):
            package.read_candidate(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_mended_file_leaves_the_quarantine(tmp_path):
    path = tmp_path / "late.pfd"
    path.write_bytes(PULSAR[:1000])
    assert len(package.sift(path, tmp_path / "out").quarantined) == 1
    path.write_bytes(PULSAR)
    sifted = package.sift(path, tmp_path / "out")
    assert (sifted.quarantined, len(sifted.results)) == ([], 1)


def test_a_missing_path_or_a_folder_without_candidates_stops_the_run_before_it_starts(tmp_path):
    (tmp_path / "plots").mkdir()
    shutil.copy(SYNTHETIC / "pulsar.pfd.bestprof", tmp_path / "plots")
    for name, cause in (("missing", "No such file"), ("plots", "holds no candidates")):
        message = sifter("run", SYNTHETIC, tmp_path / name, "--out", tmp_path / "out", status=1).stderr
        assert name in message
        assert cause in message
    assert not (tmp_path / "out").exists()


def test_a_folder_without_candidates_says_what_it_holds(tmp_path):
    for name in ("a.ar.gz", "b.AR.GZ", "c.fil", "a_DM1.50_ACCEL_0", "a.png", "a.cands", ".hidden"):
        (tmp_path / name).touch()
    with pytest.raises(package.SifterError, match=r"its files are 2 \.ar\.gz, 1 without a suffix, 1 \.fil$"):
        package.sift(tmp_path)


def test_an_unusable_result_folder_is_a_clear_error(tmp_path):
    (tmp_path / "store.sqlite").write_text("not a database, but somebody's notes" * 100)
    assert "not a database" in sifter("run", SYNTHETIC, "--out", tmp_path, status=1).stderr
    assert "it is a file" in sifter("run", SYNTHETIC, "--out", tmp_path / "store.sqlite", status=1).stderr


def test_wrong_usage_exits_with_2(tmp_path):
    assert "--out" in sifter("run", SYNTHETIC, status=2).stderr
    assert "--workers" in sifter("run", SYNTHETIC, "--out", tmp_path, "--workers", 0, status=2).stderr


def test_real_files_that_are_not_folds_are_named_for_what_they_are(real_data):
    reasons = [file.reason for file in package.sift(sorted((real_data / "not-folds").iterdir())).quarantined]
    for cause, reason in zip(("ACCEL list", "cut off"), reasons, strict=True):
        assert cause in reason
