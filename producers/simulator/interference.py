"""Signals from the Earth, and red noise. None is dispersed, so dedispersion shears each across the band."""

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra
from sifter.producers.simulator.draws import (
    complex_noise,
    log_uniform,
    pick,
    smooth_gain,
    smooth_noise,
    stretch,
)
from sifter.producers.simulator.setups import Component, Setup, gaussian_pulse


def undispersed(setup: Setup, gains: Floats) -> Spectra:
    """(sub-bands, harmonics) of a signal at DM 0 that fills its sub-bands, after dedispersion at the fold's DM."""
    return gains[:, None] * setup.smearing * setup.shear


def broad_band(rng: Generator, setup: Setup) -> Spectra:
    subbands = setup.shape.subbands
    gains = smooth_gain(rng, subbands, log_uniform(rng, 0.5, 1 + subbands / 3), log_uniform(rng, 0.05, 1.5))
    if rng.random() < 0.2:
        gains *= stretch(rng, subbands, rng.uniform(0.2, 0.8))
    elif rng.random() < 0.25:  # Gain that swings, up in one part of the band and down in another.
        gains *= smooth_noise(rng, subbands, 0.5 + subbands * log_uniform(rng, 0.02, 0.3)) + rng.uniform(0, 1)
    return undispersed(setup, gains)


def band_patches(rng: Generator, setup: Setup) -> list[Spectra]:
    """Overlapping parts that cover the band."""
    count, places = pick(rng, 2, 3, 4, 6), np.linspace(0, 1, setup.shape.subbands)
    whole, width = undispersed(setup, np.ones(len(places))), rng.uniform(0.4, 1.2) / count
    centres = (np.arange(count) + rng.random(count)) / count
    return [whole * (np.exp(-(((places - centre) / width) ** 2)) + 1e-3)[:, None] for centre in centres]


def narrow_band(rng: Generator, setup: Setup) -> Spectra:
    """One carrier, a block of sub-bands, or a few carriers at unrelated phases."""
    subbands, chance = setup.shape.subbands, rng.random()
    if chance < 0.3:
        return undispersed(setup, stretch(rng, subbands, rng.uniform(0.03, 0.2)) * rng.lognormal(0, 0.4, subbands))
    gains = np.zeros(subbands)
    count = 1 if chance < 0.7 else int(rng.integers(1, 2 + subbands // 10))
    gains[rng.integers(subbands, size=count)] = rng.lognormal(0, 0.7, count)
    return gains[:, None] * setup.shear


def periodic(rng: Generator, setup: Setup) -> Spectra:
    """(sub-integrations, harmonics) of mains hum, a radar or a switching supply, seldom as steady as a pulsar."""
    subints, k = setup.shape.subints, setup.harmonics
    repeats = 1 if rng.random() < 0.7 else int(rng.integers(1, 1 + min(16, len(k))))
    own = k / repeats
    width = log_uniform(rng, 0.006, 0.4)
    waveform = pick(
        rng,
        (own == 1) + 0j,
        (own == 1) + 0.4 * complex_noise(rng, len(k)) / own**2,
        gaussian_pulse(width, own) + 0j,
        gaussian_pulse(width, own) * pick(rng, 1, 1, -1) + 0j,
        np.sinc(own * rng.uniform(0.02, 0.6)) * pick(rng, 1, -1) + 0j,
        complex_noise(rng, len(k)) * own ** -rng.uniform(0.3, 1.8),
    ) * (k % repeats == 0)

    gain = smooth_gain(rng, subints, log_uniform(rng, 0.3, 1 + subints / 3), log_uniform(rng, 0.03, 1.5))
    if rng.random() < 0.25:
        gain *= stretch(rng, subints, rng.uniform(0.05, 0.7))
    wander: Floats = np.zeros(subints)
    if rng.random() < 0.5:
        wander = smooth_noise(rng, subints, log_uniform(rng, 0.6, 1 + subints / 3)) * log_uniform(rng, 0.01, 0.7)
    elif rng.random() < 0.3:  # The mains: it slips many turns, and rests only where its frequency turns round.
        wander = smooth_noise(rng, subints, subints * rng.uniform(0.1, 0.4)) * log_uniform(rng, 0.5, 8)
    spectra: Spectra = gain[:, None] * waveform * setup.response * setup.delay(wander / repeats + rng.random())
    return spectra


def impulses(rng: Generator, setup: Setup) -> Spectra:
    """(sub-integrations, harmonics) of a few sparks, drop-outs or steps in the baseline."""
    subints, k = setup.shape.subints, setup.harmonics
    count = pick(rng, 1, 1, 2, 3, 5, 10, 20)
    widths = log_uniform(rng, 0.004, 0.3) * rng.lognormal(0, 0.4, (count, 1))
    shapes = pick(rng, gaussian_pulse(widths, k) + 0j, np.sinc(2 * widths * k) + 0j, 1j / k)
    events = rng.lognormal(0, 0.8, (count, 1)) * pick(rng, 1, 1, 1, -1) * shapes * setup.delay(rng.random(count))
    spectra = np.zeros((subints, len(k)), complex)
    np.add.at(
        spectra, (rng.integers(subints) + rng.integers(pick(rng, 2, subints, subints), size=count)) % subints, events
    )
    spectra *= setup.response
    return spectra


def red_spectrum(rng: Generator, setup: Setup) -> Floats:
    """(harmonics,) the amplitude of slow changes in gain, which fold to streaks along phase."""
    knee = pick(rng, 0.0, 0.0, log_uniform(rng, 0.5, 10))
    spectrum: Floats = (setup.harmonics + knee) ** -rng.uniform(0.2, 1.6) * setup.response
    return spectrum / float(spectrum[0])


def red_noise(rng: Generator, setup: Setup, spectrum: Floats) -> Spectra:
    """(sub-integrations, harmonics), with about `spectrum` as the amplitude of the sum over time."""
    subints = setup.shape.subints
    level = smooth_gain(rng, subints, log_uniform(rng, 0.3, 1 + subints / 4), log_uniform(rng, 0.05, 1.2))
    return complex_noise(rng, subints, len(spectrum)) * np.outer(level / np.linalg.norm(level), spectrum)


def in_unit_band(time: Spectra, band: Spectra) -> Component:
    """Scale `band` so that, were its sub-bands in step, they would add up to `time` in the fundamental."""
    return Component(time, band / (np.abs(band[:, 0]).sum() + 1e-9))
