"""A source is judged on all its folds, and by its company."""

import math

import numpy as np
import pytest
from sources.handmade import groups, queue, scattered, seen

FAINT = {"verdict": "reject", "snr": 6.5, "score": 2e-3}
UNRESOLVED = {"verdict": "review", "dm": 0.5, "score": 0.3}


def on_days(count, period_s=0.0431, **values):
    return [seen(period_s, mjd=60000 + day, **values) for day in range(count)]


def test_faint_folds_that_agree_make_a_source_though_each_is_a_reject():
    (source,) = queue([*scattered(2000), *on_days(4, **FAINT)]).sources
    assert (source.status, len(source.members), len(source.history.detections)) == ("new", 4, 4)
    assert source.score > 0.5
    assert source.evidence.startswith("4 independent detections agree")


@pytest.mark.parametrize(
    "rows",
    [
        on_days(4, verdict="reject", snr=3),
        [seen(0.0431, **FAINT), *on_days(4, verdict="reject", snr=3)[1:]],
        [seen(0.0431, dm=100 + trial, **FAINT) for trial in range(4)],
        [seen(0.0431, mjd=60000 + day, dm=50 + 60 * day, **FAINT) for day in range(4)],
        [seen(0.0431, mjd=60000 + day, dec_deg=3 * day, **FAINT) for day in range(4)],
        on_days(4, **FAINT | {"dm": 0.3}),
    ],
    ids=["empty refolds", "one faint fold", "the same data", "other DMs", "other places", "undispersed"],
)
def test_these_make_no_source(rows):
    assert queue(rows).sources == []


def test_an_empty_refold_adds_nothing_to_a_source():
    first = seen(0.0431, "review", score=0.1)
    (source,) = queue([first, *on_days(4, verdict="reject", snr=3)[1:]]).sources
    assert (source.score, source.evidence, source.history.confirmed) == (0.1, "", False)


@pytest.mark.parametrize(("first_number", "sources"), [(0, 1), (10**9, 0)])
def test_a_pair_that_is_rare_in_a_small_store_is_chance_in_a_large_one(first_number, sources):
    rows = [row | {"number": first_number + day} for day, row in enumerate(on_days(2, **FAINT | {"score": 3e-4}))]
    assert len(queue(rows).sources) == sources


def test_a_crowded_field_of_faint_noise_invents_next_to_nothing():
    noise = scattered(6000, seed=3, ra_deg=100, snr=7)
    excess = np.random.default_rng(3).exponential(2, len(noise))
    rows = [row | {"score": math.exp(min(-11.5 + more, -3))} for row, more in zip(noise, excess, strict=True)]
    assert len(queue(rows).sources) <= 2


def test_a_survey_whose_noise_scores_high_invents_next_to_nothing():
    rng, place = np.random.default_rng(0), {"snr": 5.5, "score": 0.1, "duration_s": 25}
    draws = zip(rng.uniform(0.3, 3, 100), rng.uniform(400, 460, 100), strict=True)
    rows = [seen(period_s, "reject", dm=dm, mjd=60000 + n / 1000, **place) for n, (period_s, dm) in enumerate(draws)]
    assert len(queue(rows).sources) <= 2


def test_refolds_count_once_in_a_history_and_another_night_confirms():
    night = [seen(0.5, beam=1), seen(0.5, beam=1, dm=102), seen(0.5, beam=2, dec_deg=20.1)]
    night.append(seen(0.5, beam=1, mjd=60000 + 150 / 86400, duration_s=150))
    history = queue(night).sources[0].history
    assert (len(history.detections), history.beams, history.confirmed) == (2, [1, 2], False)
    history = queue([*night, seen(0.5, beam=7, mjd=60003)]).sources[0].history
    assert (history.first_mjd, history.last_mjd, len(history.nights), history.confirmed) == (60000, 60003, 2, True)


@pytest.mark.parametrize(("ra_deg", "status"), [(100, "new"), (160, "interference")])
def test_a_signal_whose_dm_may_be_0_is_a_candidate_only_if_it_keeps_to_one_place(ra_deg, status):
    others = [seen(0.913, "reject", dm=0.1, mjd=60001 + day, ra_deg=ra_deg) for day in range(2)]
    (source,) = queue([seen(0.913, **UNRESOLVED), *others]).sources
    assert source.status == status
    assert ("far away on the sky" in source.reason) == (status == "interference")


@pytest.mark.parametrize(("verdict", "status", "best"), [("accept", "new", 1), ("reject", "interference", 0)])
def test_a_time_series_yields_to_the_fold_of_the_raw_data(verdict, status, best):
    series = seen(0.0877, "review", time_series=1, bandwidth_mhz=math.nan, snr=40)
    (source,) = queue([series, seen(0.0877, verdict, dm=100 if verdict == "accept" else 0)]).sources
    assert (source.status, source.members[0].number, len(source.members)) == (status, best, 2)


def test_an_interferer_that_looks_dispersed_ranks_below_a_weaker_pulsar():
    band = {"centre_mhz": 322, "bandwidth_mhz": 33, "duration_s": 900, "duty_cycle": 0.2, "score": 0.99}
    folds = [(0, 9.5, 100), (1e-5, 9.35, 100), (4e-5, 9.0, 112), (-9e-5, 9.6, 120)]
    rows = [seen(2.665e-3 * (1 + off), dm=dm, ra_deg=ra, mjd=60000 + ra / 1000, **band) for off, dm, ra in folds]
    pulsar, interferer = queue([*rows, seen(0.31, score=0.6)]).sources
    assert (pulsar.status, interferer.status, len(interferer.members)) == ("new", "interference", 4)


def test_two_pulsars_that_agree_by_chance_are_no_flood():
    assert groups([seen(0.31), seen(0.31, ra_deg=200)]) == [[0], [1]]


@pytest.mark.parametrize("dm", [{"dm": 80}, {}], ids=["at one DM", "at any DM"])
def test_a_flood_from_all_over_the_sky_is_one_row(dm):
    rows = [*scattered(600, 0.0217, "accept", dispersed=True, snr=20, **dm), *scattered(2000, seed=2)]
    (source,) = queue(rows, batch=500).sources
    assert (source.status, len(source.members) >= 600) == ("interference", True)


def test_wandering_mains_is_learnt_with_the_width_and_harmonics_that_were_seen():
    rng = np.random.default_rng(0)
    mains = [row | {"snr": 15, "duration_s": 600, "duty_cycle": 0.2} for row in scattered(12, seed=4)]
    for row in mains:
        row |= dict.fromkeys(("period_s", "period_topo_s", "period_bary_s"), 1 / (50 + rng.uniform(-0.04, 0.04)))
    (learnt,) = queue([*mains, *scattered(300, seed=5)]).learnt
    frequency_hz, width_hz, harmonics = learnt.to_zap()
    assert all(abs(1 / row["period_s"] - frequency_hz) < width_hz / 2 for row in mains)
    assert (width_hz < 0.15, harmonics) == (True, 5)
