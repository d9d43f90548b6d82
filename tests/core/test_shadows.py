"""Simulated pulsars in copies of real folds, by which the sensitivity is watched."""

import json
import math
from dataclasses import replace

import pytest
from made_files import make_fold, pulsar_cube

from driving import replay_of, spec_of
from sifter.formats.files import Reader
from sifter.pipeline import embedded
from sifter.producers.shadows import Shadows
from sifter.scoring.bundle import load_bundle
from sifter.store.overview import overview
from support import SYNTHETIC, read_csv, sifter


def totals(folder):
    beams = overview(folder).sensitivity
    return sum(beam.recovered for beam in beams), sum(beam.shadows for beam in beams)


def test_shadows_are_counted_by_beam_and_change_no_result(night, small_unit_model, tmp_path):
    out, plain, archive, bundle = (
        tmp_path / "out",
        tmp_path / "plain",
        tmp_path / "archive",
        load_bundle(small_unit_model),
    )
    sifter("run", night, "--out", out, "--model", small_unit_model, "--shadow-every", 2, "--archive", archive)
    embedded.sift(spec_of([night], plain, input__shadow_every=0), bundle)
    for table in ("verdicts.csv", "sources.csv", "quarantine.csv"):
        assert (out / table).read_bytes() == (plain / table).read_bytes()
    assert overview(out).books == overview(plain).books

    chosen = [r for r in read_csv(out / "verdicts.csv") if r["verdict"] == "reject" and int(r["id"], 16) % 2 == 0]
    beams = json.loads(sifter("status", out, "--json").stdout)["store"]["sensitivity"]
    assert len(beams) > 10
    for beam in beams:
        assert beam["recovered"] <= beam["shadows"] <= sum(row["beam"] == str(beam["beam"]) for row in chosen)
    recovered, shadows = totals(out)
    assert shadows > 0.7 * len(chosen) and recovered > 0.8 * shadows
    assert f"{recovered} of {shadows} simulated pulsars recovered" in sifter("status", out).stdout

    embedded.sift(replay_of(archive, tmp_path / "again"), bundle)
    assert totals(plain) == totals(tmp_path / "again") == (0, 0)


def test_a_model_that_has_gone_blind_recovers_none(night, bundle, tmp_path):
    merging = replace(bundle.merging, bias=-100, branch_score=2, vote_score=2, outlier_score=2)
    files = sorted(night.glob("*.pfd"))[:40]
    embedded.sift(spec_of(files, tmp_path, input__shadow_every=1), replace(bundle, merging=merging))
    recovered, shadows = totals(tmp_path)
    assert shadows > 20 and recovered == 0


def test_the_real_fold_is_left_as_it_was(bundle):
    identity, fold = Reader().read(str(SYNTHETIC / "noise.pfd"))
    arrays = fold.time_phase, fold.freq_phase, fold.cube.profiles
    before = [array.tobytes() for array in arrays]
    assert Shadows(bundle, 1).is_recovered(identity, fold) is not None
    assert [array.tobytes() for array in arrays] == before


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["centre_mhz", "bandwidth_mhz", "duration_s", "dm"])
@pytest.mark.parametrize("value", [math.nan, 0.0, -400.0, 1e-300, 1e300])
def test_no_header_makes_a_shadow_stop_the_run(name, value, bundle):
    fold = make_fold(pulsar_cube(shape=(8, 8, 32), snr=0))
    header = fold.header._replace(centre_mhz=1350.0, bandwidth_mhz=300.0, duration_s=600.0)
    shadows = Shadows(bundle, 1)
    assert shadows.is_recovered("1" * 32, fold._replace(header=header)) is not None
    assert shadows.is_recovered("1" * 32, fold._replace(header=header._replace(**{name: value}))) in (None, False, True)
