"""Turn a scene into a fold, with or without its cube, or into a `.pfd` file."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra
from sifter.formats import pfd
from sifter.formats.cube import Cube, sum_planes
from sifter.formats.fold import DISPERSION_S, Fold, Header
from sifter.formats.prepfold import independent_share
from sifter.producers.simulator.draws import complex_noise
from sifter.producers.simulator.scenes import Scene
from sifter.producers.simulator.setups import Setup

_SAMPLE_MEAN, _SAMPLE_DEVIATION = 128.0, 16.0  # These are usual for 8-bit data.


class Pointing(NamedTuple):
    """Where and when a fold was observed."""

    telescope: str = "Simulated"
    observation: str = ""
    mjd: float = math.nan
    ra_deg: float = math.nan
    dec_deg: float = math.nan
    beam: float = math.nan


def to_fold(scene: Scene, pointing: Pointing = Pointing()) -> Fold:  # noqa: B008
    """Only the two planes, which cost far less than the cube."""
    setup, components, noise = scene
    time = noise.time_levels[:, None] * noise.time * setup.response
    band = noise.band_levels[:, None] * noise.band * setup.response
    for component in components:
        time += component.time * component.band.sum(axis=0)
        band += component.band * component.time.sum(axis=0)
    receiver = setup.receiver
    header = Header(
        period_s=setup.period_s,
        period_topo_s=setup.period_s,
        period_bary_s=setup.period_s,
        period_derivative=0.0,
        dm=setup.dm,
        mjd=pointing.mjd,
        duration_s=receiver.duration_s,
        ra_deg=pointing.ra_deg,
        dec_deg=pointing.dec_deg,
        centre_mhz=receiver.lowest_mhz + receiver.bandwidth_mhz * (1 - 1 / receiver.channels) / 2,
        bandwidth_mhz=receiver.bandwidth_mhz,
        beam=pointing.beam,
    )
    planes = to_bins(setup, time), to_bins(setup, band)
    return Fold(header, *planes, setup.band_mhz, math.nan, pointing.telescope, pointing.observation)


def to_fold_with_cube(rng: Generator, scene: Scene, pointing: Pointing = Pointing()) -> Fold:  # noqa: B008
    """The fold that reading its `.pfd` file would give, but for the baseline and the gain."""
    cube = _draw_cube(rng, scene)
    time_phase, freq_phase = sum_planes(cube)
    return to_fold(scene, pointing)._replace(time_phase=time_phase, freq_phase=freq_phase, cube=cube)


def to_pfd(rng: Generator, scene: Scene, pointing: Pointing, name: str) -> bytes:
    """The file as prepfold leaves it: raw sums with their baseline, and the dispersion not taken out."""
    setup, _, noise = scene
    receiver, (subints, subbands, bins) = setup.receiver, setup.shape
    samples = round(receiver.duration_s / subints / receiver.sample_s)
    cell_deviation = _SAMPLE_DEVIATION * math.sqrt(samples / bins)
    variance = 4 * (setup.response @ setup.response) / 2 / bins**2  # This is one bin's, as `to_bins` gives it.
    share = independent_share(setup.period_s / (bins * receiver.sample_s))
    cube = _draw_cube(rng, scene).profiles * cell_deviation * math.sqrt(subints * subbands * share / variance)

    levels = np.outer(noise.time_levels, noise.band_levels) ** 2 * subints * subbands
    mean = _SAMPLE_MEAN * samples / bins
    stats = np.empty((subints, subbands, pfd.STATS_PER_PROFILE))
    stats[:] = samples, _SAMPLE_MEAN, _SAMPLE_DEVIATION**2, bins, mean, cell_deviation**2, 1.0
    stats[..., 2] *= levels
    stats[..., pfd.PROFILE_VARIANCE] *= levels

    frequency, channel_mhz = 1 / setup.period_s, receiver.bandwidth_mhz / receiver.channels
    period = (setup.period_s, 0.0, 0.0)
    fields = pfd.Pfd(
        observation=pointing.observation,
        name=name,
        telescope=pointing.telescope,
        ra_deg=pointing.ra_deg,
        dec_deg=pointing.dec_deg,
        sample_s=receiver.sample_s,
        mjd_topo=pointing.mjd,
        mjd_bary=pointing.mjd,
        v_over_c=0.0,
        lowest_channel_mhz=receiver.lowest_mhz,
        channel_width_mhz=channel_mhz,
        channels=receiver.channels,
        dm=setup.dm,
        period_topo=period,
        period_bary=period,
        fold_frequency=(frequency, 0.0, 0.0),
        barycentric=False,
        cube=cube + mean,
        stats=stats,
    )
    return pfd.serialise(fields, *_search_grids(setup))


def to_bins(setup: Setup, spectra: Spectra) -> Floats:
    """(..., bins) profiles from (..., harmonics) spectra."""
    padded = np.zeros((*spectra.shape[:-1], spectra.shape[-1] + 1), complex)
    padded[..., 1:] = spectra
    return np.fft.irfft(padded, setup.shape.bins)


def _draw_cube(rng: Generator, scene: Scene) -> Cube:
    """Fresh noise in each cell, which sums to the scene's two planes. The dispersion is left in, as in a file."""
    setup, components, (time_levels, band_levels, time, band) = scene
    cells = complex_noise(rng, len(time), len(band), len(setup.harmonics))
    cells += (time - np.einsum("ijk,j->ik", cells, band_levels))[:, None] * band_levels[:, None]
    cells += time_levels[:, None, None] * (band - np.einsum("ijk,i->jk", cells, time_levels))
    cells *= np.outer(time_levels, band_levels)[..., None] * setup.response
    for component in components:
        cells += component.time[:, None] * component.band
    delays = setup.dm * setup.turns_per_dm
    cells *= setup.delay(delays)
    return Cube(to_bins(setup, cells), np.zeros(len(time)), delays * setup.shape.bins)


def _search_grids(setup: Setup) -> tuple[Floats, Floats, Floats]:
    """Trial DMs, periods and derivatives, in steps that move the pulse by one bin (two for the derivative)."""
    bins, period_s, duration_s = setup.shape.bins, setup.period_s, setup.receiver.duration_s
    turns = np.arange(-bins, bins + 1) / bins
    dms = setup.dm + turns * period_s * setup.receiver.lowest_mhz**2 / DISPERSION_S
    periods = 1 / (1 / period_s + turns / duration_s)
    return dms - min(dms[0], 0), periods, -4 * turns * (period_s / duration_s) ** 2
