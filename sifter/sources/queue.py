"""From the ledger to the review queue: form the groups, and rank each on all its folds and their company."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Records
from sifter.sources import evidence, grouping, history, interference, joining
from sifter.sources.birdies import Birdie
from sifter.sources.detections import ONE_PULSE
from sifter.sources.history import History
from sifter.sources.interference import Birdies, Learnt
from sifter.sources.joining import ONE, Group, merit
from sifter.sources.ledger import Ledger
from sifter.sources.naming import KnownPulsars, Match, format_ratio, known_or_none

NEW, POSSIBLE, INTERFERENCE, KNOWN = "new", "possible", "interference", "known"
_TIERS = {NEW: 0, POSSIBLE: 0, INTERFERENCE: 1, KNOWN: 2}


class Member(NamedTuple):
    number: int  # The candidate's number in the store.
    period_ratio: str | None  # Its period over the source's fundamental.


class Source(NamedTuple):
    """Unknown values are None. The fundamental of a known pulsar is the catalogue's."""

    status: str
    score: float  # Its best member's score, or what its independent detections earn together if that is more.
    fundamental_s: float | None
    ra_deg: float | None  # The best member's, after the pointing table.
    dec_deg: float | None
    barycentric: bool  # Whether the best member's barycentric period can be trusted.
    reason: str  # What its company says of it.
    evidence: str  # What its folds say together, if that is more than the best of them does.
    binary: bool  # Whether it was joined across a change of period that only an orbit explains.
    members: list[Member]  # The best first, then by S/N.
    matches: list[Match]  # Their ratios are the best member's.
    history: History


class Queue(NamedTuple):
    sources: list[Source]  # Best first.
    learnt: list[Learnt]


class _Company(NamedTuple):
    birdies: Birdies
    echoes: dict[int, int]
    showing: set[int]  # The numbers of the folds that show a signal.


def build_queue(ledger: Ledger, known: KnownPulsars, listed: Mapping[str, Sequence[Birdie]], split: Records) -> Queue:
    """Each passed detection is in one source. The detections in `split` are each a source of their own."""
    pages, detections = ledger.pages.values(), ledger.detections()
    birdies = Birdies(listed, interference.merge(birdie for page in pages for birdie in page.learnt))
    groups = _follow_leaders(detections, ledger.offers(), {n: m for page in pages for n, m in page.matches.items()})
    groups = joining.join_coincidences(groups, (one for page in pages for one in page.coincidences), detections)
    _name([group for group in groups if not (group.leader["passed"] or group.matches)], known)
    groups = joining.join_namesakes(joining.join_binaries(groups, birdies))
    groups = joining.join_floods(joining.join_at_birdies(groups, birdies))

    split_numbers = set(split["number"].tolist())
    for group in groups if split_numbers else ():
        group.members = [member for member in group.members if member[0]["number"] not in split_numbers]
    alone = [Group(fold, [(fold, ONE)]) for fold in split]
    _name(alone, known)

    showing = {n for folds in (detections, split) for n in folds["number"][evidence.shows_signal(folds)].tolist()}
    company = _Company(birdies, {n: count for page in pages for n, count in page.echoes.items()}, showing)
    ranked = [_to_source(group, company) for group in alone]
    for group in groups:
        has_passed = any(fold["passed"] for fold, _ in group.members)
        if has_passed or (group.members and (group.name or group.chance is not None)):
            key, source = _to_source(group, company)
            if has_passed or source.status != INTERFERENCE:  # Faint folds of a birdie need no look.
                ranked.append((key, source))
    return Queue([source for _, source in sorted(ranked, key=lambda pair: pair[0])], list(birdies.learnt))


def _follow_leaders(detections: Records, offers: Records, matches: Mapping[int, list[Match]]) -> list[Group]:
    """A reject that joins no leader is a group of its own only if it is surely a known pulsar."""
    links, numbers = grouping.follow(detections, offers), detections["number"].tolist()
    groups: dict[int, Group] = {}
    for row, (leader, numerator, denominator) in enumerate(zip(*(column.tolist() for column in links), strict=True)):
        if leader < 0 and numbers[row] in matches:
            leader = row
        if leader >= 0:
            if leader not in groups:
                groups[leader] = Group(detections[leader], [], matches.get(numbers[leader], []))
            ratio = ONE if numerator == denominator else Fraction(numerator, denominator)
            groups[leader].members.append((detections[row], ratio))
    return list(groups.values())


