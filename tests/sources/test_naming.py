import math

import numpy as np
import pytest
from sources.handmade import detections, groups, harmonic, pulsar, queue, seen

from sifter.formats.fold import DISPERSION_S
from sifter.sources.catalogue import read_catalogue
from sifter.sources.naming import FIRM_CHANCE, POSSIBLE_CHANCE, KnownPulsars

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


def test_a_name_from_far_across_the_sky_needs_a_match_that_would_have_been_firm():
    far = seen(0.7, dec_deg=2, duration_s=30)
    assert (status(far), status(seen(0.7, dec_deg=48))) == ("possible", "new")
    assert status(far, KNOWN, *crowd(1000, 20)) == "new"


def test_a_high_harmonic_alone_needs_a_closer_match_to_be_offered():
    def names(harmonic_number):
        row = seen(0.7 / harmonic_number * 1.0015, dec_deg=23, duty_cycle=0.1, duration_s=2)
        return [match.chance for match in KnownPulsars([KNOWN]).match(detections([row])).get(0, [])]

    assert FIRM_CHANCE < names(2)[0] < POSSIBLE_CHANCE / 2
    assert names(13) == names(19) == []


@pytest.mark.parametrize(("turns", "expected"), [(0.2, "known"), (0.5, "new")])
def test_even_a_sinusoids_dm_must_be_within_a_third_of_a_turn_of_sweep(turns, expected):
    dm_a_turn = 0.05 / (DISPERSION_S * (1250**-2 - 1550**-2))
    assert status(seen(0.05, dm=100 + turns * dm_a_turn, duty_cycle=0.5), pulsar("Wide", 0.05)) == expected


def test_a_pulsars_position_error_and_a_wide_beam_extend_its_reach():
    away = seen(0.35, dec_deg=21.5)
    assert (status(away), status(away, KNOWN._replace(position_error_deg=1.2))) == ("possible", "known")
    faint = detections([seen(0.7, "reject", snr=13, dec_deg=21.5, duration_s=30_000)])
    assert KnownPulsars([KNOWN]).match_rejects(faint) == {}
    assert KnownPulsars([KNOWN._replace(position_error_deg=1.2)]).match_rejects(faint)[0][0].firm
    wide = detections([seen(0.7, dec_deg=35)])
    wide["beam_deg"] = 20
    assert KnownPulsars([KNOWN]).match(wide)[0][0].firm


def test_a_catalogued_pulsar_goes_before_its_row_in_a_sheet():
    row = pulsar("S0123456789ab", 0.7, from_sheet=True)
    catalogued = KNOWN._replace(frequency_error=5e-4, dec_deg=20.1)
    stale = KNOWN._replace(frequency_hz=5.0, from_sheet=True)
    best = KnownPulsars([catalogued, row, stale]).match(detections([seen(0.7)]))[0][0]
    assert (best.name, best.firm) == (KNOWN.name, True)


@pytest.mark.parametrize(("binary", "expected"), [(1, "known"), (0, "new")])
def test_a_binary_on_a_sheet_is_recognised_on_the_other_side_of_its_orbit(tmp_path, binary, expected):
    (path := tmp_path / "sources.csv").write_text(
        "source_id,status,fundamental_period_s,dm,ra_deg,dec_deg,binary\n"
        f"S0123456789ab,new,0.0045334263,100.00,100.000,20.000,{binary}\n"
    )
    assert status(seen(0.0045274088), *read_catalogue(path).pulsars) == expected


def test_a_detections_matches_do_not_depend_on_the_others():
    field = crowd(300, 3)
    found = detections([seen(1 / p.frequency_hz / 2, dm=p.dm, ra_deg=p.ra_deg, dec_deg=p.dec_deg) for p in field[:40]])
    known = KnownPulsars(field)
    together = known.match(found)
    assert [[m.name for m in together[row]] for row in range(40)] == [
        [m.name for m in known.match(found[row : row + 1])[0]] for row in range(40)
    ]


def test_coarsely_known_pulsars_are_matched_from_prestos_catalogue(real_data):
    """Each is seen near the edge of what the rounding of its period in psrcat.db allows."""
    database, listing = (read_catalogue(real_data / "catalogue" / n).pulsars for n in ("psrcat.db", "psr_catalog.txt"))
    listed = {p.name: p for p in listing}
    coarse = [
        p
        for p in database
        if p.frequency_error > 3e-4 and math.isnan(p.frequency_derivative) and p.name in listed
        if listed[p.name].frequency_hz == round(p.frequency_hz, 6)
    ]
    rows = [
        seen((1 + 0.8 * p.frequency_error) / p.frequency_hz, dm=p.dm, ra_deg=p.ra_deg, dec_deg=p.dec_deg)
        for p in coarse
    ]
    matches = KnownPulsars(listing).match(detections(rows))
    named = [p.name in {match.name for match in matches.get(row, [])} for row, p in enumerate(coarse)]
    assert len(coarse) > 250
    assert np.mean(named) > 0.95


def test_a_group_is_named_as_a_whole_and_ranked_below_a_new_pulsar_at_its_dm():
    bright = seen(0.7, snr=200, score=1.0)
    rows = [bright, harmonic(bright, "7/6"), harmonic(bright, "2/13"), seen(0.4123, snr=11, score=0.6)]
    new, known = queue(rows, [KNOWN]).sources
    assert (new.status, [member.number for member in new.members]) == ("new", [3])
    assert (known.status, [member.period_ratio for member in known.members]) == ("known", ["1/1", "7/6", "2/13"])


def test_groups_with_one_firm_name_become_one_source():
    binary = pulsar("Binary", 0.004, frequency_error=5e-4)
    rows = [seen(0.0040016), seen(0.0039984, mjd=60100, dec_deg=21.5)]  # They are too far apart to be linked.
    assert (groups(rows), groups(rows, pulsars=[binary])) == ([[0], [1]], [[0, 1]])


def test_a_rejected_known_pulsar_is_named_but_faint_noise_at_its_period_is_not():
    assert status(seen(0.1, "reject", snr=13, duration_s=3000)) == "known"
    assert queue([seen(0.7, "reject", snr=6)], [KNOWN]).sources == []


def test_unrelated_candidates_in_a_crowded_field_are_hardly_ever_named():
    rows = [
        seen(1 / p.frequency_hz, dm=p.dm, ra_deg=p.ra_deg, dec_deg=p.dec_deg, duration_s=60) for p in crowd(1000, 10, 1)
    ]
    assert sum(source.status == "known" for source in queue(rows, crowd(2000, 10)).sources) < 10
