import math

import numpy as np
import pytest
from sources.handmade import groups, harmonic, pulsar, queue, seen

KNOWN = pulsar("J0640+2000", 0.7)
NOWHERE = {"ra_deg": math.nan, "dec_deg": math.nan}


def status(row, *pulsars):
    (source,) = queue([row], pulsars or [KNOWN]).sources
    return source.status


def crowd(count, spread_deg, seed=0):
    rng = np.random.default_rng(seed)
    periods_s, dms = rng.lognormal(-0.6, 1, count), rng.lognormal(4.6, 0.8, count)
    values = zip(periods_s, dms, *rng.uniform(-spread_deg, spread_deg, (2, count)), strict=True)
    return [
        pulsar(f"P{n}", period_s, dm, 100 + 2 * east, north) for n, (period_s, dm, east, north) in enumerate(values)
    ]


def test_a_match_shows_its_ratio_offsets_and_chance():
    (source,) = queue([seen(0.350007, dm=102, dec_deg=20.1)], [KNOWN]).sources
    (match,) = source.matches
    assert (source.status, match.name, match.period_ratio, match.firm) == ("known", "J0640+2000", "1/2", True)
    assert (match.period_offset, match.dm_offset, match.separation_deg) == pytest.approx((2e-5, 2, 0.1))
    assert 0 < match.chance < 1e-3
    assert source.fundamental_s == pytest.approx(0.700014)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (seen(0.7, dec_deg=22.5), "known"),  # A sidelobe.
        (seen(0.7, dec_deg=40), "possible"),
        (seen(0.35, dec_deg=22.5), "possible"),
        (seen(0.7, **NOWHERE), "known"),
        (seen(0.7, ra_deg=0, dec_deg=0), "known"),
        (seen(0.7, dm=250), "new"),
        (seen(0.703), "new"),
        (seen(0.7 * 3 / 5), "new"),  # With one pulse a turn.
    ],
)
def test_position_weighs_on_a_match_without_deciding_it(row, expected):
    assert status(row) == expected


def test_with_no_position_a_crowded_catalogue_makes_a_coarse_match_doubtful():
    assert status(seen(0.7, duration_s=300, **NOWHERE), KNOWN, *crowd(3000, 80)) == "possible"
    assert status(seen(0.7, duration_s=300), KNOWN, *crowd(3000, 80)) == "known"


def test_spin_down_orbits_and_the_earths_motion_are_allowed_for():
    young = pulsar("Young", 1 / 30, frequency_derivative=-3.7e-10, epoch_mjd=50000)
    assert status(seen(1 / (30 - 3.7e-10 * 864e6)), young) == "known"
    assert status(seen(1 / 30), young) == "new"
    lone = pulsar("Fast", 0.004)
    assert status(seen(0.0040012), lone._replace(frequency_error=4e-4)) == "known"
    assert status(seen(0.00400036, period_bary_s=math.nan), lone) == "known"
    assert status(seen(0.00400036), lone) == "new"


def test_a_group_is_named_as_a_whole_and_ranked_below_a_new_pulsar_at_its_dm():
    bright = seen(0.7, snr=200, score=1.0)
    rows = [bright, harmonic(bright, "7/6"), harmonic(bright, "2/13"), seen(0.4123, snr=11, score=0.6)]
    new, known = queue(rows, [KNOWN]).sources
    assert (new.status, [member.number for member in new.members]) == ("new", [3])
    assert (known.status, [member.period_ratio for member in known.members]) == ("known", ["1/1", "7/6", "2/13"])


def test_groups_with_one_firm_name_become_one_source():
    binary = pulsar("Binary", 0.004, frequency_error=5e-4)
    rows = [seen(0.0040016), seen(0.0039984, mjd=60100)]
    assert (groups(rows), groups(rows, pulsars=[binary])) == ([[0], [1]], [[0, 1]])


def test_a_rejected_known_pulsar_is_named_but_faint_noise_at_its_period_is_not():
    assert status(seen(0.1, "reject", snr=13, duration_s=3000)) == "known"
    assert queue([seen(0.7, "reject", snr=6)], [KNOWN]).sources == []


def test_unrelated_candidates_in_a_crowded_field_are_hardly_ever_named():
    rows = [
        seen(1 / p.frequency_hz, dm=p.dm, ra_deg=p.ra_deg, dec_deg=p.dec_deg, duration_s=60) for p in crowd(1000, 10, 1)
    ]
    assert sum(source.status == "known" for source in queue(rows, crowd(2000, 10)).sources) < 10
