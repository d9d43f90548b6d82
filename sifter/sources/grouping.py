"""Group detections of one source.

A leader makes an offer to each fainter detection that matches it. Taken from the brightest down, each detection takes
its best offer, or becomes a leader. Nothing is compared with a mere member, so near matches form no chains, and the
order of arrival plays no part. An offer depends on its two detections alone, so it is worked out once and kept.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records, take_rows
from sifter.reduction.planes import SIZE
from sifter.sources import neighbours, sky
from sifter.sources.coincidence import EARTH_DOPPLER, Fractions, compare_dms, nearest_fractions
from sifter.sources.detections import ANY_PULSES

# Two detections are one source if the chance of their agreeing by coincidence is under a limit. The limits for
# rejects are stricter, since there are so many more rejects to choose from.
_LIMIT = 0.01
_BESIDE_LIMIT = 1e-3  # This is for a reject in its leader's own observation.
_ELSEWHERE_LIMIT = 1e-5
_ORPHAN_ODDS = 10.0  # A harmonic is so many times less likely in an observation that lacks the period itself.
_BRIGHT_SNR = 12.0  # A fainter leader has no harmonics among the rejects.

_HARMONIC_BEAMS = 2.0  # Farther apart than this, only equal periods are compared.
REACH_DEG = 6.0  # A bright pulsar is seen up to so far from the beam.
_UNKNOWN_BEAMS = 30.0  # This distance is assumed where the true one is not known.
_TRANSIT_S = 600.0  # Detections without positions are neighbours if they are within this time, as in a drift scan.
_RETURN_DAYS = 0.5  # After so long the telescope may have come back to the same place.
SAME_PLACE_BEAMS = 0.01  # Detections that are this close, and overlap in time, come from one observation.
_UNKNOWN_APART_S = 1e9

_USUAL_DRIFT = 50 / 3e8  # An orbit may change a period by this share each second unnoticed, at 50 m/s^2,
_SEEN_DRIFTS = 1.5  # and by so many times the drift that either fold shows.
_QUIET_SHIFT = 1e-4  # A period may move by this share between nights.
ORBIT_SHIFT = 1e-3  # One that is seen to be accelerated may move by this share.
_NEIGHBOUR_ERRORS = 4  # A leader is compared with the frequencies that are within so many times its own error.

# A fold at 1/n of a pulsar's period should have a pulse n times as wide in phase, and 1 / sqrt(n) of the S/N.
_NARROWEST_HARMONIC = 0.3  # It is no harmonic if it has less than this share of that width.
_WIDEST_PULSE = 0.5  # No pulse is measured wider than this share of a turn.
_BRIGHTEST_HARMONIC = 1.4  # It is no harmonic if it has over so many times that S/N.
_SATURATED_SNR, _BRIGHTEST_IF_SATURATED = 30.0, 3  # A varying pulsar's S/N reads low above this, so more is allowed.
_NOISE_SNR = 6.0  # The search adds this much, in quadrature, to a faint fold's S/N.
_WIDEST_FUNDAMENTAL = 1.5  # A leader's fundamental may be so many times as wide as the leader implies.
_LONGEST_FUNDAMENTAL = 30  # This is the highest bit of `may_repeat` that can be set.

OFFER = np.dtype(
    [
        *(("leader", "<i8"), ("member", "<i8")),  # These are candidates' numbers.
        ("chance", "<f8"),
        ("chance_a_rival", "<f4"),  # Where the telescope may have returned to an unknown place, each rival adds this.
        *(("numerator", "<i2"), ("denominator", "<i2")),  # The member's period, as a fraction of the leader's.
    ]
)


class Links(NamedTuple):
    """For each detection its leader's row, -1 if none, and its period as a fraction of the leader's."""

    leader: Ints
    numerator: Ints
    denominator: Ints


class Comparison(NamedTuple):
    fractions: Fractions  # Their chance is infinite where the two cannot be one source.
    beams: Floats  # How far apart they are.
    dm_chance: Floats
    beside: Bools  # Whether they come from one observation.


def brightness_ranks(detections: Records) -> Ints:
    """0 for the brightest."""
    return np.argsort(np.lexsort((detections["id"], -detections["snr"])))


def offer_to_passed(leaders: Records, passed: Records) -> Records:
    """The leaders' OFFERs to those of the passed detections that are fainter."""
    share = _NEIGHBOUR_ERRORS * leaders["frequency_error"] + ORBIT_SHIFT + 2 * EARTH_DOPPLER
    pairs = chain(
        neighbours.alike_or_unplaced(leaders, passed, share, REACH_DEG),
        neighbours.nearby(leaders, passed, _HARMONIC_BEAMS * leaders["beam_deg"]),
    )
    offers = [np.zeros(0, OFFER)]
    for rows, others in pairs:
        snr, other_snr = leaders["snr"][rows], passed["snr"][others]
        is_fainter = other_snr < snr
        tied = np.flatnonzero(other_snr == snr)
        is_fainter[tied] = passed["id"][others[tied]] > leaders["id"][rows[tied]]
        leader, other = _with_like_dms(leaders, passed, rows[is_fainter], others[is_fainter])
        fractions, beams, dm_chance, _ = compare(leader, other, other["may_repeat"])
        # About one unrelated signal a beam lies as near. In one beam equal DMs say nothing, as in a cluster.
        may_return = (beams == _UNKNOWN_BEAMS) & (abs(other["mjd"] - leader["mjd"]) > _RETURN_DAYS)
        chance = fractions.chance * (1 + np.where(may_return, 0, beams**2) * dm_chance)
        is_equal = fractions.numerator == fractions.denominator
        chance[is_equal & (beams < 1) & np.isfinite(chance)] = 0
        made = (chance < _LIMIT) & (is_equal | (beams <= _HARMONIC_BEAMS))
        offers.append(_make_offers(leader, other, fractions, chance, made))
        offers[-1]["chance_a_rival"] = fractions.chance[made] * (dm_chance * may_return)[made]
    return np.concatenate(offers)


