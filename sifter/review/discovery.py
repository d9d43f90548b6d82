"""What a discovery needs: a source's spin, DM and position with their errors, and the means to fold it again."""

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from sifter.formats.barycentre import barycentric_mjd, doppler_factor
from sifter.formats.readers import PSRFITS, format_by_name
from sifter.review.dossier import true_position
from sifter.review.refold import refold
from sifter.review.spin import middle_spin, or_nan
from sifter.review.surroundings import Surroundings
from sifter.sources import sky, timing
from sifter.sources.coincidence import EARTH_DOPPLER
from sifter.sources.dishes import guess_width_deg
from sifter.sources.galaxy import Dispersion, Neighbour, model_dispersion
from sifter.sources.identity import source_id
from sifter.sources.localising import Position, localise
from sifter.sources.looks import Beam, Sighting, gather_looks
from sifter.sources.queue import KNOWN
from sifter.sources.refolding import Refold
from sifter.sources.timing import Measured, Spin
from sifter.store import candidates
from sifter.store.beams import beams_around
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.searches import search_of
from sifter.store.sources import Listed

_MOST_MEMBERS = 300  # Only so many of the brightest are used, since a flood of interference has thousands.
_LEAST_SNR = 6.0  # A fainter member is a refold that shows nothing, unless it is one of the source's detections.
_NEIGHBOURS = 3
_USUAL_MHZ, _USUAL_DURATION_S, _USUAL_DUTY_CYCLE = 1400.0, 60.0, 0.1  # These stand in where a file has no value.
_EARTH_SPIN = 1.6e-6  # The v/c of the Earth's rotation, which a correction to its centre leaves out.
_POINTING_ERROR_DEG = 1  # A header that is farther from the true position has a false barycentric period.
_SAME_DATA = 0.2  # Two folds of one beam are of the same data if their starts and ends agree within this share.
_DM_AGREEMENT = 3.0  # The fold on show takes its source's DM if it is within so many of its own errors.


class Discovery(NamedTuple):
    """It is of the fold on show and of that fold's source. Unknown values are None."""

    name: str  # The source's id.
    candidate: Stored
    period: Measured | None  # The fold's own, in seconds, at its start.
    is_barycentric: bool
    ratio: Fraction  # That period over the likely spin period, which is the fundamental.
    spin: Spin | None  # The fundamental, in the middle of the fold on show.
    dm: Measured | None  # The mean over the independent detections.
    dm_detections: int  # How many went into that mean.
    spins: list[Spin]  # The fundamental in each stretch of data, earliest first. Barycentric if there is a position.
    binary: bool  # Whether the period changes as an orbit would change it, or the fold was made with an orbit.
    position: Position | None
    beam_width_deg: float | None  # None if the folder was given none.
    galactic: tuple[float, float] | None  # Longitude and latitude in degrees.
    dispersion: Dispersion | None
    neighbours: list[Neighbour]
    par: str | None
    refold: Refold

    @property
    def has_period_plot(self) -> bool:
        return self.binary and len(self.spins) > 1


class _Fold(NamedTuple):
    candidate: Stored
    ratio: Fraction  # Its period over the fundamental.
    position: tuple[float, float] | None


def describe_discovery(
    connection: Connection, surroundings: Surroundings, candidate: Stored, listed: Listed | None
) -> Discovery:
    """`candidate` is the fold on show, and `listed` is its source if it has one."""
    name = listed.id if listed else source_id(candidate.id)
    independent = {seen.number for seen in listed.source.history.detections} if listed else {candidate.number}
    shown, folds = _gather_folds(connection, surroundings, candidate, listed, independent)
    position, width_deg = _find_position(connection, surroundings, folds)
    dm, dm_detections = _mean_dm(candidate, [it for it, _, _ in folds if it.number in independent])
    spins = sorted(filter(None, (_spin(fold, position) for fold in _one_a_stretch(folds))))
    binary = timing.shows_orbit(spins) or bool(listed and listed.source.binary)
    again = refold(candidate, name, _has_true_header(shown))
    galactic = sky.to_galactic(position.ra_deg, position.dec_deg) if position else None
    is_barycentric = candidate.period_bary_s is not None and (_has_true_header(shown) or not candidate.period_topo_s)
    period_s = candidate.period_bary_s if is_barycentric else candidate.period_topo_s
    spin, comments = _spin(shown, position), _comments(name, shown, binary and not again.orbit)
    return Discovery(
        name=name,
        candidate=candidate,
        period=Measured(period_s, candidate.period_error_s) if period_s else None,
        is_barycentric=is_barycentric,
        ratio=shown.ratio,
        spin=spin,
        dm=dm,
        dm_detections=dm_detections,
        spins=spins,
        binary=binary or bool(again.orbit),
        position=position,
        beam_width_deg=width_deg,
        galactic=galactic,
        dispersion=_dispersion(connection, candidate, galactic, dm) if galactic else None,
        neighbours=surroundings.neighbours.nearest(position.ra_deg, position.dec_deg, _NEIGHBOURS) if position else [],
        par=timing.format_par(position, spin, dm, again.orbit, comments) if position and spin else None,
        refold=again,
    )


