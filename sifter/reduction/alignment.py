"""Move a fold's rows towards the period and DM that it really has, keeping only the moves that help.

A leap is a large move that a search has proposed. Polishing is a small one that a fit has found.
"""

import math
from collections.abc import Sequence

import numpy as np

from sifter.base.arrays import Floats
from sifter.base.compiling import compiled
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import DISPERSION_S, Fold
from sifter.reduction import cleaning, coherence, joint, searching
from sifter.reduction.significance import Pulse, find_pulse

_STEADY_SNR = 4.5  # A pulse must reach this with the loud parts turned down, or nothing is masked in its favour.
_KEPT_SNR = 0.8  # Masks that leave less than this share of that pulse's S/N have hit the pulsar, and are not used.
_NOTHING_SEEN = 6.0  # Under this significance in time, the period and the DM may both be far off.
_UNKNOWN_ERRORS = np.full(3, np.nan)
_FEWEST_TO_CHECK = 4  # So many sub-integrations can tell whether a signal is steady.
_KEPT_SIGNIFICANCE = 0.9  # A small change of DM must leave this share of the significance in time.
_MOST_ROUNDS = 3  # The period and the DM are searched in turn, since mending one makes the other plainer.


class Alignment:
    """The fold's planes under the weights, the track and the change of DM that have been found so far."""

    def __init__(self, fold: Fold, blind: cleaning.Blind | None) -> None:
        self._fold, self._turns_per_dm = fold, _turns_per_dm(fold)
        (subints, self._bins), subbands = fold.time_phase.shape, len(fold.freq_phase)
        self.weights = blind.weights if blind else np.ones((1, 1))
        self.track, self.track_errors = np.zeros(subints), _UNKNOWN_ERRORS
        self.dm_change, self.dm_error, self.has_leapt_in_dm = 0.0, math.nan, False
        later, earlier = fold.cube[1:] if fold.cube else (np.zeros(subints), np.zeros(subbands))
        self._set(later, earlier, None if blind and not blind.are_even else (fold.time_phase, fold.freq_phase))

    def search(self) -> None:
        if not len(self._time_spectra):  # Two bins hold no phase.
            return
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
        if len(self._time_spectra):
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
        proposal = joint.propose_joint_change(cube, self.weights, self._turns_per_dm, self._dm)
        return proposal is not None and self._try(*proposal, trials=joint.TRIALS)

    def _polish_dm(self, is_free: bool) -> bool:
        if self._turns_per_dm is None:
            return False
        is_stale = self.has_leapt_in_dm and not self._fold.cube  # The time-phase plane is still at the file's DM.
        time_spectra = None if is_stale else self._time_spectra
        change, self.dm_error = searching.fit_dm(self._band_spectra, self._turns_per_dm, time_spectra, is_free)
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
        """The shifts are in bins, as a `Cube`'s are. The planes get the whole bins, and the spectra the rest."""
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
    if len(fold.band_mhz) < 2 or not math.isfinite(fold.header.dm):
        return None
    turns = _delays(fold.band_mhz, -DISPERSION_S / fold.header.period_s)
    return turns if 1e-12 < -turns[0] < 1e6 else None


@compiled
def _delays(band_mhz: Floats, at_1_mhz: float) -> Floats:
    delays: Floats = at_1_mhz / (band_mhz * band_mhz) - at_1_mhz / (band_mhz[-1] * band_mhz[-1])
    return delays
