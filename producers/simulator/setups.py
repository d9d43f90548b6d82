"""How a candidate was observed and folded."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra
from sifter.formats.fold import DISPERSION_S
from sifter.producers.simulator.draws import log_uniform, pick


class Receiver(NamedTuple):
    lowest_mhz: float
    bandwidth_mhz: float
    channels: int
    sample_s: float
    duration_s: float


class Shape(NamedTuple):
    """The size of a fold's cube."""

    subints: int
    subbands: int
    bins: int


class Component(NamedTuple):
    """A signal whose spectrum in sub-integration i and sub-band j is `time[i] * band[j]`."""

    time: Spectra  # (sub-integrations, harmonics)
    band: Spectra  # (sub-bands, harmonics)

    @property
    def profile(self) -> Spectra:
        spectrum: Spectra = self.time.sum(axis=0) * self.band.sum(axis=0)
        return spectrum

    def scaled(self, factor: float) -> "Component":
        return Component(self.time * factor, self.band)


@dataclass(frozen=True)
class Setup:
    """One fold. Spectra are in units of the white noise in one harmonic of its summed profile."""

    receiver: Receiver
    shape: Shape
    period_s: float
    dm: float

    @cached_property
    def harmonics(self) -> Floats:
        return np.arange(1.0, self.shape.bins // 2 + 1)

    @cached_property
    def times(self) -> Floats:
        return part_middles(self.shape.subints)

    @cached_property
    def band_mhz(self) -> Floats:
        """(sub-bands,) the centre of each sub-band's top channel."""
        tops = np.arange(1, self.shape.subbands + 1) / self.shape.subbands - 1 / self.receiver.channels
        return self.receiver.lowest_mhz + self.receiver.bandwidth_mhz * tops

    @cached_property
    def turns_per_dm(self) -> Floats:
        """(sub-bands,) each sub-band's delay behind the top one."""
        delays: Floats = DISPERSION_S * (self.band_mhz**-2 - self.band_mhz[-1] ** -2) / self.period_s
        return delays

    @cached_property
    def smearing_per_dm(self) -> Floats:
        """(sub-bands,) the delay across each sub-band, in turns."""
        width_mhz = self.receiver.bandwidth_mhz / self.shape.subbands
        return 2 * DISPERSION_S * width_mhz / self.band_mhz**3 / self.period_s

    @cached_property
    def smearing(self) -> Floats:
        """(sub-bands, harmonics) the loss of a signal at DM 0 that fills a sub-band, when dedispersed at this DM."""
        return np.sinc(self.dm * self.smearing_per_dm[:, None] * self.harmonics)

    @cached_property
    def shear(self) -> Spectra:
        """(sub-bands, harmonics) the shift that this dedispersion gives such a signal."""
        return self.delay(-self.dm * self.turns_per_dm)

    @cached_property
    def response(self) -> Floats:
        """(harmonics,) the loss from spreading each sample over the bins it covers, which correlates them."""
        bins = self.shape.bins
        aliases = np.array([self.harmonics, bins - self.harmonics, bins + self.harmonics])
        amplitudes = np.sinc(aliases * self.receiver.sample_s / self.period_s) * np.sinc(aliases / bins)
        response: Floats = np.sqrt((amplitudes**2).sum(axis=0) + 1e-4)
        return response

    def delay(self, turns: Floats | float) -> Spectra:
        """(..., harmonics) factors that move a pulse later by `turns`."""
        first = np.exp(-2j * np.pi * np.asarray(turns))[..., None]
        return np.cumprod(np.broadcast_to(first, (*first.shape[:-1], len(self.harmonics))), axis=-1)


def part_middles(subints: int) -> Floats:
    """(sub-integrations,) the middle of each sub-integration, from -0.5 to 0.5."""
    return (np.arange(subints) + 0.5) / subints - 0.5


def gaussian_pulse(width: Floats | float, harmonics: Floats) -> Floats:
    """The spectrum of a pulse whose full width at half height is `width` turns."""
    spectrum: Floats = np.exp(-2 * (np.pi * 0.42 * width * harmonics) ** 2)
    return spectrum


def draw_receiver(rng: Generator) -> Receiver:
    """Anything from a low-frequency array to an S-band dish."""
    centre_mhz = pick(rng, 135.0, 350.0, 350.0, 700.0, 1300.0, 1300.0, 1400.0, 2000.0) * rng.uniform(0.88, 1.12)
    bandwidth_mhz = centre_mhz * rng.uniform(0.08, 0.5)
    return Receiver(
        lowest_mhz=centre_mhz - bandwidth_mhz / 2,
        bandwidth_mhz=bandwidth_mhz,
        channels=pick(rng, 384, 768, 1536, 3072) * (2 if centre_mhz < 500 else 1),
        sample_s=log_uniform(rng, 3e-5, 1e-4) if rng.random() < 0.6 else log_uniform(rng, 1e-4, 1e-3),
        duration_s=log_uniform(rng, 20, 4000),
    )


def draw_shape(rng: Generator, receiver: Receiver, period_s: float) -> Shape:
    subints = pick(rng, 16, 16, 18, 30, 32, 32, 40, 40, 60, 64, 64, 64, 120)
    subbands = pick(rng, 16, 16, 16, 24, 32, 32, 32, 32, 48, 64, 64, 96, 128)
    if rng.random() < 0.05:
        subints = pick(rng, 1, 2, 4, 8, 8, 12)
    if rng.random() < 0.05:
        subbands = pick(rng, 2, 4, 8, 8, 12)
    bins = pick(rng, 32, 50, 50, 64, 64, 64, 64, 100, 100, 128, 128, 200, pick(rng, 256, 512))
    if rng.random() < 0.5:  # Left to itself, prepfold makes no bin shorter than a sample.
        bins = min(bins, max(4, round(period_s / receiver.sample_s)))
    if rng.random() < 0.06:
        bins = pick(rng, 8, 12, 16, 20, 24)
    if rng.random() < 0.02:
        return Shape(pick(rng, 8, 16, 16), pick(rng, 4, 4, 8), pick(rng, 8, 16, 32))
    return Shape(subints, subbands, bins)