def _gather_folds(
    connection: Connection, surroundings: Surroundings, candidate: Stored, listed: Listed | None, independent: set[int]
) -> tuple[_Fold, list[_Fold]]:
    """The fold on show, and those that show the same signal, brightest first.

    `independent` has the numbers of the source's independent detections.
    """
    members = listed.source.members if listed else []
    own = next((member for member in members if member.number == candidate.number), None)
    members = members[:_MOST_MEMBERS]
    ratios = {member.number: Fraction(member.period_ratio or 1) for member in [*members, *filter(None, [own])]}
    own_ratio = ratios.setdefault(candidate.number, Fraction(1))
    if listed and listed.source.status == KNOWN and own_ratio != 1:
        # Whoever follows up such a fold doubts that it is a harmonic, and must not be sent to the known pulsar.
        ratios = {number: Fraction(1) for number, ratio in ratios.items() if ratio == own_ratio}
    stored = candidates.numbered(connection, ratios) | {candidate.number: candidate}
    folds = {
        number: _Fold(member, ratios[number], true_position(member, surroundings.pointings))
        for number, member in stored.items()
    }
    ranked = sorted(folds.values(), key=lambda fold: (-(fold.candidate.snr or 0), fold.candidate.id))
    showing = [it for it in ranked if it.candidate.number in independent or (it.candidate.snr or 0) >= _LEAST_SNR]
    return folds[candidate.number], showing or ranked[:1]


def _find_position(
    connection: Connection, surroundings: Surroundings, folds: list[_Fold]
) -> tuple[Position | None, float | None]:
    """The position, and the beam's width if that was given. Only folds at one period have comparable S/N values."""
    beams = [(fold, _beam(fold.candidate, fold.position)) for fold in folds if fold.position]
    if not beams:
        return None, None
    brightest, _ = min(beams, key=lambda pair: bool(pair[0].candidate.time_series))
    sightings = [
        Sighting(beam, max(fold.candidate.snr or 0, 1.0) if fold.ratio == brightest.ratio else None)
        for fold, beam in beams
    ]
    looks = gather_looks(sightings, partial(beams_around, connection, surroundings.pointings, brightest.candidate.dm))
    centre_mhz = brightest.candidate.centre_mhz or _USUAL_MHZ
    if not surroundings.beam_width:
        return localise(looks, guess_width_deg(brightest.candidate.telescope, centre_mhz), width_is_known=False), None
    width_deg = float(sky.beam_width_deg(surroundings.beam_width, np.array(centre_mhz)))
    return localise(looks, width_deg, width_is_known=True), width_deg


def _beam(candidate: Stored, position: tuple[float, float]) -> Beam:
    return Beam(candidate.mjd or 0.0, _length_s(candidate), *position, candidate.beam, candidate.centre_mhz)


def _length_s(candidate: Stored) -> float:
    return candidate.duration_s if candidate.duration_s and candidate.duration_s > 0 else _USUAL_DURATION_S


def _with_bands(folds: list[_Fold]) -> list[_Fold]:
    """A time series was made from the same data as a fold with sub-bands, and its DM is only a trial value."""
    return [fold for fold in folds if not fold.candidate.time_series] or folds


def _one_a_stretch(folds: list[_Fold]) -> list[_Fold]:
    """The brightest fold of each stretch of time. A whole observation and its halves are three stretches."""
    kept: dict[tuple[float, float], _Fold] = {}
    for fold in _with_bands(folds):
        start_s, length_s = (fold.candidate.mjd or 0.0) * 86400, _length_s(fold.candidate)
        end_s, slack_s = start_s + length_s, _SAME_DATA * length_s
        if not any(abs(start_s - start) < slack_s and abs(end_s - end) < slack_s for start, end in kept):
            kept[start_s, end_s] = fold
    return list(kept.values())


