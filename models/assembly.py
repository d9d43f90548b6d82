"""Everything in a bundle that is fitted after the networks: fusion, references and the merge."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from sifter.base.arrays import Bools, Floats
from sifter.clustering.fusion import two_views
from sifter.clustering.votes import References, VoteSettings
from sifter.models.examples import Examples
from sifter.models.fusion import fit_fusion
from sifter.models.presets import Preset
from sifter.pipeline import stages
from sifter.scoring.bundle import Bundle
from sifter.scoring.inference import Network
from sifter.scoring.verdicts import MergeSettings, log_odds, probability

_MAX_WINDOW_EFFECT = 0.19  # The most by which a candidate's company may move its score.
# On simulated folds the vote adds next to nothing to the CNN, but on real ones it holds back some of its mistakes.
_LEAST_VOTE_WEIGHT = 0.2
_RIDGE = 0.05  # This penalty keeps the weights finite when the held-out examples separate perfectly.


def assemble(
    cnn: Network | None, encoder: Network | None, fitting: Examples, held_out: Examples, preset: Preset, seed: int
) -> Bundle:
    """`fitting` is in random order. `held_out` calibrates the merge, so nothing else may have learnt from it."""
    views = two_views(fitting.records, encoder, preset.fusion.statistics)
    fusion = fit_fusion(*views, fitting.is_pulsar, preset.fusion, seed)
    rows = np.flatnonzero(fitting.is_pulsar | preset.fusion.nonpulsar_references)[: preset.fusion.references]
    bundle = Bundle(
        cnn=cnn,
        encoder=encoder,
        fused_statistics=preset.fusion.statistics,
        fusion=fusion,
        references=References(fusion.apply(np.hstack(views)[rows]), fitting.is_pulsar[rows]),
        clustering=preset.clustering,
        voting=preset.voting,
        merging=MergeSettings(0.5, 0.5, 0.0) if cnn else MergeSettings(0.0, 1.0, 0.0),
        unit_size=preset.unit_size,
    )
    if preset.prior_odds is None:
        return bundle
    first, second = stages.vote_on_all(bundle, stages.fuse(bundle, held_out.records))
    cluster_score = (first["score"] + second["score"]) / 2
    branches = np.column_stack([np.nan_to_num(stages.score(bundle, held_out.records)), log_odds(cluster_score)])
    merging = fit_merge(branches, held_out.is_pulsar, preset.prior_odds, preset.voting)
    return replace(bundle, merging=merging if cnn else replace(merging, cnn_weight=0.0))


def fit_merge(branches: Floats, is_pulsar: Bools, prior_odds: float, voting: VoteSettings) -> MergeSettings:
    """Logistic regression on the two branches' log-odds, with the vote's weight bounded so that windows sway little.

    It is fitted at even odds, where both classes tell most, and then moved to `prior_odds`.
    """
    inputs = np.column_stack([branches, np.ones(len(is_pulsar))])
    weights = np.where(is_pulsar, 0.5 / is_pulsar.mean(), 0.5 / (~is_pulsar).mean())

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        odds, slopes = inputs @ coefficients, coefficients * [1, 1, 0]
        value = weights @ (np.logaddexp(0, odds) - is_pulsar * odds) + _RIDGE * slopes @ slopes
        return float(value), (weights * (probability(odds) - is_pulsar)) @ inputs + 2 * _RIDGE * slopes

    # A probability moves by at most a quarter of its log-odds, and the vote's odds by `mate_weight` each way.
    swayable = voting.voters is not None and voting.mate_weight > 1
    limit = 4 * _MAX_WINDOW_EFFECT / (2 * math.log(voting.mate_weight)) if swayable else None
    bounds = [(0, None), (_LEAST_VOTE_WEIGHT, limit), (None, None)]
    fit = minimize(loss, [1.0, _LEAST_VOTE_WEIGHT, 0.0], jac=True, bounds=bounds, tol=1e-12)
    cnn_weight, cluster_weight, bias = map(float, fit.x)
    return MergeSettings(cnn_weight, cluster_weight, bias + math.log(prior_odds))
