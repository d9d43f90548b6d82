"""Pulsars, and what propagation and folding do to them."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra
from sifter.producers.simulator.draws import log_uniform, pick, smooth_gain, smooth_noise, stretch
from sifter.producers.simulator.setups import Component, Receiver, Setup, Shape

_SIGMA_PER_FWHM = 0.4247
_RECOVERABLE_SNR = 14.0  # Only a pulsar this bright is left far out of alignment, since no search finds a fainter one.


class Pulsar(NamedTuple):
    period_s: float
    dm: float
    phases: Floats  # The centres of the profile's Gaussian components, in turns.
    widths: Floats  # Their full widths at half height, in turns.
    heights: Floats
    scattering: float  # The tail's length at the band's centre, in turns.
    spectral_index: float

    @property
    def width(self) -> float:
        """The main pulse's width in turns, as broadened by scattering."""
        return float(np.hypot(self.widths[0], self.scattering))


def draw_pulsar(rng: Generator, receiver: Receiver, millisecond: bool) -> Pulsar:
    if millisecond:
        period_s = max(log_uniform(rng, 0.0014, 0.03), 6 * receiver.sample_s)
        width = log_uniform(rng, 0.025, 0.35)
    else:
        period_s = float(np.clip(rng.lognormal(np.log(0.55), 0.95), 0.03, 12))
        width = float(np.clip(0.028 * period_s**-0.3 * rng.lognormal(0, 0.65), 0.005, 0.25))
    count = pick(rng, 1, 1, 2, 2, 3, 4)
    phases = np.append(0, rng.normal(0, 1.3 * width, count - 1))
    widths = width * np.append(1, rng.uniform(0.4, 1.6, count - 1))
    heights = np.append(1, rng.uniform(0.1, 1, count - 1))
    if count > 1 and rng.random() < (0.45 if millisecond else 0.12):
        phases[-1] = rng.normal(0.5, 0.12 if millisecond else 0.03)  # An interpulse.
    typical_dm = (45 if millisecond else 90) * (receiver.lowest_mhz / 1200) ** 0.4
    return Pulsar(
        period_s=period_s,
        dm=float(np.clip(rng.lognormal(np.log(typical_dm), 0.9), 2.0, 1800)),
        phases=phases,
        widths=widths,
        heights=heights,
        scattering=log_uniform(rng, 0.004, 0.25) if rng.random() < 0.3 else 0.0,
        spectral_index=rng.normal(-1.0, 1.7),
    )


def draw_period_ratio(rng: Generator, pulsar: Pulsar) -> Fraction:
    """The period of a harmonic or fractional fold, over the pulsar's. Its numerator is the pulses in a turn."""
    pulses = pick(rng, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, int(rng.integers(6, 13)))
    highest = int(np.clip(0.6 / pulsar.width, 2, 20))
    return Fraction(pulses, int(rng.integers(1, highest + 1)) if rng.random() < 0.8 else 1)


def as_found(rng: Generator, pulsar: Pulsar, receiver: Receiver, shape: Shape, ratio: Fraction, snr: float) -> Setup:
    """The fold at the period and DM that a search settles on, which are a little off."""
    exact = Setup(receiver, shape, pulsar.period_s * ratio, pulsar.dm)
    # An error shows as drift in time, or as sweep in the band.
    error_turns = min(pulsar.width / ratio, 0.5) * (1.5 / snr + 0.03)
    period_s = exact.period_s * (1 + rng.normal(0, error_turns) * exact.period_s / receiver.duration_s)
    dm = max(pulsar.dm + rng.normal(0, error_turns) / exact.turns_per_dm[0], 0.0)
    return Setup(receiver, shape, period_s, dm)


def fold_pulsar(
    rng: Generator, pulsar: Pulsar, setup: Setup, ratio: Fraction, snr: float, beam_gain: Floats | None = None
) -> list[Component]:
    """The pulsar folded at `ratio` times its period, at any strength. `snr` sets how well the search aligned it."""
    subints, subbands, bins = setup.shape
    own_harmonics = setup.harmonics / float(ratio)
    survives = setup.harmonics % ratio.numerator == 0
    width = float(np.hypot(min(pulsar.width / float(ratio), 0.5 / ratio.numerator), 1 / bins))
    alignment_error = width * (1.5 / snr + 0.03) + 0.2 / bins

    scale = setup.band_mhz / setup.band_mhz.mean()
    tails = pulsar.scattering * scale[:, None] ** -4 * own_harmonics
    channel_turns = pulsar.dm * setup.smearing_per_dm * subbands / setup.receiver.channels
    smearing = np.minimum(channel_turns, 0.4 / ratio.numerator)[:, None] * setup.harmonics
    band = scale[:, None] ** pulsar.spectral_index * np.sinc(smearing) / (1 + 2j * np.pi * tails)
    sweep_error = rng.normal(0, pick(rng, *[2 * alignment_error] * 20, 0.7 * width, 0.7 * width, 2.5 * width))
    if snr > _RECOVERABLE_SNR and rng.random() < 0.05:
        sweep_error = rng.normal(0, 0.3) / ratio.numerator
    sweep_error = float(np.clip(sweep_error, *np.array([-0.35, 0.35]) * setup.dm * setup.turns_per_dm[0]))
    lag = sweep_error * setup.turns_per_dm / setup.turns_per_dm[0]
    if rng.random() < 0.7:  # The search takes part of the scattering for dispersion.
        lag = lag - np.arctan(2 * np.pi * tails[:, ratio.numerator - 1]) / (2 * np.pi * ratio.numerator) * 0.7
    band = band * setup.delay(lag)

    pulses = max(setup.receiver.duration_s / subints / pulsar.period_s, 1.0)
    drift = _draw_drift(rng, setup, width, alignment_error) + rng.normal(0, 0.3 * width / pulses**0.5, subints)
    if snr > _RECOVERABLE_SNR and rng.random() < 0.1:
        drift = drift + _draw_lost_track(rng, setup) / ratio.numerator
    gain = _draw_visibility(rng, setup) if beam_gain is None else beam_gain
    shapes = _profile_components(pulsar, own_harmonics) * survives * setup.response
    modulation = min(log_uniform(rng, 0.3, 3) / pulses**0.5, 1.0)
    strengths = rng.lognormal(0, modulation + 0.03, (subints, 1)) * rng.lognormal(
        0, modulation / 2, (subints, len(shapes))
    )
    time = (gain[:, None] * strengths) @ shapes * setup.delay(drift + rng.random())
    return [Component(time * when[:, None], band * where[:, None]) for when, where in _draw_scintles(rng, setup)]


