"""Candidates from every kind of survey, for training: far richer in pulsars than a real night."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats
from sifter.formats.cube import Cube
from sifter.formats.fold import Fold
from sifter.producers.simulator.draws import log_uniform, pick
from sifter.producers.simulator.injection import can_inject, inject
from sifter.producers.simulator.pulsars import as_found, draw_period_ratio, draw_pulsar
from sifter.producers.simulator.render import to_fold, to_fold_with_cube
from sifter.producers.simulator.scenes import NONPULSAR_KINDS, Scene, nonpulsar_scene, pulsar_scene
from sifter.producers.simulator.setups import Receiver, Setup, draw_receiver, draw_shape

PULSAR_SHARE = 0.3
FAINTEST_SNR = 7.0  # Below this, searched noise is as strong as the pulsar.
# This share of the folds keep their cube, and so are cleaned, unless it has more values than the second number.
_CUBE_SHARE, _LARGEST_CUBE = 0.55, 140_000
_BURIED_SHARE = 0.25  # Of pulsars, tried on top of interference that would be a candidate by itself.
_NONPULSAR_SHARES = (0.34, 0.22, 0.21, 0.13, 0.10)


class Example(NamedTuple):
    fold: Fold
    kind: str  # "pulsar", or one of NONPULSAR_KINDS.


def draw_example(rng: Generator) -> Example:
    receiver = draw_receiver(rng)
    if rng.random() >= PULSAR_SHARE:
        kind = str(rng.choice(NONPULSAR_KINDS, p=_NONPULSAR_SHARES))
        return Example(_as_stored(rng, _draw_nonpulsar(rng, receiver, kind), kind), kind)
    if rng.random() < _BURIED_SHARE:
        kind = pick(rng, "red_noise", "periodic", "periodic", "narrowband", "burst")
        background = _draw_nonpulsar(rng, receiver, kind)
        if can_inject(background):
            snr = 1.25 * draw_snr(rng)
            return Example(_as_stored(rng, inject(rng, background, snr), "pulsar"), "pulsar")
    scene = _draw_pulsar_scene(rng, receiver)
    return Example(_as_stored(rng, _render(rng, scene), "pulsar"), "pulsar")


def _draw_nonpulsar(rng: Generator, receiver: Receiver, kind: str) -> Fold:
    period_s, dm = draw_trial(rng, receiver, kind)
    setup = Setup(receiver, draw_shape(rng, receiver, period_s), period_s, dm)
    return _render(rng, nonpulsar_scene(rng, setup, kind))


def _render(rng: Generator, scene: Scene) -> Fold:
    keeps_cube = rng.random() < _CUBE_SHARE and math.prod(scene.setup.shape) <= _LARGEST_CUBE
    return to_fold_with_cube(rng, scene) if keeps_cube else to_fold(scene)


def draw_trial(rng: Generator, receiver: Receiver, kind: str) -> tuple[float, float]:
    """The period and DM at which a search reports something that is not a pulsar."""
    shortest_s = max(0.03 if kind in ("red_noise", "burst") else 0.0005, 4 * receiver.sample_s)
    highest_dm = 1500 * (receiver.lowest_mhz / 1200) ** 0.6
    dm = rng.uniform(0, highest_dm) if rng.random() < 0.3 else log_uniform(rng, 1, highest_dm)
    return log_uniform(rng, shortest_s, min(10.0, receiver.duration_s / 6)), dm


def draw_snr(rng: Generator) -> float:
    """Faint pulsars are the commonest, and the ones that a network has most to learn about."""
    chance = rng.random()
    if chance < 0.68:
        return log_uniform(rng, FAINTEST_SNR, 11 if chance < 0.22 else 22)
    return 22 * log_uniform(rng, 1, log_uniform(rng, 2, 300))


def _draw_pulsar_scene(rng: Generator, receiver: Receiver) -> Scene:
    pulsar = draw_pulsar(rng, receiver, millisecond=rng.random() < 0.33)
    ratio = draw_period_ratio(rng, pulsar) if rng.random() < 0.3 else Fraction(1)
    shape = draw_shape(rng, receiver, pulsar.period_s * ratio)
    if shape.bins < 4 * ratio.numerator or pulsar.period_s * ratio / ratio.numerator < 4 * receiver.sample_s:
        ratio = Fraction(1)
    snr = draw_snr(rng) * ratio.numerator**0.15
    return pulsar_scene(rng, as_found(rng, pulsar, receiver, shape, ratio, snr), pulsar, ratio, snr)


def _as_stored(rng: Generator, fold: Fold, kind: str) -> Fold:
    """Some pipelines fold a dedispersed time series, and some keep each row as bytes scaled to its own range."""
    chance = rng.random()
    # In a dedispersed time series nothing tells steady interference from a pulsar. Such a fold is never accepted, so
    # its score only ranks it for review, and the pulsar gets most of the benefit of the doubt.
    if chance < (0.015 if kind in ("periodic", "narrowband") and fold.header.dm >= 1 else 0.08):
        cube = Cube(fold.time_phase[:, None].copy(), np.zeros(len(fold.time_phase)), np.zeros(1))
        return fold._replace(freq_phase=fold.profile[None], band_mhz=fold.band_mhz[-1:], cube=cube)
    if chance > 0.8 and not fold.cube:
        return fold._replace(time_phase=_to_bytes(fold.time_phase), freq_phase=_to_bytes(fold.freq_phase))
    return fold


def _to_bytes(plane: Floats) -> Floats:
    scaled: Floats = (plane - plane.min(axis=1, keepdims=True)) / (np.ptp(plane, axis=1, keepdims=True) + 1e-30)
    return np.round(255 * scaled)
