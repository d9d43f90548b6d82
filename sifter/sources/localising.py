"""Place a source on the sky, from its S/N in the beams that saw it and from the beams that did not.

The beam is a round Gaussian. The source's brightness is unknown, and may change from one visit to the next. The
position and its errors are the mean and the scatter of the posterior, which is worked out on a grid.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Bools, Floats, Records

# A look is one beam's stretch of data. A visit is a run of looks with no long pause, as in one transit.
LOOK = np.dtype(
    [
        ("ra_deg", "f8"),  # Where the beam pointed in the middle of the look.
        ("dec_deg", "f8"),
        ("drift_deg", "f8"),  # How far the beam moved east on the sky during the look; 0 if it tracked.
        ("mjd", "f8"),  # Its start.
        ("duration_s", "f8"),
        ("snr", "f8"),  # NaN if the source was not seen.
        ("missed", "?"),  # Whether it was surely not seen. Any other look with no S/N shows only how beams are spaced.
        ("visit", "i8"),  # The visit that it belongs to or, if the source was not seen, that is nearest in time.
        ("in_visit", "?"),  # Whether it was made during that visit.
    ]
)

_SIGMA_PER_WIDTH = 1 / math.sqrt(8 * math.log(2))
# These three are scatters of the logarithm of an S/N, beyond its noise.
_BEAM_SCATTER = 0.15  # Beams differ in gain and shape, and folds in how well they are aligned.
_VISIT_SCATTER = 0.5  # Scintillation changes a pulsar between visits.
_THRESHOLD_SCATTER = 0.25  # A search's threshold is not sharp.
_STUDENT_FREEDOM = 4
_THRESHOLD_SNR = 8.0  # A search finds half of the pulsars that would fold to this S/N.
_MISSED = 0.05  # It misses this share however bright, as to interference; or their files have not come yet.
_LOGISTIC_SLOPE = 1.7  # With this slope, the logistic curve is within 0.01 of the normal distribution.
_COUNTS_SLOPE = 1.0  # The number of pulsars brighter than S goes as 1/S, as for a disc.
_REACH_WIDTHS = 2.0  # The source is sought within so many beam widths of its brightest look.
_SIDELOBE_WIDTHS = 3.0  # A detection farther than this from the brightest is in a sidelobe, and is not used.
_UNKNOWN_WIDTHS = np.geomspace(1.5, 0.015, 14)  # A width that is only guessed may be any of these times the guess.
_WIDTH_PER_SPACING = 2.0  # Beams are laid out to cover the sky, so the guess is at most so many of their spacings.
_LEAST_ERROR_WIDTHS = 0.02  # No pointing is better than this share of the beam.
_MOST_LOOKS = 60  # So many of the brightest detections are used, and of the nearest other looks.
_GRID_POINTS = 33
_NEGLIGIBLE = 10.0  # A point whose log-probability is so far below the best is left out of the finer grid.


class Position(NamedTuple):
    """Errors are one standard deviation, as angles on the sky."""

    ra_deg: float
    dec_deg: float
    east_error_deg: float
    north_error_deg: float
    seen: int  # The position rests on so many looks that saw the source,
    unseen: int  # and on so many nearby that did not.
    misfit: float  # The reduced chi-squared of the S/N values.

    @property
    def error_deg(self) -> float:
        """The root-mean-square distance from the true position."""
        return math.hypot(self.east_error_deg, self.north_error_deg)


class _Beams(NamedTuple):
    """Looks, with their offsets in degrees from the brightest one."""

    looks: Records
    east: Floats
    north: Floats


class _Posterior(NamedTuple):
    east: Floats  # (points,) the grid's axes, in degrees from the brightest look.
    north: Floats
    log_density: Floats  # (points, points)
    misfit: float


def localise(looks: Records, width_deg: float, width_is_known: bool) -> Position:
    """At least one of the LOOKs must have seen the source. `width_deg` is the beam's full width at half maximum."""
    import erfa

    looks = looks[np.argsort(-looks["snr"], kind="stable")]
    origin = np.radians([looks["ra_deg"][0], looks["dec_deg"][0]])
    east, north, distance = _offsets_deg(looks, *origin)
    widths_deg = np.array([width_deg])
    if not width_is_known:
        widths_deg = min(width_deg, _WIDTH_PER_SPACING * _spacing_deg(looks, east, north)) * _UNKNOWN_WIDTHS
    is_near = distance <= _SIDELOBE_WIDTHS * widths_deg[0] + looks["drift_deg"].max()
    seen_rows = np.flatnonzero(is_near & np.isfinite(looks["snr"]))[:_MOST_LOOKS]
    unseen_rows = np.flatnonzero(is_near & looks["missed"] & np.isin(looks["visit"], looks["visit"][seen_rows]))
    unseen_rows = unseen_rows[np.argsort(distance[unseen_rows], kind="stable")[:_MOST_LOOKS]]
    seen, unseen = (_Beams(looks[rows], east[rows], north[rows]) for rows in (seen_rows, unseen_rows))

    posteriors = [_fit(seen, unseen, width) for width in widths_deg]
    misfit = min(posterior.misfit for posterior in posteriors)
    mean, error = _moments(posteriors, widths_deg)
    east_error, north_error = error.tolist()
    ra, dec = erfa.tpsts(*np.radians(mean), *origin)
    return Position(
        math.degrees(ra), math.degrees(dec), east_error, north_error, len(seen_rows), len(unseen_rows), misfit
    )


def _offsets_deg(looks: Records, origin_ra: float, origin_dec: float) -> tuple[Floats, Floats, Floats]:
    """East, north and in all. The origin is in radians."""
    import erfa

    towards = origin_ra, origin_dec, np.radians(looks["ra_deg"]), np.radians(looks["dec_deg"])
    distance, bearing = np.degrees(erfa.seps(*towards)), erfa.pas(*towards)
    return distance * np.sin(bearing), distance * np.cos(bearing), distance