def _name(groups: Sequence[Group], known: KnownPulsars) -> None:
    for row, matches in known.match(joining.leaders_of(groups)).items():
        groups[row].matches = matches


def _to_source(group: Group, company: _Company) -> tuple[tuple[object, ...], Source]:
    """The key that ranks a group, and the group as a source."""
    members = sorted(group.members, key=lambda member: (-member[0]["snr"], member[0]["id"]))
    best, best_ratio = members.pop(min(range(len(members)), key=lambda place: merit(members[place][0])))
    members.insert(0, (best, best_ratio))
    folds = [fold for fold, _ in members]
    showing = [fold for fold in folds[1:] if fold["number"] in company.showing]
    detections = history.independent([best, *sorted(showing, key=lambda fold: bool(fold["time_series"]))])

    demoted, reason = _judge_company(group, members, company)
    status = KNOWN if group.name else INTERFERENCE if demoted else POSSIBLE if group.matches else NEW
    score, words = max(float(fold["score"]) for fold in folds), ""
    if len(detections) > 1 and status != INTERFERENCE and (combined := evidence.combined_score(detections)) > score:
        words = f"{len(detections):,} independent detections agree, which lifts its score from {score:.2g}"
        if group.chance is not None:
            words += f"; chance gives {group.chance:.1g} such sets in a store of this size"
        score = combined

    fundamental = 1 / Fraction(group.matches[0].period_ratio) if group.name else _fundamental(group)
    fundamental_s = known_or_none(fundamental / group.leader["frequency_hz"])
    ratios = {ratio: format_ratio(ratio / fundamental) if fundamental_s else None for ratio in {r for _, r in members}}
    source = Source(
        *(status, score, fundamental_s, known_or_none(best["ra_deg"]), known_or_none(best["dec_deg"])),
        *(bool(best["barycentric"]), reason, words, group.binary and status != INTERFERENCE),
        [Member(int(fold["number"]), ratios[ratio]) for fold, ratio in members],
        [m._replace(period_ratio=format_ratio(Fraction(m.period_ratio) * best_ratio)) for m in group.matches],
        history.to_history(detections),
    )
    return (_TIERS[status], -score, merit(best)), source


def _judge_company(group: Group, members: list[tuple[np.void, Fraction]], company: _Company) -> tuple[bool, str]:
    """Whether to rank a source down, and why or why not. The best member comes first."""
    if group.flood:
        return True, group.flood
    passed = [fold for fold, _ in members if fold["passed"]]
    demoted, reason = company.birdies.explain(members[0][0], len(passed))
    if demoted or not passed or any(fold["resolved"] for fold in passed):
        return demoted, reason
    if echoes := max(company.echoes.get(int(fold["number"]), 0) for fold in passed):
        times = "once" if echoes == 1 else f"{echoes:,} times"
        return True, f"its DM cannot be told from 0, and its period is bright {times} far away on the sky"
    if all(fold["time_series"] for fold in passed):
        raw = [fold for fold, ratio in members if not fold["time_series"] and ratio == members[0][1]]
        # A time series adds no independent detection to a fold of the raw data that it was made from.
        if raw and not any(fold["passed"] for fold in history.independent([*raw, *passed])):
            return True, "only its time series passed, and the fold of the raw data was rejected"
    return False, reason


def _fundamental(group: Group) -> Fraction:
    """The likely spin period, over the leader's: the longest at which a clear member shows one pulse a turn."""
    clear = (ratio for fold, ratio in group.members if fold["passed"] and fold["may_repeat"] == ONE_PULSE)
    longer = (ratio for ratio in clear if ratio.denominator == 1 and ratio.numerator > 1)
    return max(longer, default=Fraction(1, int(group.leader["pulses"])))
