"""Group detections of one source.

Taken from the brightest down, each detection joins the leader that it matches best, or becomes a leader. Nothing is
compared with a mere member, so near matches form no chains, and the order of arrival plays no part.
"""

from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records
from sifter.reduction.planes import SIZE
from sifter.sources import sky
from sifter.sources.coincidence import EARTH_DOPPLER, Fractions, compare_dms, nearest_fractions, pairs_within

# Two detections are one source if the chance of their agreeing by coincidence is under a limit. The limits for
# rejects are stricter, since there are so many more rejects to choose from.
_LIMIT = 0.01
_BESIDE_LIMIT = 1e-3  # This is for a reject in its leader's own observation.
_ELSEWHERE_LIMIT = 1e-5
_ORPHAN_ODDS = 10.0  # A harmonic is so many times less likely in an observation that lacks the period itself.
_BRIGHT_SNR = 12.0  # A fainter leader has no harmonics among the rejects.

_HARMONIC_BEAMS = 2.0  # Farther apart than this, only equal periods are compared.
_REACH_DEG = 6.0  # A bright pulsar is seen up to so far from the beam.
_UNKNOWN_BEAMS = 30.0  # This distance is assumed where the true one is not known.
_TRANSIT_S = 600.0  # Detections without positions are neighbours if they are within this time, as in a drift scan.
_RETURN_DAYS = 0.5  # After so long the telescope may have come back to the same place.
_SAME_START_DAYS, _SAME_PLACE_BEAMS = 1e-6, 0.01  # Detections that are this close come from one observation.
_UNKNOWN_APART_S = 1e9

_ORBIT_ACCELERATION = 50 / 3e8  # An orbit changes a period by at most this share each second, at 50 m/s^2.
_QUIET_SHIFT = 1e-4  # A period may move by this share between nights.
_ORBIT_SHIFT = 1e-3  # One that is seen to be accelerated may move by this share.
_NEIGHBOUR_ERRORS = 4  # A leader is compared with the frequencies that are within so many times its own error.

# A fold at 1/n of a pulsar's period should have a pulse n times as wide in phase, and 1 / sqrt(n) of the S/N.
_NARROWEST_HARMONIC = 0.3  # It is no harmonic if it has less than this share of that width.
_WIDEST_PULSE = 0.5  # No pulse is measured wider than this share of a turn.
_BRIGHTEST_HARMONIC = 1.4  # It is no harmonic if it has over so many times that S/N.
_SATURATED_SNR, _BRIGHTEST_IF_SATURATED = 30.0, 3  # A varying pulsar's S/N reads low above this, so more is allowed.
_NOISE_SNR = 6.0  # The search adds this much, in quadrature, to a faint fold's S/N.
_WIDEST_FUNDAMENTAL = 1.5  # A leader's fundamental may be so many times as wide as the leader implies.
_LONGEST_FUNDAMENTAL = 30  # This is the highest bit of `may_repeat` that can be set.
_AXIS = np.array([0.6, 0.64, 0.48])  # The sky is sorted along this direction. Any would do.


class Links(NamedTuple):
    """For each detection its leader's index, -1 if none, and its period as a fraction of the leader's."""

    leader: Ints
    numerator: Ints
    denominator: Ints


def brightest_first(detections: Records) -> Records:
    return detections[np.lexsort((detections["id"], -detections["snr"]))]


def group(passed: Records) -> Links:
    """`passed` is brightest first. A leader is its own leader."""
    links = Links(np.arange(len(passed)), np.ones(len(passed), np.int64), np.ones(len(passed), np.int64))
    chances = np.full(len(passed), _LIMIT)
    frequency_hz, along = passed["frequency_hz"], passed["direction"] @ _AXIS
    width_hz = frequency_hz * (_NEIGHBOUR_ERRORS * passed["frequency_error"] + _ORBIT_SHIFT + 2 * EARTH_DOPPLER)
    reach = np.radians(_HARMONIC_BEAMS * passed["beam_deg"])
    neighbourhoods = (_Ranges(frequency_hz, width_hz), _Ranges(along, reach))
    dm, dm_error = passed["dm"].copy(), passed["dm_error"].copy()
    observation = np.round(np.nan_to_num(passed["mjd"]), 6) + 1j * np.round(along, 6)
    for index in np.flatnonzero(np.isfinite(frequency_hz)).tolist():
        if links.leader[index] != index:
            continue
        near = np.concatenate([ranges.around(index) for ranges in neighbourhoods])
        near = near[(near > index) & ~(abs(dm[near] - dm[index]) > dm_error[near] + dm_error[index])]
        if not len(near):
            continue
        fractions, beams, dm_chance = _compare(passed[index : index + 1], passed[near])
        # About one unrelated signal a beam lies as near. A return to an unknown place has at most all that passed.
        may_return = (beams == _UNKNOWN_BEAMS) & (abs(passed["mjd"][near] - passed["mjd"][index]) > _RETURN_DAYS)
        rivals = np.where(may_return, min(_UNKNOWN_BEAMS**2, len(passed)), beams**2)
        chance = fractions.chance * (1 + rivals * dm_chance)  # In one beam equal DMs say nothing, as in a cluster.
        is_equal = fractions.numerator == fractions.denominator
        chance[is_equal & (beams < 1) & np.isfinite(chance)] = 0
        # Where a harmonic is seen, the period itself is usually seen too.
        with_parent = np.append(observation[near[is_equal & (chance < _LIMIT)]], observation[index])
        chance[~is_equal & ~np.isin(observation[near], with_parent)] *= _ORPHAN_ODDS
        better = (chance < chances[near]) & (is_equal | (beams <= _HARMONIC_BEAMS))
        joining = near[better]
        chances[joining], links.leader[joining] = chance[better], index
        links.numerator[joining], links.denominator[joining] = (part[better] for part in fractions[:2])
    return links


