"""The frequency at which a PSRFITS archive was folded, from whichever of its four sources it has."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.compiling import compiled
from sifter.base.errors import BadCandidate
from sifter.formats.fits import Table

MAX_PREDICTOR_LINES, _LONGEST_LINE = 1 << 15, 512  # An hour's predictor has up to 400 lines of 128 characters.
_MAX_COEFFICIENTS = 64  # This is for each axis of a predictor's polynomial. Real ones have up to 18.
_SAMPLES = 9  # A predictor is evaluated at so many times across the observation.
_CHEBYSHEV_FIELD = re.compile(r"(TIME_RANGE|FREQ_RANGE|NCOEFF_TIME|NCOEFF_FREQ)[ \t]+([^\n]*)")
_WHOLE_TURN = 1e-3  # A sub-integration's epoch is at a whole turn if it is within so many turns of one.


class Spin(NamedTuple):
    """A topocentric frequency that changes steadily."""

    start_hz: float  # This is the frequency at the file's start time.
    derivative: float  # In Hz/s. It is NaN if the file does not tell.

    def at(self, time_s: float) -> float:
        return self.start_hz if math.isnan(self.derivative) else self.start_hz + self.derivative * time_s


def find_spin(
    tables: Mapping[str, Table], mjd: float, epochs_s: Floats, span_s: tuple[float, float], centre_mhz: float
) -> Spin:
    """The sources are tried in psrchive's order, and then the history. `tables` has only those that hold rows.

    `epochs_s` are the sub-integrations' epochs and `span_s` the observation's two ends, in seconds after `mjd`.
    """
    for name, evaluate in (("T2PREDICT", _from_chebyshev), ("POLYCO", _from_polyco)):
        if name in tables and math.isfinite(mjd + sum(span_s)):
            times_s = np.linspace(*span_s, _SAMPLES)
            with np.errstate(all="ignore"):
                spin = Spin(*_fit_line(times_s, evaluate(tables[name], mjd + times_s / 86400, centre_mhz)))
            if spin.start_hz > 0:
                return spin
    periods_s = tables["SUBINT"].numbers("PERIOD")
    if periods_s is not None:
        spin = Spin(*_fit_periods(epochs_s, periods_s))
        if spin.start_hz > 0:
            return spin
    period_s = last_in_history(tables, "TBIN") * last_in_history(tables, "NBIN")
    if not 1e-12 < period_s < 1e12:
        raise BadCandidate(
            "a PSRFITS template profile, or an archive without a period: "
            "none of T2PREDICT, POLYCO, PERIOD and HISTORY gives one"
        )
    return _count_turns(1 / period_s, epochs_s)


def last_in_history(tables: Mapping[str, Table], name: str) -> float:
    """A number from the row of the last command that changed the archive; NaN if there is none."""
    column = tables["HISTORY"].numbers(name) if "HISTORY" in tables else None
    return math.nan if column is None else float(column[-1, 0])


def _from_polyco(table: Table, mjds: Floats, _: float) -> Floats:
    """tempo's polynomials in minutes, of which the nearest in time applies. NaN if a column is missing."""
    reference_mjd, reference_hz, coefficients = (table.numbers(name) for name in ("REF_MJD", "REF_F0", "COEFF"))
    if reference_mjd is None or reference_hz is None or coefficients is None:
        return np.full(len(mjds), np.nan)
    rows = abs(mjds - reference_mjd[:, :1]).argmin(axis=0)
    minutes = (mjds - reference_mjd[rows, 0]) * 1440
    powers = np.arange(1, min(coefficients.shape[1], _MAX_COEFFICIENTS))
    terms = powers * coefficients[rows[:, None], powers] * minutes[:, None] ** (powers - 1)
    used = table.numbers("NCOEF")
    turns_a_minute = (terms if used is None else np.where(powers < used[rows, :1], terms, 0)).sum(axis=1)
    frequencies_hz: Floats = reference_hz[rows, 0] + turns_a_minute / 60
    return frequencies_hz


class _Segment(NamedTuple):
    """One block of a tempo2 predictor: phase as a Chebyshev series in time and radio frequency."""

    first_mjd: float
    last_mjd: float
    band_mhz: tuple[float, float]
    coefficients: Floats  # (terms in time, terms in frequency)

    def frequency_hz(self, mjd: float, radio_mhz: float) -> float:
        from numpy.polynomial import chebyshev

        days, (low_mhz, high_mhz) = np.float64(self.last_mjd - self.first_mjd), self.band_mhz
        x = 2 * (mjd - self.first_mjd) / days - 1
        y = np.nan_to_num(np.clip(2 * (radio_mhz - low_mhz) / np.float64(high_mhz - low_mhz) - 1, -1, 1))
        return float(chebyshev.chebval2d(x, y, chebyshev.chebder(self.coefficients)) * 2 / (days * 86400))


