"""Match detections with known pulsars, and weigh each match by its chance of being a coincidence."""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Ints, Records
from sifter.sources import sky
from sifter.sources.coincidence import EARTH_DOPPLER, LUCKY_DM, compare_dms, nearest_fractions
from sifter.sources.neighbours import in_ranges
from sifter.sources.pulsar import Pulsar, each_once

# A match is firm, or possible, if fewer pulsars than this would match so well by coincidence. A pulsar is seldom
# found only at an odd ratio p/q, so the limit for a possible match is divided by pq.
FIRM_CHANCE, POSSIBLE_CHANCE = 2e-3, 0.05
_PLAIN_FIRM_CHANCE = 0.01  # The period itself, seen in the beam, needs less: a cluster's binaries can do no better.
_RIVAL_ODDS = 10  # Beside a firm match, another is shown only if it is within this factor as good.
# A reject is named on its own only if its period and DM together are this sure, and it is brighter than most noise.
_REJECT_CHANCE, _REJECT_SNR = 1e-5, 8.0
_REJECT_HARMONICS, _REJECT_PERIOD_SHARE = np.arange(1, 9), 1e-3  # It is compared with these, within this share.

_REACH_BEAMS, _LEAST_REACH_DEG, _MOST_REACH_DEG = 12, 3.0, 6.0  # No match from farther off than this is firm.
_HARMONIC_REACH_BEAMS = 2  # The reach is shorter if only a harmonic was seen.
# Beyond twice the longest reach only the period itself is offered, and only if it would otherwise have been firm. That
# allows for a false header. Periods are compared there if they agree within this share. Twice as far, none is offered.
_FAR_PERIOD_SHARE = 0.01

_OWN_ERRORS = 1.5  # A detection's period and DM may be off by so many times their errors.
_WIDEST_DUTY_CYCLE = 0.15  # A wider pulse allows no more error in DM. That is a third of a turn of sweep over the band.
_LEAST_SLACK = 3e-6  # Any period may differ from the catalogue's by this share, as after a glitch.
_SPIN_DOWN_ERROR, _LARGEST_SPIN_DOWN = 0.05, 0.5  # The predicted slowing may be off by this share, and is capped.
_UNTIMED_ERROR = 1.5e-4  # A period that has no derivative is a discovery's, and this poor whatever its digits.
_RADIAN_DEG = 57  # A pointing that is so far off makes the barycentric correction wholly wrong.
_DM_SLACK_SHARE, _DM_SLACK = 0.01, 0.1  # A DM drifts over the years, and depends on the band that measured it.
_MOST_MATCHES = 3
_BLOCK = 256


class Match(NamedTuple):
    name: str
    period_ratio: str  # The candidate's period over the pulsar's.
    period_offset: float  # How far the period is from that ratio, as a share of the period.
    dm_offset: float | None
    separation_deg: float | None
    chance: float  # The number of pulsars expected to match so well by coincidence.
    firm: bool


