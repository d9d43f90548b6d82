"""What the search does to a candidate: it picks the luckiest noise, then tunes period and DM to raise it further."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra
from sifter.producers.simulator.draws import log_uniform, pick
from sifter.producers.simulator.setups import Component, Setup, gaussian_pulse, part_middles

_TUNED_HARMONICS = 8
# A search keeps one candidate from so many trials, as a logarithm that depends on the survey. The candidate's own
# chance is anything below that. It gives a typical S/N of 5 and rarely 8, as real non-pulsars have.
_TRIALS_LOG10 = (6.0, 10.0)


def lucky_noise(rng: Generator, setup: Setup, drawn: Spectra, luck: float = 1.0) -> Spectra:
    """A profile's unit noise `drawn`, changed to be the best of many trials. `luck` scales the trials' logarithm."""
    from scipy.special import gammainccinv, ndtri  # Readers import this module, and never need these.

    best = drawn.copy()
    chance = ((1 - rng.random()) * 10 ** -rng.uniform(*_TRIALS_LOG10)) ** luck
    if rng.random() < 0.65:  # Found by summing the power of harmonics, whatever their phases.
        step = min(pick(rng, 1, 1, 1, 1, 1, 1, 2, 3), len(drawn))
        summed = best[step - 1 :: step][: pick(rng, 1, 1, 2, 4, 8, 8, 16, 16)]
        power = gammainccinv(len(summed), chance)
        summed *= max(1.0, np.sqrt(power / np.vdot(summed, summed).real))
        return best
    # Found, or refined, with a boxcar: the noise takes a pulse's shape.
    width = log_uniform(rng, 0.01, 0.3)
    template = gaussian_pulse(width, setup.harmonics) * setup.delay(rng.random())
    template /= np.linalg.norm(template)
    snr = -ndtri(chance)
    # Luck tops up what is there. It does not fill a dip in a strong signal, which would make a pulsar of the noise.
    best += template * max(0.0, snr / 2**0.5 - max(np.vdot(template, drawn).real, -1.0))
    return best


def tune(rng: Generator, setup: Setup, components: list[Component]) -> tuple[Setup, list[Component]]:
    """Move period, derivative and DM to the best chi-squared within reach, as prepfold does."""
    harmonics = min(_TUNED_HARMONICS, len(setup.harmonics))
    if rng.random() < 0.85:
        plane = sum(c.time[:, :harmonics] * c.band[:, :harmonics].sum(axis=0) for c in components)
        drifts, steering = _drift_trials(setup.shape.subints)
        profiles = steering[:harmonics] @ np.asarray(plane, np.complex64).T[:, :, None]
        turn = setup.delay(drifts[(np.abs(profiles[..., 0]) ** 2).sum(axis=0).argmax()])
        components = [Component(c.time * turn, c.band) for c in components]
    if rng.random() < 0.8:
        plane = sum(c.band[:, :harmonics] * c.time[:, :harmonics].sum(axis=0) for c in components)
        dm_per_turn = 1 / setup.turns_per_dm[0]
        trials = np.maximum(setup.dm + np.linspace(-1, 1, 25) * log_uniform(rng, 0.15, 2.0) * dm_per_turn, 0)
        first = np.exp(2j * np.pi * np.outer(trials - setup.dm, setup.turns_per_dm))
        chi2, steer = np.zeros(len(trials)), first
        for row in np.asarray(plane).T:
            chi2, steer = chi2 + np.abs(steer @ row) ** 2, steer * first
        # White noise, which this search does not see, moves the peak a little.
        blur = 0.3 / setup.shape.bins + min(0.5 / np.sqrt(chi2.max() + 1), 0.12)
        dm = max(0.0, trials[chi2.argmax()] + rng.normal(0, blur) * dm_per_turn * pick(rng, 0, 1, 1))
        turn = setup.delay((setup.dm - dm) * setup.turns_per_dm)
        return replace(setup, dm=dm), [Component(c.time, c.band * turn) for c in components]
    return setup, components


@cache
def _drift_trials(subints: int) -> tuple[Floats, Spectra]:
    """(trials, sub-integrations) drifts in turns, and (harmonics, trials, sub-integrations) factors that apply them."""
    t = part_middles(subints)
    steps = sorted(np.linspace(-1, 1, 11) * np.abs(np.linspace(-1.5, 1.5, 11)), key=abs)
    drifts = np.array([slope * t + 2 * curve * t**2 for slope in steps for curve in steps])
    harmonics = np.arange(1, _TUNED_HARMONICS + 1)[:, None, None]
    return drifts, np.exp(-2j * np.pi * harmonics * drifts).astype(np.complex64)
