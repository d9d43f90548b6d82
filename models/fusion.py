"""Fit the fused space: scale the two views, fuse them by DCA, and keep the directions that best part the classes."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from sifter.base.arrays import Bools, Floats, Ints
from sifter.clustering.estimators import DCA
from sifter.clustering.fusion import Fusion
from sifter.models.presets import FusionPreset

_LEAST_SUBCLASS = 20  # Examples in a sub-class, on average.
_LABEL_SPREAD = 5.0  # The first dimension's deviation; within a sub-class the others have 1.


def fit_fusion(statistics: Floats, codes: Floats, is_pulsar: Bools, preset: FusionPreset, seed: int) -> Fusion:
    views = np.hstack([statistics, codes]).astype(np.float64)
    scaler = StandardScaler().fit(views)
    scaled, split = scaler.transform(views), statistics.shape[1]
    classes = find_subclasses(scaled[:, :split], is_pulsar, preset.subclasses, seed)
    if preset.dimensions is None:
        weights = DCA(split).fit(scaled, classes).weights_
        weights = weights / (scaled @ weights).std(axis=0)  # Eq. 5's scale shrinks as the examples grow.
    else:
        weights = DCA(split, fusion="concatenate", whiten=True).fit(scaled, classes).weights_
        whitening = LinearDiscriminantAnalysis().fit(scaled @ weights, classes).scalings_
        weights = weights @ whitening
        # Those directions part the sub-classes. The first dimension is the one that parts pulsars from the rest.
        direction = LogisticRegression(max_iter=1000).fit(scaled @ weights, is_pulsar).coef_[0]
        direction *= _LABEL_SPREAD / (scaled @ weights @ direction).std()
        weights = np.column_stack([weights @ direction, weights[:, : preset.dimensions - 1]])
    return Fusion(scaler.mean_, weights / scaler.scale_[:, None])


def find_subclasses(points: Floats, is_pulsar: Bools, counts: tuple[int, int], seed: int) -> Ints:
    """Split non-pulsars and pulsars each by k-means: with two classes DCA has only one dimension."""
    classes = np.zeros(len(points), np.int64)
    for rows, count, first in ((~is_pulsar, counts[0], 0), (is_pulsar, counts[1], counts[0])):
        clusters = max(1, min(count, rows.sum() // _LEAST_SUBCLASS))
        classes[rows] = first + KMeans(clusters, n_init=1, random_state=seed).fit_predict(points[rows])
    return classes