def _profile_components(pulsar: Pulsar, harmonics: Floats) -> Spectra:
    sigmas, phases = _SIGMA_PER_FWHM * pulsar.widths[:, None], pulsar.phases[:, None]
    exponents = -2 * (np.pi * sigmas * harmonics) ** 2 - 2j * np.pi * phases * harmonics
    areas = (pulsar.heights * pulsar.widths)[:, None]
    spectra: Spectra = areas * np.exp(np.maximum(exponents.real, -30) + 1j * exponents.imag)
    return spectra


def _draw_drift(rng: Generator, setup: Setup, width: float, error: float) -> Floats:
    """What is left of the pulse's motion in phase after the search: its error and, in a binary, the orbit."""
    t = setup.times
    drift: Floats = rng.normal(0, error) * t + rng.normal(0, 2 * error) * t**2
    if rng.random() < 0.18:
        curve = pick(rng, 4 * t**2, 20 * t * (t**2 - 0.15), np.sin(rng.uniform(5, 12) * t + rng.uniform(0, 7)))
        drift = drift + rng.normal(0, 0.6 * min(width, 0.15)) * curve
    return drift


def _draw_lost_track(rng: Generator, setup: Setup) -> Floats:
    """The motion of a pulse that the search did not follow: a wrong period, a wrong derivative, or part of an orbit."""
    t = setup.times
    orbit = np.cos(2 * np.pi * (rng.uniform(0.4, 2.5) * t + rng.random())) * rng.uniform(0.03, 0.2)
    track: Floats = pick(rng, rng.normal(0, 0.5) * t, rng.normal(0, 1.5) * t**2, orbit, orbit)
    return track


def _draw_visibility(rng: Generator, setup: Setup) -> Floats:
    """The share of its flux that each sub-integration sees."""
    subints, chance = setup.shape.subints, rng.random()
    if chance < 0.15:  # Drifting through the beam.
        gain: Floats = np.exp(-0.5 * ((setup.times - rng.uniform(-0.45, 0.45)) / rng.uniform(0.13, 0.5)) ** 2)
        return gain
    if chance < 0.27:  # Nulling, for runs of sub-integrations or in most of them.
        level = smooth_noise(rng, subints, log_uniform(rng, 0.3, 1 + subints / 8))
        return (level >= np.quantile(level, rng.uniform(0.1, 0.7))).astype(float)
    if chance < 0.31 and subints > 2:  # Eclipsed.
        return 1 - stretch(rng, subints, rng.uniform(0.15, 0.55))
    if chance < 0.35:  # On for one short spell.
        return stretch(rng, subints, rng.uniform(0.1, 0.35))
    return smooth_gain(rng, subints, 1 + subints / 6, rng.uniform(0, 0.35))


def _draw_scintles(rng: Generator, setup: Setup) -> list[tuple[Floats, Floats]]:
    """Gains in time and in frequency, whose products add up to the scintillation pattern."""
    subints, subbands, _ = setup.shape
    ripple = smooth_gain(rng, subbands, 1 + subbands / 8, rng.uniform(0, 0.4))
    chance = rng.random()
    if chance < 0.58:
        return [(np.ones(subints), ripple)]
    if chance < 0.66:  # One or two scintles light a small part of the band.
        lit = sum(
            stretch(rng, subbands, max(rng.uniform(0.1, 0.35), min(2 / subbands, 1))) for _ in range(pick(rng, 1, 1, 2))
        )
        return [(np.ones(subints), ripple * (lit + pick(rng, 0, 0, 0.05)))]
    duration, bandwidth = log_uniform(rng, 0.08, 1.5) * subints, log_uniform(rng, 0.01, 0.25) * subbands
    floor, contrast = pick(rng, (0.15, 1), (0.15, 1), (0.02, 1), (0.02, 1.7))

    def intensity(count: int, length: float) -> Floats:
        return (smooth_noise(rng, count, length) ** 2 + smooth_noise(rng, count, length) ** 2 + floor) ** contrast

    return [(intensity(subints, duration), ripple * intensity(subbands, bandwidth)) for _ in range(pick(rng, 1, 2, 3))]
