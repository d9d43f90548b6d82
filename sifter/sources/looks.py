"""Work out from the folds around a source which beams looked at it, when, and whether they drifted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.sources import sky
from sifter.sources.localising import LOOK

_DAY_S = 86400
_SKY_DEG_PER_S = 360 / 86164.09
_PAUSE_S = 300  # A longer pause ends a visit.
_MOST_VISITS = 6  # So many of the brightest visits are used.
_SAME_PLACE_DEG = 0.5 / 3600
_DRIFT_TOLERANCE = 0.05  # A beam stood still if it crossed the sky at the sky's own rate, within this share.
_SAME_BAND = 0.2  # Looks are compared only if their frequencies agree within this share.


class Beam(NamedTuple):
    """The stretch of data that a fold was made from."""

    mjd: float  # Its start.
    duration_s: float
    ra_deg: float
    dec_deg: float
    number: int | None
    centre_mhz: float | None  # A time series has none.
    may_hold_source: bool = False  # It has a fold that passed at about the DM, even if that is not in the source.

    @property
    def end_mjd(self) -> float:
        return self.mjd + self.duration_s / _DAY_S


class Sighting(NamedTuple):
    beam: Beam
    snr: float | None  # None if the source was there, but in a fold whose S/N cannot be compared, as of a harmonic.


def true_position(
    pointed: tuple[float, float] | None, ra_deg: float | None, dec_deg: float | None
) -> tuple[float, float] | None:
    """The pointing table's position, or else the header's unless that is a placeholder."""
    if pointed or ra_deg is None or dec_deg is None:
        return pointed
    return None if sky.is_placeholder(*np.array([ra_deg, dec_deg])) else (ra_deg, dec_deg)


def gather_looks(sightings: Sequence[Sighting], beams_around: Callable[[float, float], list[Beam]]) -> Records:
    """The LOOKs that bear on a source's position. At least one sighting must have an S/N.

    `beams_around` gives the beams of all the folds that start between two MJDs, and of some before and after.
    """
    measured = sorted((it for it in sightings if it.snr), key=lambda sighting: -(sighting.snr or 0))
    band_mhz = next((it.beam.centre_mhz for it in measured if it.beam.centre_mhz), None)
    visits = _into_visits([it for it in measured if _is_in_band(it.beam, band_mhz)])[:_MOST_VISITS]
    spans = [(min(it.beam.mjd for it in visit), max(it.beam.end_mjd for it in visit)) for visit in visits]
    occupied = _directions([it.beam for it in sightings])
    looks = []
    for number, (visit, (start_mjd, end_mjd)) in enumerate(zip(visits, spans, strict=True)):
        around = [beam for beam in beams_around(start_mjd, end_mjd) if _is_in_band(beam, band_mhz)]
        is_drifting = _is_drifting([*around, *(it.beam for it in visit)])
        for beam, snr in _one_a_place(visit):
            looks.append(_look(beam, is_drifting, snr, False, number, True))
        # Where the source was seen at another time, its absence says that it fades, and not where it is.
        is_elsewhere = sky.separation_deg(_directions(around)[:, None], occupied).min(axis=1) > _SAME_PLACE_DEG
        doubtful = {(beam.ra_deg, beam.dec_deg) for beam in around if beam.may_hold_source}
        counted = {(beam.ra_deg, beam.dec_deg) for beam, _ in visit}
        for beam, elsewhere in zip(around, is_elsewhere.tolist(), strict=True):
            pauses_s = [_DAY_S * max(start - beam.end_mjd, beam.mjd - end) for start, end in spans]
            place = beam.ra_deg, beam.dec_deg
            if pauses_s[number] == min(pauses_s) and place not in counted:
                counted.add(place)
                missed = elsewhere and place not in doubtful
                looks.append(_look(beam, is_drifting, None, missed, number, pauses_s[number] <= _PAUSE_S))
    return np.array(looks, LOOK)


def _is_in_band(beam: Beam, band_mhz: float | None) -> bool:
    if beam.centre_mhz is None or band_mhz is None:
        return beam.centre_mhz == band_mhz
    return abs(beam.centre_mhz - band_mhz) <= _SAME_BAND * abs(band_mhz)


def _into_visits(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """The brightest visit first, and in each the brightest sighting."""
    visits: list[list[Sighting]] = []
    end_mjd = -np.inf
    for sighting in sorted(sightings, key=lambda sighting: sighting.beam.mjd):
        if sighting.beam.mjd > end_mjd + _PAUSE_S / _DAY_S:
            visits.append([])
        visits[-1].append(sighting)
        end_mjd = max(end_mjd, sighting.beam.end_mjd)
    for visit in visits:
        visit.sort(key=lambda sighting: -(sighting.snr or 0))
    return sorted(visits, key=lambda visit: -(visit[0].snr or 0))


def _one_a_place(visit: Sequence[Sighting]) -> list[Sighting]:
    """The brightest fold at each place stands for the others, which are mostly of the same data."""
    directions = _directions([sighting.beam for sighting in visit])
    is_same = sky.separation_deg(directions[:, None], directions) <= _SAME_PLACE_DEG
    return [sighting for row, sighting in enumerate(visit) if not is_same[row, :row].any()]


def _is_drifting(beams: Sequence[Beam]) -> bool:
    """Whether most steps from one look of a beam to its next are those of a telescope that stood still.

    A beam with no number is followed by its declination.
    """
    tracks: dict[tuple[int | None, float], dict[float, float]] = {}
    for beam in beams:
        track = beam.number, round(beam.dec_deg, 2) if beam.number is None else 0.0
        tracks.setdefault(track, {})[beam.mjd + beam.duration_s / 2 / _DAY_S] = beam.ra_deg
    votes = 0
    for ra_by_mjd in tracks.values():
        mjd, ra_deg = np.array(sorted(ra_by_mjd.items())).T
        turned_deg = np.diff(mjd) * _DAY_S * _SKY_DEG_PER_S
        agrees = abs(np.diff(ra_deg) % 360 - turned_deg) < _DRIFT_TOLERANCE * turned_deg
        votes += 2 * int(agrees.sum()) - len(agrees)
    return votes > 0


def _directions(beams: Sequence[Beam]) -> Floats:
    return sky.unit_vectors(np.array([beam.ra_deg for beam in beams]), np.array([beam.dec_deg for beam in beams]))


def _look(
    beam: Beam, is_drifting: bool, snr: float | None, missed: bool, visit: int, in_visit: bool
) -> tuple[float, ...]:
    drift_deg = is_drifting * beam.duration_s * _SKY_DEG_PER_S * np.cos(np.radians(beam.dec_deg))
    return beam.ra_deg, beam.dec_deg, drift_deg, beam.mjd, beam.duration_s, snr or np.nan, missed, visit, in_visit
