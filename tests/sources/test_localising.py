"""Positions from beams. The beams here are simulated by a few lines that share nothing with the fit."""

import numpy as np
import pytest

from sifter.sources import sky
from sifter.sources.localising import localise
from sifter.sources.looks import Beam, Sighting, gather_looks

WIDTH_DEG = 0.1
SKY_DEG_PER_S = 360 / 86164


def snr_in(beam, source, peak, is_drifting=False):
    times_s = np.linspace(-0.5, 0.5, 41) * beam.duration_s * is_drifting
    pointed = sky.unit_vectors(beam.ra_deg + SKY_DEG_PER_S * times_s, np.full(41, beam.dec_deg))
    return peak * np.mean(0.5 ** ((2 * sky.separation_deg(pointed, sky.unit_vectors(*source)) / WIDTH_DEG) ** 2))


def tiling(ra_deg=100.0, dec_deg=30.0, mjd=60000.0):
    steps = [(east, north) for east in range(-3, 4) for north in range(-3, 4)]
    offsets = 0.8 * WIDTH_DEG * np.array(steps) / [np.cos(np.radians(dec_deg)), 1]
    return [Beam(mjd, 600, (ra_deg + x) % 360, dec_deg + y, n, 1400) for n, (x, y) in enumerate(offsets)]


def drift_scan():
    return [
        Beam(60000 + 20 * step / 86400, 40, 100 + 20 * step * SKY_DEG_PER_S, 30 + 0.07 * (n - 2), n, 1400)
        for step in range(-8, 9)
        for n in range(5)
    ]


def locate(beams, snrs, width_deg=WIDTH_DEG, is_known=True):
    sightings = [Sighting(beam, snr) for beam, snr in zip(beams, snrs, strict=True) if snr is None or snr > 8]
    return localise(gather_looks(sightings, lambda start, end: beams), width_deg, is_known)


def misses(found, source):
    east_deg = ((found.ra_deg - source[0] + 180) % 360 - 180) * np.cos(np.radians(source[1]))
    return np.array([east_deg, found.dec_deg - source[1]])


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("is_drifting", [False, True])
def test_the_errors_are_honest_and_far_less_than_the_beam(is_drifting, is_known):
    rng, beams, pulls, errors = np.random.default_rng(3), drift_scan() if is_drifting else tiling(), [], []
    for _ in range(50):
        source, peak = (100 + rng.uniform(-0.1, 0.1), 30 + rng.uniform(-0.1, 0.1)), rng.uniform(35, 120)
        snrs = [snr_in(beam, source, peak, is_drifting) * rng.lognormal(0, 0.15) + rng.normal() for beam in beams]
        found = locate(beams, snrs, WIDTH_DEG if is_known else 4 * WIDTH_DEG, is_known)
        pulls.append(misses(found, source) / [found.east_error_deg, found.north_error_deg])
        errors.append(found.error_deg)
    assert 0.6 < np.mean(np.abs(pulls) < 1) < 0.9
    assert np.mean(np.abs(pulls) < 3) > 0.97
    assert np.median(errors) < WIDTH_DEG / 8


@pytest.mark.parametrize(("ra_deg", "dec_deg"), [(0.0, -0.02), (200.0, 85.0)])
def test_the_edges_of_the_coordinates_do_no_harm(ra_deg, dec_deg):
    beams, source = tiling(ra_deg, dec_deg), (ra_deg - 0.02, dec_deg + 0.03)
    found = locate(beams, [snr_in(beam, source, 80) for beam in beams])
    assert np.hypot(*misses(found, source)) < found.error_deg < WIDTH_DEG / 10
    assert 0 <= found.ra_deg < 360


def test_one_pointing_gives_its_beam_however_often_it_is_repeated():
    beams = [Beam(60000 + day, 600, 100, 30, None, 1400) for day in range(5)]
    once, often = locate(beams[:1], [20]), locate(beams, [20, 9, 40, 15, 0])
    assert (once.ra_deg, once.dec_deg) == pytest.approx((100, 30))
    assert once.north_error_deg == pytest.approx(WIDTH_DEG / 2.355, rel=0.02)
    assert often.error_deg == pytest.approx(once.error_deg)


def test_a_beam_that_saw_nothing_pushes_the_source_away_but_one_that_saw_a_harmonic_does_not():
    beams = [Beam(60000, 600, 100, 30 + north_deg, n, 1400) for n, north_deg in enumerate((0, 0.06))]
    assert locate(beams, [30, 0]).dec_deg < 29.99
    assert locate(beams, [30, None]).dec_deg == pytest.approx(30)
    in_another_band = [beams[0], beams[1]._replace(centre_mhz=350)]
    assert locate(in_another_band, [30, 0]).dec_deg == pytest.approx(30)


def test_scintillation_between_nights_is_not_taken_for_a_direction():
    beams, source = [*tiling(), *tiling(100.04, 30.04, 60001.0)], (100.01, 29.98)
    found = locate(beams, [snr_in(beam, source, 150 if beam.mjd > 60000 else 40) for beam in beams])
    assert np.hypot(*misses(found, source)) < found.error_deg < WIDTH_DEG / 10


def test_a_far_sidelobe_is_left_out():
    beams = [Beam(60000, 600, 100, 30 + north_deg, n, 1400) for n, north_deg in enumerate((0, 2))]
    found = locate(beams, [300, 12])
    assert (found.dec_deg, found.seen) == (pytest.approx(30), 1)