def offer_to_rejects(leaders: Records, rejects: Records) -> Records:
    """The leaders' OFFERs to the rejects, which may be SIGHTINGs, that are faint detections or harmonics of them."""
    half_days = leaders["duration_s"] / 2 / 86400
    has_twins = (leaders["snr"] >= _BRIGHT_SNR) | leaders["time_series"]
    together = neighbours.in_ranges(rejects["mjd"], np.where(has_twins, leaders["mjd"], np.nan)[None], half_days)
    alike = neighbours.alike_or_unplaced(leaders, rejects, np.full(len(leaders), ORBIT_SHIFT), REACH_DEG)
    offers = [np.zeros(0, OFFER)]
    for rows, others in chain(alike, _at_one_place(leaders, rejects, together)):
        leader, other = _with_like_dms(leaders, rejects, rows, others)
        fractions, beams, dm_chance, beside = compare(leader, other, np.full(len(other), ANY_PULSES))
        chance = fractions.chance * dm_chance * (1 + beams**2)
        is_equal = fractions.numerator == fractions.denominator
        made = chance < np.where(beside, _BESIDE_LIMIT, _ELSEWHERE_LIMIT)
        made &= is_equal | (leader["snr"] >= _BRIGHT_SNR)
        is_twin = beside & is_equal & (leader["time_series"] != other["time_series"]) & (chance < _LIMIT)
        offers.append(_make_offers(leader, other, fractions, chance, made | is_twin))
    return np.concatenate(offers)


def follow(detections: Records, offers: Records) -> Links:
    """Who joins whom. `detections` are in order of number, and hold both sides of every offer.

    The result is right only if each detection that comes out as a leader has made its offers.
    """
    leader, member = (np.searchsorted(detections["number"], offers[side]) for side in ("leader", "member"))
    passed, ranks = detections["passed"], brightness_ranks(detections)
    rivals = min(_UNKNOWN_BEAMS**2, int(passed.sum()))
    chance = offers["chance"] + rivals * offers["chance_a_rival"].astype(np.float64)

    # Where a harmonic is seen, the period itself is usually seen too.
    places = np.round(np.nan_to_num(detections["mjd"]), 4) + 1j * np.round(neighbours.along(detections), 6)
    observation = np.unique(places, return_inverse=True)[1]
    is_equal, seen_with = offers["numerator"] == offers["denominator"], leader * len(detections) + observation[member]
    with_parent = np.isin(seen_with, seen_with[is_equal & passed[member] & (chance < _LIMIT)])
    chance[passed[member] & ~is_equal & ~with_parent & (observation[member] != observation[leader])] *= _ORPHAN_ODDS

    is_valid = chance < _LIMIT
    between_leaders = np.flatnonzero(is_valid & np.isin(member, leader))
    between_leaders = between_leaders[np.argsort(ranks[leader[between_leaders]])]
    has_joined = np.zeros(len(detections), np.bool_)
    for brighter, fainter in zip(leader[between_leaders].tolist(), member[between_leaders].tolist(), strict=True):
        has_joined[fainter] |= not has_joined[brighter]

    valid = np.flatnonzero(is_valid & ~has_joined[leader])
    best_first = valid[np.lexsort((ranks[leader[valid]], chance[valid]))]
    taken = best_first[np.unique(member[best_first], return_index=True)[1]]
    links = Links(np.where(passed, np.arange(len(passed)), -1), *np.ones((2, len(passed)), np.int64))
    for column, values in zip(links, (leader, offers["numerator"], offers["denominator"]), strict=True):
        column[member[taken]] = values[taken]
    return links


def orbit_drift(first: Records, second: Records) -> Floats:
    """The fastest that an orbit may have changed the period between two detections, as a share of it each second."""
    drift: Floats = _USUAL_DRIFT + _SEEN_DRIFTS * np.maximum(first["drift"], second["drift"])
    return drift


