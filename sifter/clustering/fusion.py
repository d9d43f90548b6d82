"""Place candidates in the fused space."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from sifter.base.arrays import Floats, Records

# Lyon's eight features as they are, as in the paper; compressed by asinh; or that and the reduction's evidence.
Statistics = Literal["features", "compressed", "evidence"]


def two_views(
    records: Records, encoder: Callable[[Records], Floats] | None, statistics: Statistics
) -> tuple[Floats, Floats]:
    """The statistics and the auto-encoder's code. A table has no images: its views are the profile and the DM curve."""
    features = records["features"].astype(np.float64)
    if statistics != "features":
        features = np.arcsinh(features)
    if encoder is None:
        return features[:, :4], features[:, 4:]
    return np.hstack([features, records["evidence"]]) if statistics == "evidence" else features, encoder(records)


class Fusion(NamedTuple):
    """A fitted DCA, with the scalings before and after it, as one affine map of the two views side by side."""

    mean: Floats  # (columns,)
    weights: Floats  # (columns, dimensions)

    def apply(self, views: Floats) -> Floats:
        # Not a matrix product, whose order of summing can depend on the number of rows.
        points: Floats = np.einsum("ij,kj->ik", views - self.mean, np.ascontiguousarray(self.weights.T))
        return points.astype(np.float32)
