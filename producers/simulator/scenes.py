"""Everything that is in one fold: its signal, the interference behind it and the receiver's noise."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra
from sifter.producers.simulator import interference, search
from sifter.producers.simulator.draws import complex_noise, log_uniform, pick, smooth_gain, stretch
from sifter.producers.simulator.pulsars import Pulsar, fold_pulsar
from sifter.producers.simulator.setups import Component, Setup

NONPULSAR_KINDS = ("noise", "red_noise", "periodic", "narrowband", "burst")


class Noise(NamedTuple):
    """The receiver's noise. A cell's is `time_levels[i] * band_levels[j]` times a unit Gaussian; zero is zapped."""

    time_levels: Floats  # Unit norm.
    band_levels: Floats  # Unit norm.
    time: (
        Spectra  # (sub-integrations, harmonics) the cells' Gaussians, summed over the band with weights `band_levels`.
    )
    band: Spectra  # (sub-bands, harmonics) likewise over time.


class Scene(NamedTuple):
    setup: Setup
    components: list[Component]
    noise: Noise


def pulsar_scene(
    rng: Generator, setup: Setup, pulsar: Pulsar, ratio: Fraction, snr: float, beam_gain: Floats | None = None
) -> Scene:
    """`snr` is a matched filter's, against the receiver's noise and the interference together."""
    signal = fold_pulsar(rng, pulsar, setup, ratio, snr, beam_gain)
    levels, white = _draw_levels(rng, setup), setup.response**2
    if rng.random() < 0.1 and setup.dm * setup.turns_per_dm[0] > 2 * pulsar.width / ratio:
        signal = [_subtract_band_mean(setup, component) for component in signal]
    if strength(_zap(signal, *levels), white) < 0.3 * strength(signal, white):  # No search finds what is zapped.
        levels = _draw_levels(rng, setup, zap=False)
    signal, background = _zap(signal, *levels), _zap(_draw_background(rng, setup), *levels)
    rest = sum((np.abs(c.time) ** 2).sum(axis=0) * np.abs(c.band.sum(axis=0)) ** 2 for c in background)
    gain = snr / strength(signal, white + rest)
    return Scene(setup, [c.scaled(gain) for c in signal] + background, _draw_noise(rng, setup, *levels))


def nonpulsar_scene(rng: Generator, setup: Setup, kind: str) -> Scene:
    signal: list[Component] = []
    if kind not in ("noise", "narrowband") and rng.random() < 0.55:
        # A search finds undispersed signals where they smear little.
        setup = replace(setup, dm=min(setup.dm, log_uniform(rng, 0.02, 3) / setup.turns_per_dm[0]))
    if kind == "red_noise":
        signal = _draw_red_noise(rng, setup, log_uniform(rng, 1.5, 60))
        if rng.random() < 0.4:
            setup, signal = search.tune(rng, setup, signal)
    elif kind != "noise":
        setup, signal = search.tune(rng, setup, _draw_interference(rng, setup, kind))
        snr = log_uniform(rng, 5, 40) if rng.random() < 0.65 else log_uniform(rng, 40, 2000)
        signal = [component.scaled(snr / strength(signal, setup.response**2)) for component in signal]
    if rng.random() < 0.06:
        signal = [_subtract_band_mean(setup, component) for component in signal]
    levels = _draw_levels(rng, setup)
    scene = Scene(setup, _zap(signal + _draw_background(rng, setup), *levels), _draw_noise(rng, setup, *levels))
    luck = pick(rng, 0.4, 1, 1, 1, 1, 1) if "noise" in kind else pick(rng, 0, 0, 0, 0.4, 0.8)
    return _make_lucky(rng, scene, luck) if luck else scene


def _make_lucky(rng: Generator, scene: Scene, luck: float) -> Scene:
    """Condition the scene on a profile that is the best of many. Each kind of scatter gives its share of it."""
    setup, components, noise = scene
    # A sub-integration in which a component is off takes no part in its luck.
    scatters = [np.minimum(np.abs(c.time - c.time.mean(axis=0)), 2 * np.abs(c.time)) ** 2 for c in components]
    gains = [c.band.sum(axis=0) for c in components]
    variance = setup.response**2 + sum(s.sum(axis=0) * np.abs(g) ** 2 for s, g in zip(scatters, gains, strict=True))
    drawn = (noise.time_levels @ noise.time * setup.response + sum(c.profile for c in components)) / np.sqrt(variance)
    pull = (search.lucky_noise(rng, setup, drawn, luck) - drawn) / np.sqrt(variance)
    components = [
        Component(c.time + np.outer(s.sum(axis=1) / (s.sum() + 1e-30), s.sum(axis=0) * g.conj() * pull), c.band)
        for c, s, g in zip(components, scatters, gains, strict=True)
    ]
    noise = noise._replace(
        time=noise.time + np.outer(noise.time_levels, pull * setup.response),
        band=noise.band + np.outer(noise.band_levels, pull * setup.response),
    )
    return Scene(setup, components, noise)


def _draw_interference(rng: Generator, setup: Setup, kind: str) -> list[Component]:
    components = []
    for _ in range(pick(rng, 1, 1, 1, 2)):
        time = interference.impulses(rng, setup) if kind == "burst" else interference.periodic(rng, setup)
        narrow = kind == "narrowband" or (kind == "burst" and rng.random() < 0.4)
        band = interference.narrow_band(rng, setup) if narrow else interference.broad_band(rng, setup)
        components.append(interference.in_unit_band(time, band))
    return components


def _draw_red_noise(rng: Generator, setup: Setup, level: float) -> list[Component]:
    spectrum = interference.red_spectrum(rng, setup) * level
    if rng.random() < 0.4:  # Each part of the band varies on its own.
        subbands = interference.band_patches(rng, setup)
    else:
        choices = (interference.broad_band, interference.broad_band, interference.narrow_band)
        subbands = [pick(rng, *choices)(rng, setup) for _ in range(pick(rng, 1, 1, 2, 3))]
    return [
        interference.in_unit_band(interference.red_noise(rng, setup, spectrum * rng.uniform(0.4, 1)), band)
        for band in subbands
    ]


def _draw_background(rng: Generator, setup: Setup) -> list[Component]:
    """Interference that happens to be in the data. It is drawn alike for every kind of candidate."""
    background = []
    if rng.random() < (0.5 if setup.period_s > 0.1 else 0.15):
        background += _draw_red_noise(rng, setup, log_uniform(rng, 0.5, 15))
    for kind in ("burst", "periodic", "narrowband"):
        if rng.random() < 0.13:
            component = _draw_interference(rng, setup, kind)[0]
            incoherent = np.sqrt((np.abs(component.time) ** 2).sum(axis=0) @ (np.abs(component.band) ** 2).sum(axis=0))
            if kind != "burst":  # At a period of its own, so it slides through the fold.
                turns = rng.uniform(2, 12) * pick(rng, -1, 1)
                smearing = np.sinc(turns * setup.harmonics / setup.shape.subints)  # It slides within a row too.
                component = Component(component.time * setup.delay(turns * setup.times) * smearing, component.band)
            background.append(component.scaled(log_uniform(rng, 0.7, 10) / (incoherent + 1e-9)))
    return background


def strength(signal: list[Component], noise_power: Floats) -> float:
    """A matched filter's S/N for the summed profile, given the noise's power in each harmonic."""
    power = np.abs(sum(component.profile for component in signal)) ** 2 + 1e-30
    # A search whitens the noise and the eye does not: take the mean of the two.
    whitened, plain = 2 * (power / noise_power).sum(), 2 * power.sum() ** 2 / (power @ noise_power)
    return float((whitened * plain) ** 0.25)


def _subtract_band_mean(setup: Setup, component: Component) -> Component:
    """The zero-DM filter, which leaves dips beside a pulse."""
    mean = (component.band * setup.shear.conj() * setup.smearing).mean(axis=0)
    return Component(component.time, component.band - setup.shear * setup.smearing * mean)


def _draw_levels(rng: Generator, setup: Setup, zap: bool = True) -> tuple[Floats, Floats]:
    def levels(count: int, variation: float, zap_chance: float) -> Floats:
        level = smooth_gain(rng, count, log_uniform(rng, 0.4, 1 + count / 4), variation)
        if rng.random() < 0.2:
            level[rng.integers(count, size=pick(rng, 1, 2, 4))] *= log_uniform(rng, 1.3, 5)
        if zap and count >= 8 and rng.random() < zap_chance:
            kept = (1 - stretch(rng, count, rng.uniform(0.02, 0.3))) * (rng.random(count) > pick(rng, 0, 0, 0.1, 0.3))
            level *= np.maximum(kept, pick(rng, 0, 0, 0.2)) if kept.sum() > 2 else 1
        return level / float(np.linalg.norm(level))

    subints, subbands, _ = setup.shape
    return levels(subints, log_uniform(rng, 0.01, 0.25), 0.15), levels(subbands, log_uniform(rng, 0.02, 0.6), 0.35)


def _zap(components: list[Component], time_levels: Floats, band_levels: Floats) -> list[Component]:
    """A row that a mask has turned down loses its signal with its noise."""
    time_kept, band_kept = (np.minimum(2 * x / x[x > 0].mean(), 1)[:, None] for x in (time_levels, band_levels))
    return [Component(c.time * time_kept, c.band * band_kept) for c in components]


def _draw_noise(rng: Generator, setup: Setup, time_levels: Floats, band_levels: Floats) -> Noise:
    """Both planes are sums of the same cells, so they are made to agree on the profile."""
    time, band = (complex_noise(rng, len(levels), len(setup.harmonics)) for levels in (time_levels, band_levels))
    band += np.outer(band_levels, time_levels @ time - band_levels @ band)
    return Noise(time_levels, band_levels, time, band)