def _spacing_deg(looks: Records, east: Floats, north: Floats) -> float:
    """The usual distance between neighbouring beams of the first look's pointing; infinite with fewer than three."""
    places = np.unique((east + 1j * north)[looks["mjd"] == looks["mjd"][0]])
    places = places[np.argsort(abs(places))[:_MOST_LOOKS]]
    if len(places) < 3:
        return math.inf
    return float(np.median(np.sort(abs(places[:, None] - places))[:, 1]))


def _fit(seen: _Beams, unseen: _Beams, width_deg: float) -> _Posterior:
    """A coarse grid finds where the source can be, and a fine one covers that part."""
    reach_north = _REACH_WIDTHS * width_deg
    reach_east = reach_north + seen.looks["drift_deg"][0] / 2
    east, north = (np.linspace(-reach, reach, _GRID_POINTS) for reach in (reach_east, reach_north))
    coarse = _weigh(seen, unseen, width_deg, east, north)
    is_possible = coarse.log_density > coarse.log_density.max() - _NEGLIGIBLE
    east, north = _narrow(east, is_possible.any(axis=1)), _narrow(north, is_possible.any(axis=0))
    return _weigh(seen, unseen, width_deg, east, north)


def _narrow(axis: Floats, is_possible: Bools) -> Floats:
    step = axis[1] - axis[0]
    return np.linspace(axis[is_possible].min() - step, axis[is_possible].max() + step, _GRID_POINTS)


def _weigh(seen: _Beams, unseen: _Beams, width_deg: float, east: Floats, north: Floats) -> _Posterior:
    """Brightness is the logarithm of the S/N that a look of one second would have in the middle of the beam.

    Its errors are Gaussian, so it is integrated out exactly: first each visit's, and then the source's usual one.
    """
    snr = seen.looks["snr"]
    weights = 1 / (_BEAM_SCATTER**2 + snr**-2.0)
    implied = np.log(snr) - _log_sensitivity(seen, width_deg, east, north)  # (points, points, looks)
    visits, visit_of_look = np.unique(seen.looks["visit"], return_inverse=True)
    shares = weights[:, None] * (visit_of_look[:, None] == np.arange(len(visits)))
    visit_weights = shares.sum(axis=0)
    of_visit = implied @ (shares / visit_weights)
    within_visits = (implied - of_visit[..., visit_of_look]) ** 2 @ weights

    usual_weights = 1 / (1 / visit_weights + _VISIT_SCATTER**2)
    usual = of_visit @ (usual_weights / usual_weights.sum())
    between_visits = (of_visit - usual[..., None]) ** 2 @ usual_weights
    # A pulsar that nulls scatters more than the beams do. To allow for that, the scatter has Student's distribution.
    comparisons = len(snr) - len(visits)
    log_density = -(_STUDENT_FREEDOM + comparisons) / 2 * np.log1p(within_visits / _STUDENT_FREEDOM)
    log_density -= between_visits / 2 + _COUNTS_SLOPE * usual

    expected = of_visit[..., np.searchsorted(visits, unseen.looks["visit"])]
    expected += _log_sensitivity(unseen, width_deg, east, north)
    scatter = np.hypot(_THRESHOLD_SCATTER, np.where(unseen.looks["in_visit"], 0, _VISIT_SCATTER))
    excess = _LOGISTIC_SLOPE * (expected - math.log(_THRESHOLD_SNR)) / scatter
    too_faint = (1 - np.tanh(excess / 2)) / 2
    log_density += np.log(_MISSED + (1 - _MISSED) * too_faint).sum(axis=-1)

    freedom = max(comparisons - 2, 1)  # The position takes two.
    return _Posterior(east, north, log_density, float(within_visits.min()) / freedom)


def _log_sensitivity(beams: _Beams, width_deg: float, east: Floats, north: Floats) -> Floats:
    """(points, points, looks) the beam's mean gain along its drift, times the root of the look's length."""
    from scipy.special import log_ndtr

    sigma = _SIGMA_PER_WIDTH * width_deg
    half_drift = np.maximum(beams.looks["drift_deg"] / sigma, 0.01) / 2  # So short a drift is as good as none.
    away = abs(east[:, None] - beams.east) / sigma
    nearer, farther = log_ndtr(half_drift - away), log_ndtr(-half_drift - away)
    along = nearer + np.log(-np.expm1(farther - nearer) * math.sqrt(2 * math.pi) / (2 * half_drift))
    across = -(((north[:, None] - beams.north) / sigma) ** 2) / 2
    log_sensitivity: Floats = (along + np.log(beams.looks["duration_s"]) / 2)[:, None] + across
    return log_sensitivity


def _moments(posteriors: Sequence[_Posterior], widths_deg: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of (east, north), over all the widths."""
    peak = max(posterior.log_density.max() for posterior in posteriors)
    points, masses = [], []
    for east, north, log_density, _ in posteriors:
        points.append(np.stack(np.meshgrid(east, north, indexing="ij"), axis=-1).reshape(-1, 2))
        masses.append(np.exp(log_density - peak).ravel() * (east[1] - east[0]) * (north[1] - north[0]))
    width_deg = np.average(widths_deg, weights=np.sum(masses, axis=1))
    offsets, weights = np.concatenate(points), np.concatenate(masses)
    mean = np.average(offsets, axis=0, weights=weights)
    variance = np.average((offsets - mean) ** 2, axis=0, weights=weights)
    return mean, np.sqrt(variance + (_LEAST_ERROR_WIDTHS * width_deg) ** 2)
