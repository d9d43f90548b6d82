"""The prepfold command that makes a `.pfd` again, at its refined period and DM."""

import math
import os
import re
import shlex
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from sifter.base.text import plain, shell_name
from sifter.formats.fold import Header
from sifter.formats.pfd import PROFILE_MEAN, PROFILE_VARIANCE, Pfd, Triple
from sifter.sources.timing import Orbit

_LIGHT_M_S = 299_792_458.0
_NEGLIGIBLE_TURNS = 1e-4  # A derivative that moves the pulse by less over the whole fold is left out.
_EPHEMERIS_PREFIX = "PSR_"  # prepfold names a candidate so if it was folded with -par, -timing, -polycos or -psr.
_SUBBAND = re.compile(r"(.*\.sub)(\d+)", re.DOTALL)
_SERIES_SUFFIXES = (".dat", ".sdat")
_RAW_SUFFIXES = (".fil", ".fb", ".fits", ".sf")  # prepfold has to be told the format of any other raw data.
_RAW_ADVICE = "Add the search's -mask, and any data files that follow the first: a .pfd records neither."
_FORMAT_ADVICE = "Add -filterbank or -psrfits, since the data's name does not tell its format."


class Refold(NamedTuple):
    command: str | None  # It is to be run in the folder of the data. None if no right command can be made.
    note: str  # Why there is no command, or what the user must add to it.
    orbit: Orbit | None = None  # The orbit that was taken out in folding, if any.


class Refined(NamedTuple):
    """The fold that is to be made again. Unknown values are NaN."""

    period_s: float  # These two are in the frame of the file's `Header.period_s`.
    period_derivative: float
    jerk_m_s3: float  # The part of the jerk that refining found, beyond the file's own.
    dm: float


def prepfold_command(pfd: Pfd, path: str, filed: Header, refined: Refined, name: str, trusts_position: bool) -> Refold:
    """`filed` is the header as it was read from `pfd`, which is at `path`. The new fold's name begins with `name`.

    Raw data is folded in barycentric time if it was before, unless the header's position cannot be trusted.
    """
    data = os.path.basename(pfd.observation)
    is_series = data.endswith(_SERIES_SUFFIXES)
    refusal = _why_impossible(pfd, data)
    if refusal:
        return Refold(None, refusal)
    orbit = Orbit(*pfd.orbit) if pfd.orbit[0] > 0 else None
    if _used_polycos(pfd):
        polycos = f"{path}.polycos"
        if not os.path.isfile(polycos):
            return Refold(None, "It was folded with an ephemeris that the file does not hold, and has no .polycos.")
        # The polycos give the phase, and prepfold's search finds again what it added to that.
        pulsar = pfd.name.removeprefix(_EPHEMERIS_PREFIX)
        options = ["-polycos", plain(polycos), "-psr", plain(pulsar), "-nodmsearch"]
        options += ["-nosearch"] * math.isclose(pfd.period_topo[0] * pfd.fold_frequency[0], 1, rel_tol=1e-12)
        dm = refined.dm
    else:
        is_topocentric = not pfd.period_bary[0] > 0 or not (trusts_position or orbit or pfd.barycentric)
        spin = _refined_spin(pfd.period_topo if is_topocentric else pfd.period_bary, filed, refined)
        options = ["-nosearch", *["-topo"] * (is_topocentric and not is_series), *_spin_options(spin, filed.duration_s)]
        options += _orbit_options(orbit) if orbit else []
        # Without the Doppler shift of the channels, a slightly different DM gives the same sweep.
        dm = refined.dm / (1 + pfd.v_over_c) ** 2 if is_topocentric else refined.dm

    subints, subbands, bins = pfd.cube.shape
    if not is_series:
        options += ["-dm", f"{max(np.nan_to_num(dm), 0):.8g}", "-nsub", str(subbands)]
    options += ["-npart", str(subints), "-n", str(bins)]
    if pfd.span != (0, 1):
        options += ["-start", f"{pfd.span[0]:.12g}", "-end", f"{pfd.span[1]:.12g}"]
    command = shlex.join(["prepfold", "-noxwin", *options, "-o", name])
    subband = _SUBBAND.fullmatch(data)
    if subband:
        return Refold(f"{command} {shell_name(subband[1])}{'[0-9]' * len(subband[2])}", "", orbit)
    advice = [] if is_series else [_RAW_ADVICE] if data.endswith(_RAW_SUFFIXES) else [_RAW_ADVICE, _FORMAT_ADVICE]
    return Refold(f"{command} {shell_name(data)}", " ".join(advice), orbit)


