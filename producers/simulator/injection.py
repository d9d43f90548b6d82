"""Add a simulated pulsar to a real fold."""

import math
from fractions import Fraction

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import Fold
from sifter.producers.simulator.pulsars import draw_pulsar, fold_pulsar
from sifter.producers.simulator.render import to_bins
from sifter.producers.simulator.scenes import strength
from sifter.producers.simulator.setups import Component, Receiver, Setup, Shape

MILLISECOND_BELOW_S = 0.03
_LOWEST_DM = 2.0
_FEWEST_ROWS, _FEWEST_BINS = 4, 16


def can_inject(fold: Fold) -> bool:
    """The pulsar takes the fold's period and DM, so these must be a pulsar's, and the planes must resolve it."""
    (subints, bins), subbands = fold.time_phase.shape, len(fold.freq_phase)
    shaped = min(subints, subbands) >= _FEWEST_ROWS and bins >= _FEWEST_BINS
    return (
        shaped
        and bool(np.isfinite(fold.time_phase).all())
        and fold.header.dm >= _LOWEST_DM
        and 0.001 <= fold.header.period_s <= 30
    )


def inject(rng: Generator, fold: Fold, snr: float) -> Fold:
    """`snr` is a matched filter's, against all that the fold already holds. Zapped rows get no signal."""
    header, (subints, bins), subbands = fold.header, fold.time_phase.shape, len(fold.freq_phase)
    duration_s = header.duration_s if header.duration_s > 0 else 600.0  # It sets only the pulses in a row.
    # The fold's own samples are unknown; short ones leave the pulse as sharp as the bins allow.
    lowest_mhz, sample_s = header.centre_mhz - header.bandwidth_mhz / 2, header.period_s / bins / 4
    receiver = Receiver(lowest_mhz, header.bandwidth_mhz, 64 * subbands, sample_s, duration_s)
    setup = Setup(receiver, Shape(subints, subbands, bins), header.period_s, header.dm)
    pulsar = draw_pulsar(rng, receiver, millisecond=header.period_s < MILLISECOND_BELOW_S)
    pulsar = pulsar._replace(period_s=header.period_s, dm=header.dm)
    time_live, band_live = (np.ptp(plane, axis=1, keepdims=True) > 0 for plane in (fold.time_phase, fold.freq_phase))
    signal = [
        Component(c.time * time_live, c.band * band_live) for c in fold_pulsar(rng, pulsar, setup, Fraction(1), snr)
    ]
    if not any(component.profile.any() for component in signal):  # It was on only while the data were zapped.
        return inject(rng, fold, snr)

    gain = snr / strength(signal, _noise_power(fold.time_phase))
    if fold.cube:
        cube = _add_to_cube(fold.cube, setup, [component.scaled(gain) for component in signal])
        time_phase, freq_phase = sum_planes(cube)
        return fold._replace(time_phase=time_phase, freq_phase=freq_phase, reduced_chi2=math.nan, cube=cube)

    time = to_bins(setup, np.sum([c.time * c.band.sum(axis=0) for c in signal], axis=0))
    band = to_bins(setup, np.sum([c.band * c.time.sum(axis=0) for c in signal], axis=0))
    # Where rows were scaled one by one the two planes differ in units; their profiles show by how much.
    units = fold.freq_phase.sum(axis=0).std() / (fold.profile.std() + 1e-30)
    return fold._replace(
        time_phase=fold.time_phase + gain * time,
        freq_phase=fold.freq_phase + gain * units * band,
        reduced_chi2=math.nan,
    )


def _add_to_cube(cube: Cube, setup: Setup, signal: list[Component]) -> Cube:
    """The signal is aligned, so each cell's is moved back by that cell's shift."""
    bins = setup.shape.bins
    earlier, later = setup.delay(-cube.subint_shifts / bins), setup.delay(cube.subband_shifts / bins)
    spectra = np.sum([(c.time * earlier)[:, None] * (c.band * later) for c in signal], axis=0)
    is_live = np.ptp(cube.profiles, axis=2, keepdims=True) > 0
    return cube._replace(profiles=cube.profiles + to_bins(setup, spectra) * is_live)


def _noise_power(time_phase: Floats) -> Floats:
    """In each harmonic of the profile: the scatter between rows or, where it stands well above that, the profile."""
    spectra = np.fft.rfft(time_phase)[:, 1:]
    scatter = len(spectra) * spectra.var(axis=0, ddof=1)
    power: Floats = np.maximum(scatter, np.abs(spectra.sum(axis=0)) ** 2 / 4)
    return power + 1e-9 * float(power.mean())
