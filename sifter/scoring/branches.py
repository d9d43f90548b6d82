"""What each of the model's two branches makes of records. Each result depends on its own row alone."""

import numpy as np

from sifter.base.arrays import Floats, Records
from sifter.clustering.fusion import two_views
from sifter.scoring.bundle import Bundle


def score(bundle: Bundle, records: Records) -> Floats:
    """(records,) the CNN's log-odds that each is a pulsar; NaN for the rows of a feature table."""
    bundle.check_kind(records)
    return bundle.cnn(records)[:, 0] if bundle.cnn else np.full(len(records), np.nan, np.float32)


def fuse(bundle: Bundle, records: Records) -> Floats:
    """(records, dimensions) points in the fused space."""
    bundle.check_kind(records)
    return bundle.fusion.apply(np.hstack(two_views(records, bundle.encoder, bundle.fused_statistics)))
