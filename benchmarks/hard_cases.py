"""Pulsars made hard by changing real cubes. This shares no code with the simulator that the model is trained on."""

import csv

import numpy as np

from sifter.formats.cube import Cube, sum_planes
from sifter.formats.files import Reader
from sifter.reduction.record import reduce_as_filed

SECONDS_PER_DM = 4148.808  # The delay at 1 MHz.
BRIGHT_SNR = (15, 50)


def load_real(data):
    """The bright real pulsars, and the real non-pulsars, as pairs of a fold and its aligned cube."""
    pulsars, backgrounds = [], []
    with open(data / "labels.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["path"].endswith(".pfd")]
    for row in rows:
        fold = Reader().read(str(data / row["path"]))[1]
        profiles, later, earlier = fold.cube
        if min(profiles.shape) < 16:
            continue
        cube = rotate(profiles - profiles.mean(axis=2, keepdims=True), (later[:, None] - earlier) / profiles.shape[2])
        if row["label"] == "nonpulsar" and profiles.shape[2] >= 50:
            backgrounds.append((fold, cube))
        elif row["label"] == "pulsar" and reduce_as_filed(fold)["snr"][0] >= BRIGHT_SNR[0]:
            pulsars.append((fold, cube))
    return pulsars, backgrounds


def rotate(cube, turns):
    """Each profile moved later by the nearest whole number of bins."""
    bins = cube.shape[2]
    steps = np.rint(np.broadcast_to(turns, cube.shape[:2]) * bins).astype(int)
    return np.take_along_axis(cube, (np.arange(bins) - steps[..., None]) % bins, axis=2)


def as_fold(fold, cube, **header):
    cube = Cube(np.ascontiguousarray(cube), np.zeros(cube.shape[0]), np.zeros(cube.shape[1]))
    time_phase, freq_phase = sum_planes(cube)
    return fold._replace(header=fold.header._replace(**header), time_phase=time_phase, freq_phase=freq_phase, cube=cube)


def times(cube):
    return ((np.arange(len(cube)) + 0.5) / len(cube))[:, None]


def delays(fold):
    """Each sub-band's share of the sweep, and the sweep in seconds at a DM of 1."""
    seconds = SECONDS_PER_DM * (fold.band_mhz**-2.0 - fold.band_mhz[-1] ** -2.0)
    return seconds / seconds[0], seconds[0]


def signed(rng, low, high):
    return rng.uniform(low, high) * rng.choice([-1, 1])


def noise_levels(cube):
    return np.median(cube.std(axis=2), axis=0)[:, None]


def inject(rng, real, snr, *, gains=1.0, turns=0.0, width=None, pulses=1, **header):
    """A Gaussian pulse in a real background, whose own signal is scattered by rotating each sub-integration at random.

    `snr` is a matched filter's, on the aligned pulse, against the noise that the background has in each harmonic.
    """
    fold, cube = real[1][rng.integers(len(real[1]))]
    cube = rotate(cube, rng.random((len(cube), 1)))
    bins, levels = cube.shape[2], noise_levels(cube)
    width = width or np.exp(rng.uniform(np.log(0.02), np.log(0.15)))
    harmonics = np.arange(bins // 2 + 1)
    shape = np.exp(-2 * (np.pi * width / 2.355 * harmonics / pulses) ** 2) * (harmonics % pulses == 0) * (harmonics > 0)
    gains = np.broadcast_to(gains(cube) if callable(gains) else gains, cube.shape[:2]) * (cube.std(axis=2) > 0)
    rows = np.fft.rfft((cube / np.where(levels > 0, levels, 1)).sum(axis=1))
    noise = np.sum(np.abs(rows) ** 2, axis=0) + 1e-30
    height = snr / np.sqrt(2 * np.sum((gains.sum() * shape) ** 2 / noise))
    turns = np.broadcast_to(turns(fold, cube) if callable(turns) else turns, cube.shape[:2]) + rng.random()
    spectra = height * gains[..., None] * shape * np.exp(-2j * np.pi * harmonics * turns[..., None])
    if not header:  # The sweep is well resolved, as it is for most pulsars.
        period_s, dm = np.exp(rng.uniform(np.log([0.003, 15]), np.log([1, 300])))
        header = {"period_s": min(period_s, dm * delays(fold)[1] / (4 * width)), "dm": dm}
    return as_fold(fold, cube + levels * np.fft.irfft(spectra, bins), **header)


def bright(rng):
    return rng.uniform(*BRIGHT_SNR)


def moved(turns):
    """A real pulsar whose profiles are moved by `turns(rng, fold, cube)`."""

    def make(rng, real):
        fold, cube = real[0][rng.integers(len(real[0]))]
        return as_fold(fold, rotate(cube, turns(rng, fold, cube)))

    return make


def drift(low, high):
    return lambda rng, fold, cube: signed(rng, low, high) * times(cube)


def sweep(low, high):
    def turns(rng, fold, cube):
        share, seconds = delays(fold)
        most_negative = -0.8 * fold.header.dm * seconds / fold.header.period_s  # The true DM stays above 0.
        size = signed(rng, low, high)
        return share * (size if size > most_negative else -size)

    return turns


def both(low, high):
    return lambda *case: drift(low, high)(*case) + sweep(low, high)(*case)


def sinusoid(rng, fold, cube):
    return rng.uniform(0.1, 0.2) * np.sin(2 * np.pi * (rng.uniform(0.7, 2.2) * times(cube) + rng.random()))


def cubic(rng, real):
    size = signed(rng, 0.2, 0.6)
    return inject(rng, real, bright(rng), turns=lambda fold, cube: size * (2 * times(cube) - 1) ** 3)


def unresolved(at_dm_0):
    def make(rng, real):
        background = real[1][rng.integers(len(real[1]))]
        share, seconds = delays(background[0])
        width, dm = rng.uniform(0.02, 0.08), rng.uniform(3, 30)
        turns = width * rng.uniform(0.1, 1)
        header = {"period_s": dm * seconds / turns, "dm": 0.0 if at_dm_0 else dm}
        return inject(rng, (None, [background]), bright(rng), turns=turns * share * at_dm_0, width=width, **header)

    return make


def under_interference(rng, real):
    fold, cube = real[0][rng.integers(len(real[0]))]
    (subints, subbands, bins), levels, cube = cube.shape, noise_levels(cube), cube.copy()
    phases, (share, seconds) = np.arange(bins) / bins, delays(fold)
    lags = -share * fold.header.dm * seconds / fold.header.period_s  # Dedispersion shears what was not dispersed.
    for i in rng.integers(subints, size=rng.integers(1, 5)):
        offsets = (phases - rng.random() - lags[:, None] + 0.5) % 1 - 0.5
        cube[i] += levels * rng.uniform(5, 60) * np.exp(-0.5 * (offsets / rng.uniform(0.01, 0.05)) ** 2)
    for j in rng.integers(subbands, size=rng.integers(1, 4)):
        wander = rng.random() + rng.choice([0, 1]) * rng.random((subints, 1))
        cube[:, j] += levels[j] * np.exp(rng.uniform(0, 3)) * np.sin(2 * np.pi * (rng.integers(1, 6) * phases + wander))
    return as_fold(fold, cube)


def in_part(axis, share, inside=True):
    def make(rng, real):
        start = rng.uniform(0, 1 - share)

        def gains(cube):
            places = (np.arange(cube.shape[axis]) + 0.5) / cube.shape[axis]
            return np.expand_dims(((places >= start) & (places < start + share)) == inside, 1 - axis)

        return inject(rng, real, bright(rng), gains=gains)

    return make


KINDS = {
    "Slow, with a sweep under the pulse's width": unresolved(at_dm_0=False),
    "The same, with a best DM of 0": unresolved(at_dm_0=True),
    "On an orbit's sinusoid": moved(sinusoid),
    "On a cubic track": cubic,
    "Period off by 0.2 to 0.5 turn": moved(drift(0.2, 0.5)),
    "Period off by 0.5 to 2 turns": moved(drift(0.5, 2)),
    "DM off by 0.2 to 0.5 turn": moved(sweep(0.2, 0.5)),
    "DM off by 0.5 to 2 turns": moved(sweep(0.5, 2)),
    "Both off by 0.2 to 1.5 turns": moved(both(0.2, 1.5)),
    "Under bursts and narrow-band tones": under_interference,
    "In a fifth of the band": in_part(1, 1 / 5),
    "In a sixth of the sub-integrations": in_part(0, 1 / 6),
    "Eclipsed": in_part(0, 0.4, inside=False),
    "Folded at 3 to 11 times the period": lambda rng, real: inject(
        rng, real, bright(rng), pulses=int(rng.integers(3, 12)), width=rng.uniform(0.05, 0.2)
    ),
}
