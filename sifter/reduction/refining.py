"""Clean a fold, and align it at the period and DM that it really has."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Floats
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import DISPERSION_S, Fold, Header
from sifter.reduction import cleaning, coherence, multiples, searching
from sifter.reduction.significance import Pulse, find_pulse

_LIGHT_M_S = 299_792_458.0
_STEADY_SNR = 4.5  # A pulse must reach this with the loud parts turned down, or nothing is masked in its favour.
_KEPT_SNR = 0.8  # Masks that leave less than this share of that pulse's S/N have hit the pulsar, and are not used.
_NOTHING_SEEN = 9.0  # Under this significance in time, the period and the DM may both be far off.
_JOINT_TRIALS = 800
_FEWEST_TO_CHECK = 4  # So many sub-integrations can tell whether a signal is steady.
_KEPT_SIGNIFICANCE = 0.9  # A small change of DM must leave this share of the significance in time.
_MOST_ROUNDS = 3  # The period and the DM are searched in turn, since mending one makes the other plainer.


class Refinement(NamedTuple):
    """What cleaning and refining found. A value that cannot be known is NaN. Errors are one standard deviation."""

    period_error_s: float
    dm_error: float
    acceleration_m_s2: float  # Along the line of sight, away from us, as the mean over the observation.
    acceleration_error_m_s2: float
    jerk_m_s3: float
    masked_share: float  # The share of the file's data that was masked.
    period_multiple: float  # The file was folded at so many times the refined period.


class Refined(NamedTuple):
    fold: Fold  # It has the refined header and planes, and no cube.
    pulse: Pulse  # The pulse in its time-phase plane.
    snr_in_band: float  # Without a cube, a leap in DM mends only the frequency-phase plane. This is then its S/N.
    refinement: Refinement


def refine(fold: Fold) -> Refined:
    """A fold without a cube is not cleaned, and each of its planes is aligned by itself."""
    blind = cleaning.blind_weights(fold.cube, fold.time_phase, fold.freq_phase) if fold.cube else None
    alignment = _Alignment(fold, blind.weights if blind else None)
    alignment.search()
    pulse, masked = find_pulse(alignment.time_phase), 0.0
    if blind:
        if cleaning.needs_closer_look(blind, pulse):
            alignment.weigh_again(blind)
            pulse = find_pulse(alignment.time_phase)
        masked = cleaning.masked_share(blind.variances, alignment.weights)

    time_phase, freq_phase = alignment.time_phase, alignment.freq_phase
    multiple = multiples.find_multiple(time_phase) if pulse.snr >= multiples.LEAST_SNR else 1
    if multiple > 1:
        time_phase, freq_phase = multiples.refold(time_phase, multiple), multiples.refold(freq_phase, multiple)
        pulse = find_pulse(time_phase)
    header, refinement = _describe(fold.header, alignment, multiple, masked)
    refined = fold._replace(header=header, time_phase=time_phase, freq_phase=freq_phase, cube=None)
    snr_in_band = find_pulse(freq_phase).snr if alignment.has_leapt_in_dm and not fold.cube else 0.0
    return Refined(refined, pulse, snr_in_band, refinement)


class _Alignment:
    """The fold's planes under the weights, the track and the change of DM that have been found so far."""

    def __init__(self, fold: Fold, weights: Floats | None) -> None:
        self._fold, self._turns_per_dm = fold, _turns_per_dm(fold)
        (subints, self._bins), subbands = fold.time_phase.shape, len(fold.freq_phase)
        self.weights = weights
        self.track, self.track_errors = np.zeros(subints), np.full(3, np.nan)
        self.dm_change, self.dm_error, self.has_leapt_in_dm = 0.0, math.nan, False
        if fold.cube:
            self._set(fold.cube.subint_shifts, fold.cube.subband_shifts)
        else:
            self._set(np.zeros(subints), np.zeros(subbands), (fold.time_phase, fold.freq_phase))

    def search(self) -> None:
        self._improve_track(search=True)
        for _ in range(_MOST_ROUNDS):
            has_leapt = self._leap_in_dm() or self._leap_jointly()
            has_crept = self._polish_dm(is_free=has_leapt)
            if not ((has_leapt or has_crept) and self._fold.cube and self._improve_track(search=has_leapt)):
                return

    def weigh_again(self, blind: cleaning.Blind) -> None:
        """Mask what is loud off the pulse, and polish the alignment under those weights."""
        assert self._fold.cube
        cube = Cube(self._fold.cube.profiles, self._subint_shifts, self._subband_shifts)
        levelled = cleaning.level_loud_rows(self.time_phase)
        steady = self._find_pulse(levelled, self.freq_phase)
        if steady.snr >= _STEADY_SNR:
            weights, *planes = cleaning.informed_weights(cube, blind, levelled.sum(axis=0), steady)
            if self._find_pulse(*planes).snr < _KEPT_SNR * steady.snr:
                return
        else:  # The loud parts may be all that there is, such as a few giant pulses or one bright scintle.
            planes = list(sum_planes(cube, blind.even_weights))
            weights = cleaning.band_weights(cube, blind, planes[0].sum(axis=0), self._find_pulse(*planes))
            planes = list(sum_planes(cube, weights))
        self.weights = weights
        self._set(self._subint_shifts, self._subband_shifts, planes)
        self._improve_track(search=False)
        self._polish_dm(is_free=False)

    @staticmethod
    def _find_pulse(time_phase: Floats, freq_phase: Floats) -> Pulse:
        return find_pulse(time_phase if len(time_phase) > 1 else freq_phase)

    def _improve_track(self, search: bool) -> bool:
        """This and the next three return whether they changed anything."""
        fit = searching.find_track(self._time_spectra, search)
        self.track_errors = fit.errors
        if fit.has_moved:
            self._move(fit.shifts, 0.0)
        return fit.has_moved

    def _leap_in_dm(self) -> bool:
        if self._turns_per_dm is None:
            return False
        can_check = self._fold.cube is not None and coherence.live_rows(self._time_spectra) >= _FEWEST_TO_CHECK
        for change in searching.propose_dm_changes(self._band_spectra, self._turns_per_dm, self._dm, can_check):
            if self._try(0.0, change, trials=1 if can_check else None):
                self.has_leapt_in_dm = True
                return True
        return False

    def _leap_jointly(self) -> bool:
        cube = self._fold.cube
        if not cube or self._turns_per_dm is None or coherence.significance(self._time_spectra) > _NOTHING_SEEN:
            return False
        cube = Cube(cube.profiles, self._subint_shifts, self._subband_shifts)
        proposal = searching.propose_joint_change(cube, self.weights, self._turns_per_dm, self._dm)
        return proposal is not None and self._try(*proposal, trials=_JOINT_TRIALS)

    def _polish_dm(self, is_free: bool) -> bool:
        if self._turns_per_dm is None:
            return False
        change, self.dm_error = searching.fit_dm(self._band_spectra, self._turns_per_dm, self._time_spectra, is_free)
        change = max(change, -self._dm)
        if not change:
            return False
        before, significance = vars(self).copy(), coherence.significance(self._time_spectra)
        self._move(0.0, change)
        if coherence.significance(self._time_spectra) < _KEPT_SIGNIFICANCE * significance:
            vars(self).update(before)
            return False
        return True

    @property
    def _dm(self) -> float:
        return max(self._fold.header.dm + self.dm_change, 0.0)

    def _try(self, track: Floats | float, dm_change: float, trials: int | None) -> bool:
        """Make a move, and take it back unless the sub-integrations then agree enough better to pay for the trials."""
        before, spectra = vars(self).copy(), self._time_spectra
        self._move(track, dm_change)
        if trials is None or searching.is_paid_for(spectra, self._time_spectra, trials):
            return True
        vars(self).update(before)
        return False

    def _move(self, track: Floats | float, dm_change: float) -> None:
        self.track, self.dm_change = self.track + track, self.dm_change + dm_change
        subint_shifts, subband_shifts = self._subint_shifts + self._bins * track, self._subband_shifts
        if dm_change and self._turns_per_dm is not None:
            # The pulse keeps its phase in the middle of the band, where a plane that cannot be summed again has it.
            subband_shifts = subband_shifts - self._bins * dm_change * (self._turns_per_dm - self._turns_per_dm.mean())
        self._set(subint_shifts, subband_shifts)

    def _set(self, subint_shifts: Floats, subband_shifts: Floats, planes: Sequence[Floats] | None = None) -> None:
        """The shifts are in bins, in the sense of a `Cube`'s. The planes get the whole bins, and the spectra the rest."""
        self._subint_shifts, self._subband_shifts = subint_shifts, subband_shifts
        self.time_phase, self.freq_phase = planes or self._sum()
        self._time_spectra = coherence.row_spectra(self.time_phase, subint_shifts)
        self._band_spectra = coherence.row_spectra(self.freq_phase, -subband_shifts)

    def _sum(self) -> tuple[Floats, Floats]:
        fold = self._fold
        if fold.cube:
            return sum_planes(Cube(fold.cube.profiles, self._subint_shifts, self._subband_shifts), self.weights)
        time_phase = sum_planes(Cube(np.ascontiguousarray(fold.time_phase[:, None]), self._subint_shifts, np.zeros(1)))
        freq_phase = sum_planes(Cube(np.ascontiguousarray(fold.freq_phase[None]), np.zeros(1), self._subband_shifts))
        return time_phase[0], freq_phase[1]


