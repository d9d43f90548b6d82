"""One window of the paper's size and settings, against the equations in plain NumPy and SciPy."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from sifter.clustering.hybrid import cluster
from sifter.models.presets import PRESETS

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from direct_equations import direct_clustering


def fastest(work):
    times = []
    for _ in range(4):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return min(times), result


def compare(dimensions):
    paper = PRESETS["paper"]
    count, settings = paper.fusion.references + 2 * paper.unit_size, replace(paper.clustering, outlier_density=-np.inf)
    points = make_blobs(count, dimensions, centers=12, cluster_std=0.04, center_box=(-0.5, 0.5), random_state=0)[0]
    if dimensions > 2:  # In more dimensions all points lie apart, and the paper's threshold would make each a centre.
        settings = replace(settings, centre_distance=0.25)
    ours_s, ours = fastest(lambda: cluster(points, settings))
    direct_s, (rho, _, labels) = fastest(
        lambda: direct_clustering(points, settings.neighbours, settings.centre_distance, ours.iterations)
    )
    if not np.allclose(ours.density, rho, rtol=1e-3) or adjusted_rand_score(labels, ours.labels) < 0.99:
        sys.exit("the two disagree")
    print(
        f"{count:,} points in {dimensions} dimensions, {len(ours.centres)} clusters: {1e3 * ours_s:.0f} ms "
        f"against {1e3 * direct_s:.0f} ms, {direct_s / ours_s:.1f} times faster"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        compare(2)  # As the paper's fused space has.
        compare(8)  # As ours has.
