import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sources.handmade import groups, harmonic, queue, seen

from sifter.sources.detections import count_pulses

BRIGHT = seen(0.7, snr=80)
PLACEHOLDER = {"ra_deg": 188.736621, "dec_deg": -12.582441}


def test_trials_harmonics_beams_and_nights_become_one_source_with_its_best_member_first():
    rows = [
        seen(0.7, dm=104),
        harmonic(BRIGHT, "1/5"),
        BRIGHT,
        harmonic(BRIGHT, "2/7"),
        harmonic(BRIGHT, 3),
        seen(0.70001, dec_deg=20.1),
        seen(0.70002, mjd=60300),
        harmonic(BRIGHT, "1/9", verdict="reject"),
    ]
    (source,) = queue(rows).sources
    assert source.members[0].number == 2
    assert source.fundamental_s == pytest.approx(0.7)
    assert [ratio for _, ratio in sorted(source.members)] == ["1/1", "1/5", "1/1", "2/7", "3/1", "1/1", "1/1", "1/9"]


def test_the_fundamental_is_found_when_the_brightest_fold_is_not_at_it():
    (doubled,) = queue([seen(1.4, pulses=2, snr=30), seen(0.7)]).sources
    (halved,) = queue([seen(0.35, snr=30, duty_cycle=4 / 64), seen(0.7, mjd=60001)]).sources
    assert (doubled.fundamental_s, halved.fundamental_s) == pytest.approx((0.7, 0.7))


@pytest.mark.parametrize(
    "other",
    [
        seen(0.7, dm=300),
        seen(0.7, ra_deg=110),
        seen(0.7021),
        seen(0.7 * 3 / 5),  # One pulse a turn, where that fraction would show three.
        seen(1.4),
        seen(0.07, duty_cycle=1 / 64),  # Too narrow for a tenth harmonic,
        seen(0.07, duty_cycle=0.3, snr=79),  # and too bright.
        harmonic(BRIGHT, "1/2", dec_deg=22),
    ],
)
def test_another_pulsar_stays_its_own_source(other):
    assert groups([BRIGHT, other]) == [[0], [1]]


@pytest.mark.parametrize(
    ("change", "loose", "tight"),
    [
        ({"period_s": 0.7005}, {"duration_s": 30}, {"duration_s": 3000}),
        ({"period_s": 0.7005}, {"duty_cycle": 0.25}, {"duty_cycle": 1 / 64}),
        ({"dm": 120}, {"centre_mhz": 1400}, {"centre_mhz": 400, "bandwidth_mhz": 100}),
    ],
)
def test_tolerances_follow_the_observation(change, loose, tight):
    def count(setting):
        return len(groups([seen(0.7, snr=30, **setting), seen(**{"period_s": 0.7} | change | setting)]))

    assert (count(loose), count(tight)) == (1, 2)


def test_a_chain_of_near_matches_does_not_join_its_ends():
    rows = [seen(0.7 * (1 + 1.5e-4 * step), snr=60 - step) for step in range(30)]
    assert groups(rows[:2]) == groups(rows[-2:]) == [[0, 1]]
    assert max(map(len, groups(rows))) <= 3


@pytest.mark.parametrize(
    ("shift", "derivative", "after_s", "sources"),
    [
        (6e-4, 0, 864_000, 1),  # At the ends of its swing a binary shows no acceleration.
        (2e-3, 1e-9, 864_000, 1),
        (2e-3, 0, 864_000, 2),
        (4e-3, 1e-9, 864_000, 2),
        (4e-4, 7e-9, 300, 1),  # The next segment, at 420 m/s^2.
        (4e-4, 0, 300, 2),
        (4e-4, 7e-9, 0, 2),
    ],
)
def test_a_period_may_change_by_what_an_orbit_allows(shift, derivative, after_s, sources):
    later = seen(0.005 * (1 + shift), mjd=60000 + after_s / 86400, snr=15, period_derivative=derivative)
    assert len(groups([seen(0.005, period_derivative=derivative), later])) == sources


def test_two_binaries_of_a_cluster_that_were_once_seen_together_stay_two():
    rows = [seen(0.005, snr=40), seen(0.005003, snr=30), seen(0.0050002, mjd=60010), seen(0.0050031, mjd=60010)]
    assert groups(rows) == [[0, 2], [1, 3]]


def test_placeholder_positions_group_by_time_and_are_not_reported():
    rows = [
        seen(2.0, duration_s=25, mjd=60000 + after_s / 86400, snr=snr, **PLACEHOLDER)
        for after_s, snr in ((0, 30), (12, 20), (9000, 10))
    ]
    assert groups(rows) == [[0, 1], [2]]
    assert {source.ra_deg for source in queue(rows).sources} == {None}


def test_a_reject_is_never_a_source_of_its_own_and_a_table_row_always_is():
    unknown = dict.fromkeys(("dm", "snr", "mjd", "duration_s", "ra_deg", "dec_deg", "duty_cycle"), math.nan)
    rows = [seen(0.31, "reject"), seen(math.nan, **unknown), seen(math.nan, score=0.8, **unknown), BRIGHT]
    assert groups(rows) == [[1], [2], [3]]
    assert queue([]).sources == []


candidates = st.builds(
    lambda period_s, ratio, error, **values: seen(period_s * ratio * (1 + error), **values),
    period_s=st.sampled_from([0.004, 0.3, 0.7]),
    ratio=st.sampled_from([1, 1, 2, 1 / 2, 1 / 3]),
    error=st.sampled_from([0, 1e-4, 2e-4, 4e-4]),
    verdict=st.sampled_from(["accept", "review", "reject"]),
    pulses=st.sampled_from([1, 2]),
    snr=st.sampled_from([8, 15, 40]),
    dm=st.sampled_from([95, 100, 140]),
    dec_deg=st.sampled_from([20, 20.1, 21, math.nan]),
    mjd=st.sampled_from([60000, 60001]),
)


@given(st.lists(candidates, max_size=25, unique_by=repr), st.randoms(use_true_random=False))
def test_the_queue_depends_on_neither_order_nor_batches_and_holds_each_passed_candidate_once(rows, random):
    rows = [row | {"number": number} for number, row in enumerate(rows)]
    found = queue(rows)
    assert queue(random.sample(rows, len(rows)), batch=2) == found
    numbers = [member.number for source in found.sources for member in source.members]
    assert len(numbers) == len(set(numbers))
    assert set(numbers) >= {row["number"] for row in rows if row["verdict"] != "reject"}


@pytest.mark.parametrize(("heights", "pulses"), [([1], 1), ([1, 1], 2), ([1, 1, 1, 1], 4), ([1] * 7, 7), ([1, 0.6], 1)])
def test_like_pulses_are_counted_and_an_interpulse_is_not(heights, pulses):
    phase = np.arange(64) / 64
    profile = sum(h * np.exp(-0.5 * ((phase - (n + 0.5) / len(heights)) / 0.02) ** 2) for n, h in enumerate(heights))
    may_repeat, counted = count_pulses((profile + np.random.default_rng(1).normal(0, 0.03, 64))[None])
    assert counted[0] == pulses
    assert may_repeat[0] >> len(heights) & 1
    assert not may_repeat[0] >> 3 & 1
