"""A drift-scan night: 19 beams stand still while the sky turns through them."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Ints
from sifter.base.errors import SifterError
from sifter.producers.simulator.draws import log_uniform
from sifter.producers.simulator.population import draw_trial
from sifter.producers.simulator.pulsars import Pulsar, as_found, draw_period_ratio, draw_pulsar
from sifter.producers.simulator.render import Pointing
from sifter.producers.simulator.scenes import NONPULSAR_KINDS, Scene, nonpulsar_scene, pulsar_scene
from sifter.producers.simulator.setups import Receiver, Setup, Shape

BEAMS = 19
RECEIVER = Receiver(lowest_mhz=1050.0, bandwidth_mhz=400.0, channels=4096, sample_s=98.304e-6, duration_s=25.165824)
SEGMENT_STEP_S = RECEIVER.duration_s / 2  # Segments overlap by half.
SEGMENTS = 2288  # Eight hours.
DEFAULT_SHAPE = Shape(16, 32, 64)

_BEAM_SIGMA_DEG = 2.9 / 60 / 2.355
_BEAM_SPACING_DEG = 5.74 / 60
_ROTATION_DEG = 23.4  # Spreads the beams' tracks evenly in declination.
_SKY_DEG_PER_S = 360 / 86164.09
_MOST_DETECTIONS = 12
_FAINTEST_SNR = 7.5  # The search passes on no fainter fold of a pulsar.
_KIND_SHARES = (0.55, 0.12, 0.15, 0.10, 0.08)
_BIRDIES = 15
_BIRDIE_SHARE = 0.7  # This share of the periodic and narrow-band interference recurs.


def _beam_offsets_deg() -> Floats:
    """(19, 2) east and north of the centre beam: a hexagonal grid, from the middle outwards."""
    grid = [q + r * np.exp(1j * np.pi / 3) for q in range(-2, 3) for r in range(-2, 3) if abs(q + r) <= 2]
    grid.sort(key=lambda z: (round(abs(z) + 0.2), round(float(np.angle(z)), 6)))
    offsets = np.array(grid) * _BEAM_SPACING_DEG * np.exp(1j * np.radians(_ROTATION_DEG))
    return np.column_stack([offsets.real, offsets.imag])


_OFFSETS_DEG = _beam_offsets_deg()


class Sky(NamedTuple):
    """Where the centre beam points when the night begins."""

    mjd: float
    ra_deg: float
    dec_deg: float

    def position(self, time_s: float, east_deg: float, north_deg: float) -> tuple[float, float]:
        east_ra_deg = east_deg / math.cos(math.radians(self.dec_deg))
        return (self.ra_deg + _SKY_DEG_PER_S * time_s + east_ra_deg) % 360, self.dec_deg + north_deg


class Detection(NamedTuple):
    source: str
    pulsar: Pulsar
    ratio: Fraction
    snr: float
    beam_gain: Floats  # (sub-integrations,)
    slot: int  # Segment x BEAMS + beam, from 0.
    position: tuple[float, float]  # The pulsar's true right ascension and declination, in degrees.


class Truth(NamedTuple):
    """What a simulated candidate really is. The last three are None unless it is a pulsar."""

    label: str
    kind: str
    period_s: float
    dm: float
    beam: int
    mjd: float
    ra_deg: float
    dec_deg: float
    source: str | None
    period_ratio: str | None
    snr: float | None


class Simulated(NamedTuple):
    name: str
    scene: Scene
    pointing: Pointing
    truth: Truth


@dataclass(frozen=True)
class Night:
    """The plan of a night, from which any one candidate can be drawn."""

    seed: int
    shape: Shape
    sky: Sky
    slots: Ints  # (candidates,) each one's segment and beam, in order of time.
    detections: dict[int, Detection]  # The key is a candidate's index. All other candidates are not pulsars.
    birdies_s: Floats  # The periods of the site's interference.

    def generator(self, index: int) -> Generator:
        return np.random.default_rng([self.seed, 1, index])

    def draw(self, rng: Generator, index: int) -> Simulated:
        """`rng` is `generator(index)`."""
        segment, beam = divmod(int(self.slots[index]), BEAMS)
        start_s = segment * SEGMENT_STEP_S
        ra_deg, dec_deg = self.sky.position(start_s + RECEIVER.duration_s / 2, *_OFFSETS_DEG[beam].tolist())
        observation = f"drift{self.seed}_{segment:04d}-M{beam + 1:02d}"
        pointing = Pointing(
            "Simulated", f"{observation}.fits", self.sky.mjd + start_s / 86400, ra_deg, dec_deg, beam + 1
        )
        receiver = RECEIVER._replace(channels=RECEIVER.channels // self.shape.subbands * self.shape.subbands)
        detection = self.detections.get(index)
        if detection:
            scene, kind = self._draw_detection(rng, receiver, detection), "pulsar"
        else:
            kind = str(rng.choice(NONPULSAR_KINDS, p=_KIND_SHARES))
            period_s, dm = draw_trial(rng, receiver, kind)
            if kind in ("periodic", "narrowband") and rng.random() < _BIRDIE_SHARE:
                period_s = float(rng.choice(self.birdies_s))
                period_s *= 1 + rng.normal(0, 0.1) * period_s / receiver.duration_s
            scene = nonpulsar_scene(rng, Setup(receiver, self.shape, period_s, dm), kind)
        setup = scene.setup
        truth = Truth(
            label="pulsar" if detection else "nonpulsar",
            kind=kind,
            period_s=float(setup.period_s),
            dm=float(setup.dm),
            beam=beam + 1,
            mjd=pointing.mjd,
            ra_deg=ra_deg,
            dec_deg=dec_deg,
            source=detection.source if detection else None,
            period_ratio=f"{detection.ratio.numerator}/{detection.ratio.denominator}" if detection else None,
            snr=detection.snr if detection else None,
        )
        return Simulated(f"{observation}_{index:07d}_DM{setup.dm:.2f}_Cand", scene, pointing, truth)

    def _draw_detection(self, rng: Generator, receiver: Receiver, detection: Detection) -> Scene:
        _, pulsar, ratio, snr, beam_gain, *_ = detection
        setup = as_found(rng, pulsar, receiver, self.shape, ratio, snr)
        return pulsar_scene(rng, setup, pulsar, ratio, snr, beam_gain)


def plan_night(count: int, seed: int, pulsars: int | None = None, shape: Shape = DEFAULT_SHAPE) -> Night:
    """By default one pulsar in 10,000 candidates, but up to five in a short night."""
    if pulsars is None:
        pulsars = max(round(count / 10_000), min(5, math.ceil(count / 40)))
    if pulsars > count:
        raise SifterError(f"{pulsars:,} pulsars do not fit in {count:,} candidates")
    rng = np.random.default_rng([seed, 0])
    sky = Sky(60000.5 + seed % 10_000, rng.uniform(0, 360), rng.uniform(-10, 60))
    birdies_s = np.append([0.02, 0.01], [log_uniform(rng, 0.002, 2) for _ in range(_BIRDIES - 2)])
    most = int(np.clip(count // (4 * max(pulsars, 1)), 1, _MOST_DETECTIONS))
    found = [d for number in range(pulsars) for d in _draw_transit(rng, sky, f"SIM{number + 1:04d}", shape)[:most]]
    slots = np.append([d.slot for d in found], rng.integers(SEGMENTS * BEAMS, size=count - len(found))).astype(int)
    order = np.argsort(slots, kind="stable")
    detections = {int(index): found[order[index]] for index in np.flatnonzero(order < len(found))}
    return Night(seed, shape, sky, slots[order], detections, birdies_s)


def _draw_transit(rng: Generator, sky: Sky, source: str, shape: Shape) -> list[Detection]:
    """The folds that one pulsar gives as it crosses the beams, at least one, brightest first."""
    pulsar = draw_pulsar(rng, RECEIVER, millisecond=rng.random() < 0.25)
    while pulsar.period_s > RECEIVER.duration_s / 8:
        pulsar = draw_pulsar(rng, RECEIVER, millisecond=False)
    middle = int(rng.integers(12, SEGMENTS - 12))
    segments = np.arange(middle - 11, middle + 12)
    times_s = (
        segments[:, None] * SEGMENT_STEP_S + (np.arange(shape.subints) + 0.5) / shape.subints * RECEIVER.duration_s
    )
    transit_s = (middle + 1 + rng.random()) * SEGMENT_STEP_S
    east_deg = (transit_s - times_s) * _SKY_DEG_PER_S * math.cos(math.radians(sky.dec_deg))
    north_deg = rng.uniform(_OFFSETS_DEG[:, 1].min(), _OFFSETS_DEG[:, 1].max())
    squared = (east_deg[:, None] - _OFFSETS_DEG[:, :1]) ** 2 + (north_deg - _OFFSETS_DEG[:, 1:]) ** 2
    gains = np.exp(-0.5 * squared / _BEAM_SIGMA_DEG**2).reshape(-1, shape.subints)  # A row for each slot.
    snrs = gains.mean(axis=1) / gains.mean(axis=1).max() * min(9 * rng.random() ** -0.9, 1000)

    detections, position = [], sky.position(transit_s, 0.0, north_deg)
    for row in np.flatnonzero(snrs >= _FAINTEST_SNR):
        slot = int(segments[0] * BEAMS + row)
        ratios = {Fraction(1), *(draw_period_ratio(rng, pulsar) for _ in range(int(math.log(snrs[row] / 5))))}
        for ratio in sorted(ratios):
            snr = float(snrs[row]) / math.sqrt(ratio.denominator) * (1 if ratio == 1 else 0.85)
            foldable = 4 * ratio.numerator <= shape.bins and pulsar.period_s / ratio.denominator > 4 * RECEIVER.sample_s
            if ratio == 1 or (foldable and snr >= _FAINTEST_SNR * ratio.numerator**0.15):
                detections.append(Detection(source, pulsar, ratio, snr, gains[row], slot, position))
    return sorted(detections, key=lambda detection: -detection.snr)
