"""Place candidates in the fused space."""

from typing import NamedTuple

import numpy as np

from sifter.arrays import Floats, Records


def statistics_view(records: Records, with_evidence: bool) -> Floats:
    """DCA's first view: Lyon's eight features as in the paper, or those, compressed, with the reduction's evidence."""
    features = records["features"].astype(np.float64)
    return np.hstack([np.arcsinh(features), records["evidence"]]) if with_evidence else features


class Fusion(NamedTuple):
    """A fitted DCA, with the scalings before and after it, as one affine map of the two views side by side."""

    mean: Floats  # (columns,)
    weights: Floats  # (columns, dimensions)

    def apply(self, views: Floats) -> Floats:
        # Not a matrix product, whose order of summing can depend on the number of rows.
        points: Floats = np.einsum("ij,kj->ik", views - self.mean, np.ascontiguousarray(self.weights.T))
        return points.astype(np.float32)