def compare(leader: Records, other: Records, may_repeat: Ints) -> Comparison:
    """Compare each pair. `may_repeat` is the other's."""
    apart_s = np.nan_to_num(abs(leader["mjd"] - other["mjd"]) * 86400, nan=_UNKNOWN_APART_S)
    apart_deg = sky.separation_deg(leader["direction"], other["direction"])
    is_known = (leader["located"] & other["located"]) | (
        ~leader["located"] & ~other["located"] & (apart_s < _TRANSIT_S)
    )
    beams = np.where(is_known, apart_deg / np.maximum(leader["beam_deg"], other["beam_deg"]), _UNKNOWN_BEAMS)
    beside = (apart_s <= leader["duration_s"] / 2) & (beams < SAME_PLACE_BEAMS)

    most = np.where(leader["accelerated"] | other["accelerated"], ORBIT_SHIFT, _QUIET_SHIFT)
    most = most + 2 * EARTH_DOPPLER * ~(leader["barycentric"] & other["barycentric"])
    between_s = apart_s + abs(leader["duration_s"] - other["duration_s"]) / 2
    slack = np.minimum(orbit_drift(leader, other) * between_s, most)
    slack += EARTH_DOPPLER * (leader["barycentric"] != other["barycentric"])

    ratios = leader["frequency_hz"] / other["frequency_hz"]
    # Seen elsewhere, the leader may itself be a harmonic and the other its fundamental: one pulse, and a narrower one.
    whole = np.clip(np.rint(np.nan_to_num(ratios)), 1, _LONGEST_FUNDAMENTAL).astype(np.int64)
    is_narrower = other["duty_cycle"] - 1 / SIZE <= _WIDEST_FUNDAMENTAL * leader["duty_cycle"] / whole
    may_repeat = may_repeat | ((is_narrower & ~beside) << whole)
    fractions = nearest_fractions(ratios, leader["frequency_error"] + other["frequency_error"], slack, may_repeat)
    dms_agree, dm_chance = compare_dms(leader["dm"], other["dm"], leader["dm_error"] + other["dm_error"])
    # A fold of the raw data finds its own DM, which for interference is not the one that its time series was made at.
    are_twins = beside & (leader["time_series"] != other["time_series"])
    dms_agree |= are_twins & (fractions.numerator == fractions.denominator)
    too_far = is_known & (apart_deg > REACH_DEG)
    fractions.chance[_is_unlike_a_harmonic(leader, other, fractions) | ~dms_agree | too_far] = np.inf
    return Comparison(fractions, beams, dm_chance, beside)


def _at_one_place(leaders: Records, others: Records, pairs: Iterable[tuple[Ints, Ints]]) -> neighbours.Pairs:
    for i, j in pairs:
        reach_deg = SAME_PLACE_BEAMS * leaders["beam_deg"][i]
        near = neighbours.is_within(leaders["direction"][i], others["direction"][j], reach_deg)
        yield i[near], j[near]


def _with_like_dms(leaders: Records, others: Records, i: Ints, j: Ints) -> tuple[Records, Records]:
    """Those of the pairs that their DMs do not rule out. This is much cheaper than `compare`."""
    unlike = abs(leaders["dm"][i] - others["dm"][j]) > leaders["dm_error"][i] + others["dm_error"][j]
    kept = ~unlike | (leaders["time_series"][i] != others["time_series"][j])
    return take_rows(leaders, i[kept]), take_rows(others, j[kept])


def _make_offers(leader: Records, other: Records, fractions: Fractions, chance: Floats, made: Bools) -> Records:
    offers = np.zeros(np.count_nonzero(made), OFFER)
    offers["leader"], offers["member"], offers["chance"] = leader["number"][made], other["number"][made], chance[made]
    offers["numerator"], offers["denominator"] = fractions.numerator[made], fractions.denominator[made]
    return offers


def _is_unlike_a_harmonic(leader: Records, other: Records, fractions: Fractions) -> Bools:
    """Whether the other detection is too narrow or too bright to be that harmonic of the leader."""
    pulses, harmonic = fractions.numerator, fractions.denominator
    expected_width = np.minimum((leader["duty_cycle"] - 1 / SIZE) * harmonic / pulses, _WIDEST_PULSE / pulses)
    implied_snr_squared = (other["snr"] ** 2 - _NOISE_SNR**2) * harmonic

    too_narrow = other["duty_cycle"] < _NARROWEST_HARMONIC * expected_width
    allowance = np.where(leader["snr"] < _SATURATED_SNR, _BRIGHTEST_HARMONIC, _BRIGHTEST_IF_SATURATED)
    too_bright = implied_snr_squared > (allowance * leader["snr"]) ** 2
    unlike: Bools = (harmonic > 1) & (too_narrow | too_bright)
    return unlike