def _turns_per_dm(fold: Fold) -> Floats | None:
    """The shift that each sub-band needs when the DM rises by 1; None where the DM cannot be tested."""
    if len(fold.band_mhz) < 2 or not (math.isfinite(fold.header.dm) and 0 < fold.band_mhz[0] < fold.band_mhz[-1]):
        return None
    turns: Floats = (-DISPERSION_S / fold.header.period_s) / (fold.band_mhz * fold.band_mhz)
    turns -= turns[-1]
    return turns if 1e-12 < -turns[0] < 1e6 else None


def _describe(header: Header, alignment: _Alignment, multiple: int, masked: float) -> tuple[Header, Refinement]:
    """The period and its derivative are those of the parabola that best fits the track, at the observation's start."""
    period_s, duration_s = header.period_s, header.duration_s if header.duration_s > 0 else math.nan
    derivative, stretch, jerk = header.period_derivative, 1 / multiple, math.nan
    if alignment.track.any() and duration_s > 0:
        cubic = searching.legendre_curves(len(alignment.track))[:4].T
        _, slope, bend, twist = np.linalg.lstsq(cubic, alignment.track)[0].tolist()
        gained = (2 * slope - 6 * bend) * period_s / duration_s  # This is the frequency's change, as a share of it.
        if abs(gained) < 0.5:  # More would take an observation of only a few turns.
            stretch /= 1 + gained
            derivative = np.nan_to_num(derivative) - 12 * bend * (period_s / duration_s) ** 2
            jerk = -_LIGHT_M_S * 120 * twist * period_s / duration_s**3
    _, slope_error, bend_error = alignment.track_errors[:3].tolist()
    refinement = Refinement(
        period_error_s=math.hypot(2 * slope_error, 6 * bend_error) * period_s**2 / duration_s / multiple,
        dm_error=alignment.dm_error,
        acceleration_m_s2=_LIGHT_M_S * derivative / period_s,
        acceleration_error_m_s2=_LIGHT_M_S * 12 * bend_error * period_s / duration_s**2,
        jerk_m_s3=jerk,
        masked_share=masked,
        period_multiple=multiple,
    )
    if stretch != 1 or alignment.dm_change:
        header = header._replace(
            period_s=period_s * stretch,
            period_topo_s=header.period_topo_s * stretch,
            period_bary_s=header.period_bary_s * stretch,
            period_derivative=float(derivative) / multiple,
            dm=header.dm + alignment.dm_change,
        )
    return header, refinement