def _from_chebyshev(table: Table, mjds: Floats, radio_mhz: float) -> Floats:
    """Each time takes the block whose middle is nearest. NaN if the text is no predictor."""
    lines = table.column("PREDICT")
    if lines is not None and (len(lines) > MAX_PREDICTOR_LINES or lines.shape[1] > _LONGEST_LINE):
        raise BadCandidate(
            f"the T2PREDICT table is over the limit of {MAX_PREDICTOR_LINES:,} lines of {_LONGEST_LINE} characters"
        )
    text = "" if lines is None else "\n".join(line.tobytes().split(b"\0")[0].decode("latin-1") for line in lines)
    try:
        segments = [_parse_segment(block) for block in text.split("ChebyModel BEGIN")[1:]]
        middles = np.array([(segment.first_mjd + segment.last_mjd) / 2 for segment in segments])
        return np.array([segments[abs(middles - mjd).argmin()].frequency_hz(mjd, radio_mhz) for mjd in mjds])
    except (KeyError, ValueError):
        return np.full(len(mjds), np.nan)


def _parse_segment(block: str) -> _Segment:
    """Raises KeyError or ValueError. One row of coefficients may run over several lines."""
    head, _, body = block.partition("ChebyModel END")[0].partition("COEFFS")
    fields = dict(_CHEBYSHEV_FIELD.findall(head))
    first_mjd, last_mjd = map(float, fields["TIME_RANGE"].split())
    low_mhz, high_mhz = map(float, fields["FREQ_RANGE"].split())
    shape = int(fields["NCOEFF_TIME"]), int(fields["NCOEFF_FREQ"])
    if not 0 < min(shape) <= max(shape) <= _MAX_COEFFICIENTS:
        raise ValueError(shape)
    coefficients = np.array(body.replace("COEFFS", " ").split(), np.float64).reshape(shape)
    coefficients[:, 0] /= 2  # tempo2 stores the constant terms doubled. Those in time drop out of the derivative.
    return _Segment(first_mjd, last_mjd, (low_mhz, high_mhz), coefficients)


def _count_turns(first_hz: float, epochs_s: Floats) -> Spin:
    """The history has only the first sub-integration's period, even where dspsr folded with an acceleration.

    dspsr puts each epoch at a whole turn, so the turns between the epochs give the acceleration. They are believed
    only if they fit one that also gives the first period.
    """
    steps_s = np.diff(epochs_s)
    if len(steps_s) >= 2 and (steps_s > 1e-6).all():
        turns = steps_s * first_hz
        turns -= np.unwrap(turns - np.rint(turns), period=1)
        middles_s = epochs_s[1:] - steps_s / 2
        start_hz, derivative = _fit_line(middles_s, turns / steps_s)
        misses = (start_hz + derivative * middles_s) * steps_s - turns
        first_miss = (start_hz + derivative * epochs_s[0] - first_hz) * steps_s[0]
        if abs(np.append(misses, first_miss)).max() < _WHOLE_TURN and start_hz > 0:
            return Spin(start_hz, derivative)
    return Spin(first_hz, math.nan)


@compiled
def _fit_periods(times_s: Floats, periods_s: Floats) -> tuple[float, float]:
    return _fit_line(times_s, 1 / periods_s[:, 0])


@compiled
def _fit_line(times_s: Floats, frequencies_hz: Floats) -> tuple[float, float]:
    """The value at time 0 and the slope, from the frequencies that are possible. A single time gives no slope."""
    count, first_hz, mean_s, mean_hz = 0, np.nan, 0.0, 0.0
    for i in range(len(times_s)):
        if 1e-12 < frequencies_hz[i] < 1e12:
            first_hz = first_hz if count else frequencies_hz[i]
            count += 1
            mean_s += times_s[i]
            mean_hz += frequencies_hz[i] - first_hz  # Equal frequencies then give a slope of exactly zero.
    mean_s, mean_hz = mean_s / max(count, 1), mean_hz / max(count, 1)
    squares, products = 0.0, 0.0
    for i in range(len(times_s)):
        if 1e-12 < frequencies_hz[i] < 1e12:
            squares += (times_s[i] - mean_s) ** 2
            products += (times_s[i] - mean_s) * (frequencies_hz[i] - first_hz)
    if not squares > 1e-12:
        return first_hz + mean_hz, np.nan
    return first_hz + mean_hz - products / squares * mean_s, products / squares
