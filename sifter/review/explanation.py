"""Put into words what is known of a candidate, and why it got its verdict."""

import math
from typing import NamedTuple

from sifter.pipeline.records import Recovered
from sifter.reduction.record import EVIDENCE
from sifter.scoring.verdicts import Reason
from sifter.sources.naming import Match
from sifter.store.candidates import Stored

_REVIEW = "For review: {}. That is too low to accept, but"
_BRIGHT_REJECT = "Rejected: {}. It is bright, but"
_EXPLANATIONS = {
    Reason.TIME_SERIES: "For review: {}. That would be accepted, but a time series cannot show that it is dispersed.",
    Reason.UNRESOLVED: "For review: {}. That would be accepted, but the fold cannot tell its DM from 0.",
    Reason.HIGH_SCORE: "Accepted: {}.",
    Reason.BOTH_SURE: f"{_REVIEW} the CNN and the clustering would take it for a pulsar.",
    Reason.CNN_SURE: f"{_REVIEW} the CNN would take it for a pulsar.",
    Reason.CLUSTERING_SURE: f"{_REVIEW} the clustering would take it for a pulsar.",
    Reason.AMONG_PULSARS: f"{_REVIEW} it is bright and clusters with pulsars, as a kind that the CNN never saw would.",
    Reason.OUTLIER: f"{_REVIEW} it is a significant outlier.",
    Reason.UNDISPERSED: f"{_BRIGHT_REJECT} it is not dispersed, so it is from the Earth.",
    Reason.NARROW_BAND: f"{_BRIGHT_REJECT} it is in too little of the band for a pulsar.",
    Reason.BRIEF: f"{_BRIGHT_REJECT} it is in too little of the observation for a pulsar.",
    Reason.NO_PULSE: f"{_BRIGHT_REJECT} it has neither a pulse's shape nor a clear dispersion.",
    Reason.WANDERING: f"{_BRIGHT_REJECT} it has no clear dispersion, and its period changes faster than any orbit's.",
    Reason.BRIGHT_DISPERSED: f"{_REVIEW} it is bright and dispersed, and nothing marks it as interference.",
    Reason.BRIGHT_UNRESOLVED: f"{_REVIEW} it is a steady, broadband pulse, and the fold cannot tell its DM from 0.",
    Reason.LOW_SCORE: "Rejected: {}. Neither branch is sure enough to ask for a review.",
}
_RAW_SCORES = "The branches' scores are raw, as an earlier release stored them, so they read higher."


class Finding(NamedTuple):
    name: str
    text: str
    in_favour: bool | None  # Whether it speaks for a pulsar; None if it says little either way.


def why(candidate: Stored) -> str:
    """The stored reason for the verdict, with the scores, as a sentence."""
    cnn, vote = candidate.cnn_score, candidate.cluster_score
    scores = f"the CNN scores it {cnn:.2f} and" if cnn is not None else "with no fold for the CNN,"
    scores += f" the clustering's vote is {vote:.2f}, for a score of {candidate.score:.2f}"
    sentence = _EXPLANATIONS[Reason(candidate.verdict_reason)].format(scores)
    return sentence if candidate.shared_footing else f"{sentence} {_RAW_SCORES}"


def findings(recovered: Recovered) -> list[Finding]:
    """The measurements that both branches are given, of those that a person would check in the plot."""
    record = recovered.records[0]
    evidence = dict(zip(EVIDENCE, record["evidence"].tolist(), strict=True))
    snr, duty = float(record["snr"]), float(record["duty_cycle"])
    found = [
        Finding("Strength", f"S/N {snr:.1f}" + (", which searched noise reaches" if snr < 8 else ""), _side(snr, 7, 8)),
        Finding("Pulse", f"{duty:.0%} of a turn wide", _side(-duty, -0.45, -0.2)),
    ]
    for name, axis, whole in (("Persistence", "time", "observation"), ("Bandwidth", "band", "band")):
        if evidence[f"has_{axis}"]:
            share = max(evidence[f"{axis}_participation"], 0)
            found.append(Finding(name, f"spread over {share:.0%} of the {whole}", _side(share, 0.25, 0.5)))
    if not evidence["has_band"]:
        return [*found, Finding("Dispersion", "cannot be tested with one sub-band", None)]
    gain, sweep = math.sinh(evidence["gain_over_dm_0"]), math.expm1(evidence["sweep_widths"])
    if sweep < 1:
        return [*found, Finding("Dispersion", "the sweep is under a pulse width, so it may be DM 0", None)]
    text = f"beats DM 0 by {gain:.1f} sigma" if gain > 0 else "stronger at DM 0"
    return [*found, Finding("Dispersion", text, _side(gain, 2, 4))]


def company(candidate: Stored, mates: int, passed: int) -> Finding:
    if candidate.outlier:
        return Finding("Cluster", "an outlier: like nothing else near it in the night", None)
    if not mates:
        return Finding("Cluster", "shared with no other candidate", None)
    return Finding("Cluster", f"shared with {mates:,} more, {passed:,} of them passed", _side(passed / mates, 0.1, 0.5))


def _side(value: float, against_below: float, for_above: float) -> bool | None:
    return None if against_below <= value <= for_above else value > for_above


def describe_match(match: Match) -> str:
    parts = [
        f"period ratio {match.period_ratio}, off by {match.period_offset:+.1e}",
        "no DM to compare" if match.dm_offset is None else f"DM {match.dm_offset:+.2f}",
        "no position to compare" if match.separation_deg is None else f"{match.separation_deg:.2f}° away",
        f"chance of coincidence {match.chance:.1e}",
    ]
    return "; ".join(parts)
