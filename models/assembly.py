"""Everything in a bundle that is fitted after the networks: fusion, references and the merge."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from sifter import stages
from sifter.arrays import Bools, Floats
from sifter.bundle import Bundle
from sifter.clustering.fusion import statistics_view
from sifter.clustering.votes import References, VoteSettings
from sifter.inference import Network
from sifter.models.examples import Examples
from sifter.models.fusion import fit_fusion
from sifter.models.presets import Preset
from sifter.verdicts import MergeSettings, log_odds, probability

# The score is the probability of a pulsar at these prior odds: one candidate in 10,000 is a pulsar, and missing
# one is taken to cost as much as 1,000 needless reviews. So a score of 0.5 is where a look pays.
PRIOR_ODDS = 0.1
_MAX_WINDOW_EFFECT = 0.19  # The most by which a candidate's company may move its score.


def assemble(
    cnn: Network, encoder: Network, fitting: Examples, held_out: Examples, preset: Preset, seed: int
) -> Bundle:
    """`held_out` calibrates the merge, so the networks must not have seen it."""
    with_evidence = preset.fusion.with_evidence
    statistics, codes = statistics_view(fitting.records, with_evidence), encoder(fitting.records)
    fusion = fit_fusion(statistics, codes, fitting.is_pulsar, preset.fusion, seed)
    points = fusion.apply(np.hstack([statistics, codes]))
    bundle = Bundle(
        cnn=cnn,
        encoder=encoder,
        fuses_evidence=with_evidence,
        fusion=fusion,
        references=choose_references(points, fitting.is_pulsar, preset.fusion.references, seed),
        clustering=preset.clustering,
        voting=preset.voting,
        merging=MergeSettings(1.0, 0.0, 0.0),
        unit_size=preset.unit_size,
    )
    cluster_score = stages.judge(bundle, held_out.records)["cluster_score"]
    merging = fit_merge(stages.score(bundle, held_out.records), cluster_score, held_out.is_pulsar, preset.voting)
    return replace(bundle, merging=merging)


def choose_references(points: Floats, is_pulsar: Bools, counts: tuple[int, int], seed: int) -> References:
    order = np.random.default_rng(seed).permutation(len(points))
    rows = np.append(order[~is_pulsar[order]][: counts[0]], order[is_pulsar[order]][: counts[1]])
    return References(points[rows], is_pulsar[rows])


def fit_merge(cnn_log_odds: Floats, cluster_score: Floats, is_pulsar: Bools, voting: VoteSettings) -> MergeSettings:
    """Logistic regression at `PRIOR_ODDS`, with the clustering's weight bounded so that windows cannot sway a score."""
    inputs = np.column_stack([cnn_log_odds, log_odds(cluster_score), np.ones(len(is_pulsar))])
    weights = np.where(is_pulsar, PRIOR_ODDS / is_pulsar.sum(), 1 / (~is_pulsar).sum())

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        odds = inputs @ coefficients
        value = weights @ (np.logaddexp(0, odds) - is_pulsar * odds)
        return float(value), (weights * (probability(odds) - is_pulsar)) @ inputs

    # A probability moves by at most a quarter of its log-odds, and the vote's odds by `mate_weight` each way.
    swayable = voting.voters is not None and voting.mate_weight > 1
    limit = 4 * _MAX_WINDOW_EFFECT / (2 * math.log(voting.mate_weight)) if swayable else None
    fit = minimize(loss, [1.0, 0.0, 0.0], jac=True, bounds=[(0, None), (0, limit), (None, None)], tol=1e-12)
    return MergeSettings(*map(float, fit.x))
