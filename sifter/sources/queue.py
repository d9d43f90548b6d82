"""From detections to the review queue: group, name the groups, and rank interference down."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Records
from sifter.sources import grouping, interference
from sifter.sources.birdies import Birdie
from sifter.sources.detections import ONE_PULSE
from sifter.sources.interference import Birdies, Learnt
from sifter.sources.naming import KnownPulsars, Match, format_ratio, known_or_none

NEW, POSSIBLE, INTERFERENCE, KNOWN = "new", "possible", "interference", "known"
_TIERS = {NEW: 0, POSSIBLE: 0, INTERFERENCE: 1, KNOWN: 2}


class Member(NamedTuple):
    number: int  # The candidate's number in the store.
    period_ratio: str | None  # Its period over the source's fundamental.


class Source(NamedTuple):
    """Unknown values are None. The fundamental of a known pulsar is the catalogue's."""

    status: str
    score: float  # This is the highest of its members' scores.
    fundamental_s: float | None
    ra_deg: float | None  # The best member's, after the pointing table.
    dec_deg: float | None
    barycentric: bool  # Whether the best member's barycentric period can be trusted.
    reason: str  # What the birdies say of it.
    members: list[Member]  # The best first, then by S/N.
    matches: list[Match]  # Their ratios are the best member's.


class Queue(NamedTuple):
    sources: list[Source]  # Best first.
    learnt: list[Learnt]


class _Group(NamedTuple):
    members: list[tuple[np.void, Fraction]]  # Each has its period over that of the leader, which is first.
    matches: list[Match]  # These are the leader's matches.


def build_queue(
    passed: Records, rejects: Iterable[Records], known: KnownPulsars, birdies: Mapping[str, Sequence[Birdie]]
) -> Queue:
    """Each passed detection is in one source. A reject is in one only as a source's member, or as a known pulsar.

    The rejects come in batches, of which only a SIGHTING each is kept.
    """
    passed = grouping.brightest_first(passed)
    links = grouping.group(passed)
    leading = np.flatnonzero(links.leader == np.arange(len(passed)))
    leaders = passed[leading]
    matches = known.match(leaders)
    groups = [_Group([], matches.get(row, [])) for row in range(len(leaders))]
    _enrol(groups, passed, links._replace(leader=np.searchsorted(leading, links.leader)))

    seen = [interference.sightings(leaders)]
    for batch in rejects:
        links = grouping.attach(leaders, batch)
        _enrol(groups, batch, links)
        alone = batch[links.leader < 0]
        groups += [_Group([(alone[row].copy(), Fraction(1))], best) for row, best in known.match_rejects(alone).items()]
        seen.append(interference.sightings(alone))
    seen = [np.concatenate(seen)]  # This frees the batches.
    learnt = interference.learn(*seen)

    explainer = Birdies(birdies, learnt)
    ranked = [_to_source(group, explainer) for group in _join_at_birdies(_join_namesakes(groups), explainer)]
    return Queue([source for _, source in sorted(ranked, key=lambda pair: pair[0])], learnt)


def _enrol(groups: list[_Group], detections: Records, links: grouping.Links) -> None:
    rows = np.flatnonzero(links.leader >= 0)
    for detection, leader, numerator, denominator in zip(
        detections[rows], *(c[rows].tolist() for c in links), strict=True
    ):
        groups[leader].members.append((detection, Fraction(numerator, denominator)))


def _merit(detection: np.void) -> tuple[bool, bool, float, bytes]:
    """The least is the best member: the brightest of those with the best verdict."""
    return not detection["accepted"], not detection["passed"], -detection["snr"], detection["id"]


def _join_namesakes(groups: list[_Group]) -> Iterator[_Group]:
    """Groups that are firmly one pulsar become one, however far apart they were seen."""
    named = defaultdict(list)
    for group in groups:
        if group.matches and group.matches[0].firm:
            named[group.matches[0].name].append(group)
        else:
            yield group
    for namesakes in named.values():
        namesakes.sort(key=lambda group: _merit(group.members[0][0]))
        first = Fraction(namesakes[0].matches[0].period_ratio)
        members = [
            (detection, ratio * Fraction(group.matches[0].period_ratio) / first)
            for group in namesakes
            for detection, ratio in group.members
        ]
        yield _Group(members, namesakes[0].matches)


def _join_at_birdies(groups: Iterable[_Group], birdies: Birdies) -> Iterator[_Group]:
    """A learnt birdie needs one look, not hundreds. Whatever is accepted, dispersed or possibly known stays apart."""
    alike: dict[Learnt, list[tuple[np.void, Fraction]]] = defaultdict(list)
    for group in groups:
        is_plain = not group.matches and not any(d["accepted"] or d["dispersed"] for d, _ in group.members)
        learnt = birdies.learnt_at(group.members[0][0]) if is_plain else None
        if learnt:
            alike[learnt] += group.members
        else:
            yield group
    yield from (_Group(members, []) for members in alike.values())


def _to_source(group: _Group, birdies: Birdies) -> tuple[tuple[object, ...], Source]:
    """The key that ranks a group, and the group as a source."""
    leader = group.members[0][0]
    members = sorted(group.members, key=lambda member: _merit(member[0]))
    best, best_ratio = members[0]
    members[1:] = sorted(members[1:], key=lambda member: _merit(member[0])[2:])
    is_known = bool(group.matches) and group.matches[0].firm
    fundamental = 1 / Fraction(group.matches[0].period_ratio) if is_known else _fundamental(group)
    demoted, reason = birdies.explain(best)
    status = KNOWN if is_known else INTERFERENCE if demoted else POSSIBLE if group.matches else NEW
    fundamental_s = known_or_none(fundamental / leader["frequency_hz"])
    source = Source(
        status,
        max(float(detection["score"]) for detection, _ in members),
        fundamental_s,
        known_or_none(best["ra_deg"]),
        known_or_none(best["dec_deg"]),
        bool(best["barycentric"]),
        reason,
        [Member(int(d["number"]), format_ratio(r / fundamental) if fundamental_s else None) for d, r in members],
        [m._replace(period_ratio=format_ratio(Fraction(m.period_ratio) * best_ratio)) for m in group.matches],
    )
    return (_TIERS[status], -source.score, _merit(best)), source


def _fundamental(group: _Group) -> Fraction:
    """The likely spin period, over the leader's: the longest at which a clear member shows one pulse a turn."""
    leader = group.members[0][0]
    own = Fraction(1, int(leader["pulses"]))
    longer = (
        ratio
        for detection, ratio in group.members
        if detection["passed"] and ratio > 1 and ratio.denominator == 1 and detection["may_repeat"] == ONE_PULSE
    )
    return max(longer, default=own)
