"""Random values of the kinds that every part of the simulator needs."""

from typing import TypeVar

import numpy as np
from numpy.random import Generator

from sifter.base.arrays import Floats, Spectra

Option = TypeVar("Option")


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def pick(rng: Generator, *options: Option) -> Option:
    return options[int(rng.random() * len(options))]


def complex_noise(rng: Generator, *shape: int) -> Spectra:
    """Circular Gaussian values of unit variance."""
    return rng.normal(0, 0.5**0.5, (*shape, 2)).view(np.complex128)[..., 0]


def smooth_noise(rng: Generator, count: int, length: float) -> Floats:
    """Gaussian values of unit variance, correlated over about `length` of them."""
    reach = int(2 * length) + 1
    kernel = np.exp(-((np.arange(-reach, reach + 1) / length) ** 2))
    smooth: Floats = np.convolve(rng.standard_normal(count + 2 * reach), kernel, "valid") / np.sqrt(kernel @ kernel)
    return smooth


def smooth_gain(rng: Generator, count: int, length: float, variation: float) -> Floats:
    """Positive values about 1, whose logarithm is smooth noise with a deviation of `variation`."""
    gain: Floats = np.exp(smooth_noise(rng, count, length) * variation)
    return gain


def stretch(rng: Generator, count: int, share: float) -> Floats:
    """(count,) ones over one random run of that share of the rows, at least one; zeros elsewhere."""
    length = max(1, round(share * count))
    start = rng.integers(count - length + 1)
    rows = np.zeros(count)
    rows[start : start + length] = 1
    return rows