def _why_impossible(pfd: Pfd, data: str) -> str | None:
    if not data:
        return "The file does not name the data that was folded."
    if plain(data) != data or "\N{REPLACEMENT CHARACTER}" in data:
        return "The name of the data that was folded is not plain text."
    if (pfd.stats[..., PROFILE_MEAN] == pfd.stats[..., PROFILE_VARIANCE]).all():
        return "It is a fold of events, and the file does not record the format of their times."
    if not 0 <= pfd.span[0] < pfd.span[1] <= 1:
        return "The file does not say which part of the data was folded."
    if pfd.orbit[0] > 0 and not all(map(math.isfinite, pfd.orbit)):
        return "The orbit in the file is damaged."
    return None


def _used_polycos(pfd: Pfd) -> bool:
    """prepfold takes an ephemeris as polycos for topocentric data. Otherwise it writes the spin and orbit down."""
    has_one_frame = pfd.barycentric or not pfd.period_bary[0] > 0
    return pfd.name.startswith(_EPHEMERIS_PREFIX) and pfd.period_topo[0] > 0 and has_one_frame


def _refined_spin(best: Triple, filed: Header, refined: Refined) -> Polynomial:
    """The frequency against the time since the fold's start: prepfold's best, and what refining added to it."""
    period_s, derivative, second = best
    frequency_hz = 1 / period_s
    curvature = 2 * derivative**2 * frequency_hz**3 - second * frequency_hz**2 if second else 0.0
    spin = Polynomial([frequency_hz, -derivative * frequency_hz**2, curvature / 2])

    def straight(period_s: float, derivative: float) -> Polynomial:
        return Polynomial([1 / period_s, -np.nan_to_num(derivative) / period_s**2])

    multiple = max(round(filed.period_s / refined.period_s), 1)
    spin = multiple * (spin - straight(filed.period_s, filed.period_derivative))
    spin += straight(refined.period_s, refined.period_derivative)
    # Refining gives the parabola that best fits the phase. Its jerk is the cubic that leaves that parabola as it is.
    length_s = np.nan_to_num(filed.duration_s)
    cubic = Polynomial([length_s**2 / 10, -length_s / 2, 1 / 2])
    return spin - cubic * float(np.nan_to_num(refined.jerk_m_s3) / _LIGHT_M_S / refined.period_s)


def _spin_options(spin: Polynomial, duration_s: float) -> list[str]:
    frequency_hz, derivative, second = (float(spin.deriv(order)(0)) for order in range(3))
    period_s = 1 / frequency_hz
    options = ["-p", f"{period_s:.15g}"]
    # With no -pdd, prepfold takes the frequency's second derivative for 0, and not the period's.
    has_second = abs(second) * duration_s**3 / 6 > _NEGLIGIBLE_TURNS
    if has_second or abs(derivative) * duration_s**2 / 2 > _NEGLIGIBLE_TURNS:
        options += ["-pd", f"{-derivative * period_s**2:z.10g}"]
    if has_second:
        options += ["-pdd", f"{(2 * derivative**2 * period_s - second) * period_s**2:.10g}"]
    return options


def _orbit_options(orbit: Orbit) -> list[str]:
    values = {"-pb": orbit.period_s, "-x": orbit.axis_s, "-e": orbit.eccentricity, "-To": orbit.periastron_mjd}
    return [
        "-bin",
        *(word for name, value in values.items() for word in (name, repr(value))),
        "-w",
        repr(orbit.omega_deg % 360),
    ]