def attach(leaders: Records, rejects: Records) -> Links:
    """Give each reject to the leader, if any, of which it is a faint detection or a harmonic."""
    frequency_hz, start = leaders["frequency_hz"], np.where(leaders["snr"] >= _BRIGHT_SNR, leaders["mjd"], np.nan)
    alike = pairs_within(rejects["frequency_hz"], frequency_hz * (1 - _ORBIT_SHIFT), frequency_hz * (1 + _ORBIT_SHIFT))
    together = pairs_within(rejects["mjd"], start - _SAME_START_DAYS, start + _SAME_START_DAYS)
    leader, reject = np.concatenate([alike, together], axis=1)
    apart = abs(leaders["dm"][leader] - rejects["dm"][reject])
    close = apart <= leaders["dm_error"][leader] + rejects["dm_error"][reject]
    close &= np.einsum("ij,ij->i", leaders["direction"][leader], rejects["direction"][reject]) > np.where(
        leaders["located"][leader] & rejects["located"][reject], np.cos(np.radians(_REACH_DEG)), -2
    )
    leader, reject = leader[close], reject[close]

    first, second = leaders[leader], rejects[reject]
    fractions, beams, dm_chance = _compare(first, second)
    chance = fractions.chance * dm_chance * (1 + beams**2)
    beside = (abs(first["mjd"] - second["mjd"]) < _SAME_START_DAYS) & (beams < _SAME_PLACE_BEAMS)
    joins = np.where(beside, chance < _BESIDE_LIMIT, chance < _ELSEWHERE_LIMIT)
    worst_first = np.flatnonzero(joins)[np.lexsort((-leader[joins], -chance[joins]))]
    links = Links(np.full(len(rejects), -1), np.ones(len(rejects), np.int64), np.ones(len(rejects), np.int64))
    for column, values in zip(links, (leader, *fractions[:2]), strict=True):
        column[reject[worst_first]] = values[worst_first]  # The last to be written stays.
    return links


def _compare(leader: Records, other: Records) -> tuple[Fractions, Floats, Floats]:
    """The fraction that links each pair, their distance in beams, and the chance of their DMs' agreeing."""
    apart_s = np.nan_to_num(abs(leader["mjd"] - other["mjd"]) * 86400, nan=_UNKNOWN_APART_S)
    apart_deg = sky.separation_deg(leader["direction"], other["direction"])
    is_known = (leader["located"] & other["located"]) | (
        ~leader["located"] & ~other["located"] & (apart_s < _TRANSIT_S)
    )
    beams = np.where(is_known, apart_deg / np.maximum(leader["beam_deg"], other["beam_deg"]), _UNKNOWN_BEAMS)

    most = np.where(leader["accelerated"] | other["accelerated"], _ORBIT_SHIFT, _QUIET_SHIFT)
    most = most + 2 * EARTH_DOPPLER * ~(leader["barycentric"] & other["barycentric"])
    between_s = apart_s + abs(leader["duration_s"] - other["duration_s"]) / 2
    slack = np.minimum(_ORBIT_ACCELERATION * between_s, most)
    slack += EARTH_DOPPLER * (leader["barycentric"] != other["barycentric"])

    ratios = leader["frequency_hz"] / other["frequency_hz"]
    # Seen elsewhere, the leader may itself be a harmonic and the other its fundamental: one pulse, and a narrower one.
    whole = np.clip(np.rint(np.nan_to_num(ratios)), 1, _LONGEST_FUNDAMENTAL).astype(np.int64)
    is_narrower = other["duty_cycle"] - 1 / SIZE <= _WIDEST_FUNDAMENTAL * leader["duty_cycle"] / whole
    is_elsewhere = apart_s + beams > _SAME_PLACE_BEAMS
    may_repeat = other["may_repeat"] | ((is_narrower & is_elsewhere) << whole)
    fractions = nearest_fractions(ratios, leader["frequency_error"] + other["frequency_error"], slack, may_repeat)
    dms_agree, dm_chance = compare_dms(leader["dm"], other["dm"], leader["dm_error"] + other["dm_error"])
    too_far = is_known & (apart_deg > _REACH_DEG)
    fractions.chance[_is_unlike_a_harmonic(leader, other, fractions) | ~dms_agree | too_far] = np.inf
    return fractions, beams, dm_chance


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


class _Ranges:
    """Finds the values within each value's own width of it."""

    def __init__(self, values: Floats, widths: Floats) -> None:
        self._order = np.argsort(values)
        self._starts = np.searchsorted(values[self._order], values - widths, "left")
        self._stops = np.searchsorted(values[self._order], values + widths, "right")

    def around(self, index: int) -> Ints:
        return self._order[self._starts[index] : self._stops[index]]
