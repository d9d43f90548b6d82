"""A Prometheus histogram that takes a whole array at once."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector, CollectorRegistry
from prometheus_client.utils import floatToGoString

from sifter.base.arrays import Floats


class ArrayHistogram(Collector):
    """It has one label, with fixed values, or none."""

    def __init__(
        self,
        name: str,
        documentation: str,
        bounds: Sequence[float],
        registry: CollectorRegistry,
        label: str | None = None,
        values: Sequence[str] = ("",),
    ) -> None:
        self._name, self._documentation, self._labels = name, documentation, [label] if label else []
        self._bounds, self._lock = np.array([*bounds, np.inf]), threading.Lock()
        self._counts = {value: np.zeros(len(self._bounds), np.int64) for value in values}
        self._sums = dict.fromkeys(values, 0.0)
        registry.register(self)

    def observe(self, samples: Floats, value: str = "") -> None:
        """NaN is left out."""
        samples = samples[~np.isnan(samples)]
        counts = np.bincount(np.searchsorted(self._bounds, samples), minlength=len(self._bounds))
        with self._lock:
            self._counts[value] += counts
            self._sums[value] += float(samples.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._documentation, labels=self._labels)
        with self._lock:
            for value, counts in self._counts.items():
                buckets = list(zip(map(floatToGoString, self._bounds), counts.cumsum().tolist(), strict=True))
                family.add_metric([value] if self._labels else [], buckets, self._sums[value])
        yield family