def _mean_dm(candidate: Stored, independent: list[Stored]) -> tuple[Measured | None, int]:
    """The DM, and how many detections it is the mean of."""
    if candidate.dm is None:
        return None, 0
    with_bands = (it for it in independent if not it.time_series)
    measured = [Measured(it.dm, it.dm_error) for it in with_bands if it.dm is not None and it.dm_error]
    mean = timing.weighted_mean(measured)
    if mean and abs(mean.value - candidate.dm) <= _DM_AGREEMENT * (candidate.dm_error or math.inf):
        return mean, len(measured)
    return Measured(candidate.dm, candidate.dm_error), 1


def _has_true_header(fold: _Fold) -> bool:
    """Whether the header's position, for which any barycentric period was worked out, is near the true one."""
    if not fold.position or fold.candidate.ra_deg is None or fold.candidate.dec_deg is None:
        return False
    header = np.array([fold.candidate.ra_deg, fold.candidate.dec_deg])
    off_deg = sky.separation_deg(sky.unit_vectors(*header), sky.unit_vectors(*np.array(fold.position)))
    return not sky.is_placeholder(*header) and bool(off_deg <= _POINTING_ERROR_DEG)


def _spin(fold: _Fold, position: Position | None) -> Spin | None:
    """It is barycentric for the source's position. Its error includes what is unsure in that correction."""
    candidate = fold.candidate
    if not candidate.period_s or not candidate.mjd:
        return None
    mjd, frequency_hz, _ = middle_spin(candidate)
    factor, frame_error = _to_barycentre(fold, mjd, position) if position else (math.nan, math.nan)
    if not position or math.isnan(factor):
        factor, frame_error = 1.0, EARTH_DOPPLER
    elif candidate.period_topo_s:
        mjd = barycentric_mjd(mjd, position.ra_deg, position.dec_deg)
    period_s, length_s = factor / frequency_hz, _length_s(candidate)
    if candidate.period_error_s:
        acceleration_error = candidate.acceleration_error_m_s2 or 0.0
        error_s = timing.middle_error_s(candidate.period_error_s, acceleration_error, period_s, length_s)
    else:  # The fold was not refined, but its pulse cannot have drifted by more than its own width.
        error_s = (candidate.duty_cycle or _USUAL_DUTY_CYCLE) * period_s**2 / length_s
    error_s = math.hypot(error_s, frame_error * period_s)
    accelerations = candidate.acceleration_m_s2, candidate.acceleration_error_m_s2
    return Spin(mjd, period_s / fold.ratio, error_s / fold.ratio, *accelerations)


def _to_barycentre(fold: _Fold, mjd: float, position: Position) -> tuple[float, float]:
    """The factor that makes the period of `middle_spin` barycentric, and its error; NaN if there is none."""
    candidate = fold.candidate
    factor = doppler_factor(mjd, position.ra_deg, position.dec_deg)
    error = EARTH_DOPPLER * math.radians(position.error_deg)
    if candidate.period_bary_s and _has_true_header(fold) and format_by_name(candidate.path) is not PSRFITS:
        # The file's own correction knows where the telescope is. It is only turned from the header's direction.
        filed = candidate.period_bary_s / (candidate.period_topo_s or candidate.period_bary_s)
        return factor * filed / doppler_factor(mjd, or_nan(candidate.ra_deg), or_nan(candidate.dec_deg)), error
    return factor if candidate.period_topo_s else math.nan, math.hypot(error, _EARTH_SPIN)


def _dispersion(
    connection: Connection, candidate: Stored, galactic: tuple[float, float], dm: Measured | None
) -> Dispersion | None:
    """From the electron model, or else from the `.cands` in which PulsarX gives the same model's values."""
    modelled = model_dispersion(*galactic, dm.value if dm else None)
    search = None if modelled else search_of(connection, candidate)
    if search and search.galaxy_dm:
        return Dispersion(search.distance_pc if dm and dm.value < search.galaxy_dm else None, search.galaxy_dm)
    return modelled


def _comments(name: str, shown: _Fold, binary: bool) -> list[str]:
    comments = [f"A starting model for source {name}, from candidate {shown.candidate.id}."]
    if shown.ratio != 1:
        comments.append(f"That candidate was folded at {shown.ratio} of this period.")
    if binary:
        comments.append("The period changes as in an orbit, so F0 holds only at PEPOCH. Search around it.")
    return comments