class KnownPulsars:
    def __init__(self, pulsars: Iterable[Pulsar]) -> None:
        unique = each_once(pulsars)
        self.names = [pulsar.name for pulsar in unique]
        columns = np.array([pulsar[1:] for pulsar in unique], np.float64).reshape(-1, len(Pulsar._fields) - 1)
        self._known: dict[str, Floats] = dict(zip(Pulsar._fields[1:], columns.T.copy(), strict=True))
        self._directions = sky.unit_vectors(self._known["ra_deg"], self._known["dec_deg"])
        self._widest_error_deg = self._known["position_error_deg"].max(initial=0)

    def match(self, detections: Records) -> dict[int, list[Match]]:
        """The best matches of each detection that has any, best first. Only the best can be firm."""
        matches: dict[int, list[Match]] = {}
        for start in range(0, len(detections) if self.names else 0, _BLOCK):
            block = detections[start : start + _BLOCK]
            apart = abs(block["dm"][:, None] - self._known["dm"])
            agree = ~(apart > _dm_tolerance(_dm_error(block)[:, None], self._known["dm"], self._known["dm_error"]))
            ratios = self._known["frequency_hz"] / block["frequency_hz"][:, None]
            far_deg = np.minimum(_far_deg(block["beam_deg"]) + self._widest_error_deg, 180)
            far = block["direction"] @ self._directions.T < np.cos(np.radians(far_deg))[:, None]
            agree &= (abs(ratios - 1) < _FAR_PERIOD_SHARE) | (np.isfinite(ratios) & ~(far & block["located"][:, None]))
            rows, pulsars = np.nonzero(agree)
            found = self._match_pairs(block, rows, pulsars, POSSIBLE_CHANCE)
            matches |= {start + row: best for row, best in found.items()}
        return matches

    def match_rejects(self, rejects: Records) -> dict[int, list[Match]]:
        """The few rejects that are surely a known pulsar in or next to the beam, or one of its first harmonics."""
        rows = np.flatnonzero((rejects["snr"] >= _REJECT_SNR) & rejects["located"])
        if not (self.names and len(rows)):
            return {}
        dec_deg, reach_deg = rejects["dec_deg"][rows], _HARMONIC_REACH_BEAMS * rejects["beam_deg"][rows]
        known_deg, error_deg = self._known["dec_deg"], self._known["position_error_deg"]
        lowest_deg, highest_deg = (dec_deg - reach_deg).min(), (dec_deg + reach_deg).max()
        in_band = np.flatnonzero((known_deg + error_deg >= lowest_deg) & (known_deg - error_deg <= highest_deg))
        harmonics_hz = np.outer(self._known["frequency_hz"][in_band], _REJECT_HARMONICS).ravel()
        pairs = in_ranges(rejects["frequency_hz"][rows], harmonics_hz[None], harmonics_hz * _REJECT_PERIOD_SHARE)
        harmonic, row = map(np.concatenate, zip(*pairs, strict=True))
        pulsar = in_band[harmonic // len(_REJECT_HARMONICS)]
        apart_deg = sky.separation_deg(rejects["direction"][rows[row]], self._directions[pulsar])
        near = apart_deg <= reach_deg[row] + error_deg[pulsar]
        found = self._match_pairs(rejects, rows[row[near]], pulsar[near], _PLAIN_FIRM_CHANCE, _REJECT_CHANCE)
        return {row: matches for row, matches in found.items() if matches[0].firm}

    def _match_pairs(
        self, detections: Records, row: Ints, pulsar: Ints, limit: float, with_dm_limit: float = np.inf
    ) -> dict[int, list[Match]]:
        """Weigh pairs of a detection and a pulsar. `with_dm_limit` is for the chance that period and DM both agree."""
        seen = {name: detections[name][row] for name in detections.dtype.names or () if name != "id"}
        known = {name: column[pulsar] for name, column in self._known.items()}
        apart_deg = np.where(seen["located"], sky.separation_deg(seen["direction"], self._directions[pulsar]), np.nan)

        spin_down = known["frequency_derivative"] / known["frequency_hz"] * (seen["mjd"] - known["epoch_mjd"]) * 86400
        untimed = np.isnan(spin_down)
        spin_down = np.clip(np.nan_to_num(spin_down), -_LARGEST_SPIN_DOWN, _LARGEST_SPIN_DOWN)
        wrong_direction = np.where(seen["barycentric"], np.radians(np.fmin(apart_deg, _RADIAN_DEG)), 1)
        slack = _LEAST_SLACK + _SPIN_DOWN_ERROR * abs(spin_down) + _UNTIMED_ERROR * untimed
        slack += EARTH_DOPPLER * wrong_direction
        ratios = known["frequency_hz"] * (1 + spin_down) / seen["frequency_hz"]
        slack += known["frequency_error"]
        fractions = nearest_fractions(ratios, _OWN_ERRORS * seen["frequency_error"], slack, seen["may_repeat"])
        tolerance = _dm_tolerance(_dm_error(detections)[row], known["dm"], known["dm_error"])
        dms_agree, dm_chance = compare_dms(known["dm"], seen["dm"], tolerance)
        beyond_deg = apart_deg - known["position_error_deg"]

        is_equal = fractions.numerator == fractions.denominator
        reach_deg = np.where(is_equal, _reach_deg(seen["beam_deg"]), _HARMONIC_REACH_BEAMS * seen["beam_deg"])
        is_plain = is_equal & (beyond_deg <= seen["beam_deg"])
        firm_chance = np.where(beyond_deg > reach_deg, 0, np.where(is_plain, _PLAIN_FIRM_CHANCE, FIRM_CHANCE))
        possible_chance = limit / (fractions.numerator * fractions.denominator)
        far_deg = _far_deg(seen["beam_deg"])
        far_chance = np.where(is_equal & (beyond_deg <= 2 * far_deg), FIRM_CHANCE, 0)
        possible_chance = np.where(beyond_deg > far_deg, far_chance, possible_chance)
        shown_chance = np.maximum(firm_chance, possible_chance)

        found: dict[int, list[tuple[bool, Match]]] = defaultdict(list)
        least = fractions.chance * np.where(np.isnan(apart_deg), dm_chance * len(self.names), 1)
        may_match = dms_agree & (least < shown_chance) & (fractions.chance * dm_chance < with_dm_limit)
        for i in np.flatnonzero(may_match).tolist():
            radius_deg = max(apart_deg[i], known["position_error_deg"][i], seen["beam_deg"][i])
            rivals = self._rivals(detections[row[i]], radius_deg, tolerance[i], dm_chance[i])
            chance = float(fractions.chance[i] * rivals)
            if chance < shown_chance[i]:
                match = Match(
                    self.names[pulsar[i]],
                    format_ratio(Fraction(int(fractions.numerator[i]), int(fractions.denominator[i]))),
                    float(fractions.offset[i]),
                    known_or_none(seen["dm"][i] - known["dm"][i]),
                    known_or_none(apart_deg[i]),
                    chance,
                    bool(chance < firm_chance[i] and not known["doubtful"][i]),
                )
                found[int(row[i])].append((bool(known["from_sheet"][i]), match))
        return {index: _best_first(matches) for index, matches in found.items()}

    def _rivals(self, detection: np.void, radius_deg: float, dm_tolerance: float, dm_chance: float) -> float:
        """How many pulsars as near had their chance to match. Each near the detection's DM counts in full."""
        if np.isnan(radius_deg):
            return 1 + dm_chance * len(self.names)
        radius_deg = min(radius_deg * 1.001, 180)  # Rounding must not leave out the matched pulsar, on the rim.
        near = self._directions @ detection["direction"] >= np.cos(np.radians(radius_deg))
        alike = np.count_nonzero(abs(self._known["dm"][near] - detection["dm"]) <= dm_tolerance / LUCKY_DM)
        return float(max(alike, 1 + dm_chance * np.count_nonzero(near)))


def _reach_deg(beam_deg: Floats) -> Floats:
    """How far from the beam's centre a pulsar's own period may be seen, in a sidelobe."""
    reach_deg = np.clip(_REACH_BEAMS * beam_deg, _LEAST_REACH_DEG, _MOST_REACH_DEG)
    return np.maximum(reach_deg, _HARMONIC_REACH_BEAMS * beam_deg)


def _far_deg(beam_deg: Floats) -> Floats:
    return 2 * np.maximum(_reach_deg(beam_deg), _MOST_REACH_DEG)


def _dm_error(detections: Records) -> Floats:
    """A detection's own grows with its pulse's width, though even a sinusoid fades with half a turn of sweep."""
    error: Floats = detections["dm_error"] * _WIDEST_DUTY_CYCLE / np.fmax(detections["duty_cycle"], _WIDEST_DUTY_CYCLE)
    return error


def _dm_tolerance(seen_error: Floats, known_dm: Floats, known_error: Floats) -> Floats:
    tolerance: Floats = _OWN_ERRORS * seen_error + known_error + _DM_SLACK_SHARE * known_dm + _DM_SLACK
    return tolerance


def _best_first(matches: list[tuple[bool, Match]]) -> list[Match]:
    """Each comes with whether it is from a sheet, whose source may be a catalogued pulsar under another name."""
    ranked = sorted((not match.firm, from_sheet, match.chance, match.name, match) for from_sheet, match in matches)
    best, *others = (match for *_, match in ranked[:_MOST_MATCHES])
    rivals = (match for match in others if not best.firm or match.chance < _RIVAL_ODDS * best.chance)
    return [best, *(match._replace(firm=False) for match in rivals)]


def format_ratio(ratio: Fraction) -> str:
    return f"{ratio.numerator}/{ratio.denominator}"


def known_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
