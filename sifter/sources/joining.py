"""Join groups that are one source, though their leaders do not match: faint sets, binaries, namesakes and floods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from sifter.base.arrays import Bools, Records
from sifter.sources import grouping, neighbours, sky
from sifter.sources.coincidence import WIDEST_SHIFT, compare_dms, period_chance
from sifter.sources.detections import DETECTION, steady_hz
from sifter.sources.evidence import Coincidence
from sifter.sources.interference import FAR_DEG, Birdies, Learnt, background, chance_of_so_many
from sifter.sources.naming import Match

ONE = Fraction(1)
_BINARY_BEAMS, _BINARY_CHANCE = 1.5, 0.02
_FOLDS_COMPARED = 64  # So many of a group's brightest folds must fit the orbit.

_FLOOD_SHARE = 2e-4  # The folds of one interferer agree in frequency to this share, and their own errors.
_FLOOD_DM_SHARE = 0.1  # Its DM is no true dispersion, and so it is only steady to this share.
_FLOOD_CHANCE, _ONE_NIGHT_FLOOD_CHANCE = 1e-5, 1e-3
_FEWEST_PLACES = 3  # Two pulsars may agree by chance, so a flood is seen in at least so many square degrees.
_SIDELOBE_RATIO = 3.0  # A pulsar is at least so many times brighter in the beam than it is from afar.
# So many accepted or dispersed groups at a birdie, if they are this share of its candidates, are the birdie itself.
_FEWEST_IN_FLOOD, _LEAST_FLOOD_SHARE = 4, 0.01


@dataclass(eq=False)
class Group:
    leader: np.void
    members: list[tuple[np.void, Fraction]] = field(default_factory=list)  # Each has its period over the leader's.
    matches: list[Match] = field(default_factory=list)  # These are the leader's matches.
    chance: float | None = None  # That of the least likely coincidence of faint folds among its members.
    binary: bool = False
    flood: str = ""  # Why it is interference, if it is made of groups from all over the sky.

    @property
    def name(self) -> str | None:
        """The pulsar that it firmly is."""
        return self.matches[0].name if self.matches and self.matches[0].firm else None

    def absorb(self, other: "Group", ratio: Fraction = ONE) -> None:
        """Empty the other group into this. `ratio` is its leader's period over this leader's."""
        self.members += other.members if ratio == 1 else [(fold, own * ratio) for fold, own in other.members]
        self.chance = min((chance for chance in (self.chance, other.chance) if chance is not None), default=None)
        self.binary |= other.binary
        if other.name and not self.name and ratio == 1:
            self.matches = other.matches
        other.members = []


def merit(detection: np.void) -> tuple[bool, bool, bool, float, bytes]:
    """The least is the best member: the brightest with the best verdict, and of raw data if there is one."""
    is_series = bool(detection["time_series"])
    return not detection["accepted"], not detection["passed"], is_series, -detection["snr"], detection["id"]


def leaders_of(groups: Sequence[Group]) -> Records:
    return np.frombuffer(b"".join(group.leader.tobytes() for group in groups), DETECTION)


def join_coincidences(groups: list[Group], coincidences: Iterable[Coincidence], detections: Records) -> list[Group]:
    """The folds of each coincidence go together, unless one is another source's harmonic. `detections` has them all."""
    homes = {int(fold["number"]): (group, ratio) for group in groups for fold, ratio in group.members}
    groups = list(groups)
    for numbers, chance in coincidences:
        for fold in detections[np.searchsorted(detections["number"], [n for n in numbers if n not in homes])]:
            groups.append(Group(fold, [(fold, ONE)]))
            homes[int(fold["number"])] = groups[-1], ONE
        if any(homes[number][1] != 1 for number in numbers):
            for group in {homes[number][0] for number in numbers if not homes[number][0].leader["passed"]}:
                if group.chance is None and not group.matches:
                    del homes[int(group.members.pop()[0]["number"])]
            continue
        main, *others = sorted({homes[number][0] for number in numbers}, key=lambda group: merit(group.leader))
        for other in others:
            if not (main.name and other.name and main.name != other.name):
                homes |= {int(fold["number"]): (main, ratio) for fold, ratio in other.members}
                main.absorb(other)
        main.chance = min(chance, chance if main.chance is None else main.chance)
    return _remaining(groups)


def join_binaries(groups: list[Group], birdies: Birdies) -> list[Group]:
    """Groups at one place and DM are one binary if an orbit could have moved the period so far in the time between."""
    leaders = leaders_of(groups)
    rows = np.flatnonzero((leaders["frequency_hz"] > 0) & leaders["located"] & (birdies.find_learnt(leaders) < 0))
    leaders, reach_deg = leaders[rows], _BINARY_BEAMS * leaders["beam_deg"][rows]
    for i, j in neighbours.alike(leaders, leaders, WIDEST_SHIFT, reach_deg):
        agree = (i < j) & _dms_agree(leaders[i], leaders[j])
        for first, second in sorted(zip(i[agree].tolist(), j[agree].tolist(), strict=True)):
            main, other = groups[rows[first]], groups[rows[second]]
            if not (main.members and other.members) or (main.name and other.name) or not _fits_an_orbit(main, other):
                continue
            # In a cluster, every pulsar is at this place and DM, and each had its chance.
            near = neighbours.is_within(leaders["direction"], main.leader["direction"], reach_deg[first])
            rivals = np.count_nonzero(_dms_agree(leaders[near], leaders[first : first + 1])) - 1
            shift = abs(other.leader["frequency_hz"] / main.leader["frequency_hz"] - 1)
            if rivals * period_chance(shift) < _BINARY_CHANCE:
                main.absorb(other)
                main.binary = True
    return _remaining(groups)


def join_namesakes(groups: list[Group]) -> list[Group]:
    """Groups that are firmly one pulsar become one, however far apart they were seen."""
    firsts: dict[str, Group] = {}
    for group in groups:
        if group.name and (first := firsts.setdefault(group.name, group)) is not group:
            first.absorb(group, Fraction(group.matches[0].period_ratio) / Fraction(first.matches[0].period_ratio))
    return _remaining(groups)


def join_at_birdies(groups: list[Group], birdies: Birdies) -> list[Group]:
    """A learnt birdie needs one look, not hundreds. A few that are accepted, dispersed or possibly known stay apart."""
    at_birdie: dict[Learnt, list[Group]] = defaultdict(list)
    for group, row in zip(groups, birdies.find_learnt(leaders_of(groups)).tolist(), strict=True):
        if row >= 0 and not group.name:
            at_birdie[birdies.learnt[row]].append(group)
    for birdie, alike in at_birdie.items():
        plain = [g for g in alike if not (g.matches or any(d["accepted"] or d["dispersed"] for d, _ in g.members))]
        others = set(alike).difference(plain)
        is_flood = len(others) >= max(_FEWEST_IN_FLOOD, _LEAST_FLOOD_SHARE * birdie.candidates)
        is_flood = is_flood and _count_places(others) >= _FEWEST_PLACES  # At one place they may be one pulsar's.
        joining = alike if is_flood else plain
        for group in joining[1:]:
            joining[0].absorb(group)
        if joining:
            joining[0].flood, joining[0].matches = birdie.describe(), []
    return _remaining(groups)


def join_floods(groups: list[Group]) -> list[Group]:
    """One period at one DM, seen from places that are too far apart for a pulsar, is one source."""
    leaders = leaders_of(groups)
    is_unnamed = np.array([not group.name for group in groups], np.bool_)
    rows = np.flatnonzero((leaders["frequency_hz"] > 0) & leaders["located"] & is_unnamed)
    rows = rows[np.argsort(steady_hz(leaders)[rows], kind="stable")]
    leaders, frequency_hz = leaders[rows], steady_hz(leaders)[rows]
    half_hz = frequency_hz * (_FLOOD_SHARE + leaders["frequency_error"])
    starts, stops = np.searchsorted(frequency_hz, [frequency_hz - half_hz, frequency_hz + half_hz])
    expected, is_free = background(frequency_hz, frequency_hz, half_hz), np.ones(len(rows), np.bool_)
    crowded = np.flatnonzero(stops - starts > np.maximum(expected, 1))
    for first in crowded[np.argsort(rows[crowded])].tolist():
        if not is_free[first]:
            continue
        leader, alike = leaders[first], np.arange(starts[first], stops[first])
        tolerance = leader["dm_error"] + leaders["dm_error"][alike] + _FLOOD_DM_SHARE * abs(leader["dm"])
        agree, dm_chance = compare_dms(leader["dm"], leaders["dm"][alike], tolerance)
        joins = agree & is_free[alike] & (rows[alike] > rows[first])
        alike, apart_deg = alike[joins], sky.separation_deg(leaders["direction"][alike[joins]], leader["direction"])
        far = leaders[alike[apart_deg > FAR_DEG]]
        if not len(far):
            continue
        chance = chance_of_so_many(len(far), float(expected[first] * dm_chance[joins].max()))
        limit = _ONE_NIGHT_FLOOD_CHANCE if (far["night"] == leader["night"]).all() else _FLOOD_CHANCE
        if chance < limit and (places := _count_places(groups[row] for row in rows[[first, *alike]])) >= _FEWEST_PLACES:
            main, is_free[alike] = groups[rows[first]], False
            for row in np.sort(rows[alike]).tolist():
                main.absorb(groups[row])
            if not (leader["resolved"] and leader["snr"] >= _SIDELOBE_RATIO * far["snr"].max()):
                main.flood = main.flood or (
                    f"{frequency_hz[first]:.8g} Hz is seen at this DM from {places:,} places, "
                    f"up to {apart_deg.max():.0f} degrees from its brightest fold"
                )
    return _remaining(groups)


def _remaining(groups: Iterable[Group]) -> list[Group]:
    """The best leader comes first, and every join above takes them in this order."""
    return sorted((group for group in groups if group.members), key=lambda group: merit(group.leader))


def _count_places(groups: Iterable[Group]) -> int:
    directions = np.array([fold["direction"] for group in groups for fold, _ in group.members])
    return len(np.unique(np.rint(np.degrees(directions)), axis=0))


def _dms_agree(first: Records, second: Records) -> Bools:
    return compare_dms(first["dm"], second["dm"], first["dm_error"] + second["dm_error"])[0]


def _fits_an_orbit(main: Group, other: Group) -> bool:
    """Two periods that were seen at the same time do not, and so two pulsars of a cluster stay two."""
    first, second = (_brightest_folds(group) for group in (main, other))
    first = first[:, None]
    middle_s = [folds["mjd"] * 86400 + folds["duration_s"] / 2 for folds in (first, second)]
    most = WIDEST_SHIFT if first["accelerated"].any() or second["accelerated"].any() else grouping.ORBIT_SHIFT
    slack = np.minimum(grouping.orbit_drift(first, second) * abs(middle_s[0] - middle_s[1]), most)
    shift = abs(first["frequency_hz"] / second["frequency_hz"] - 1)
    return bool(shift.size and (shift <= slack + first["frequency_error"] + second["frequency_error"]).all())


def _brightest_folds(group: Group) -> Records:
    """Those at the leader's period that passed."""
    folds = sorted((fold for fold, ratio in group.members if ratio == 1 and fold["passed"]), key=merit)
    return np.frombuffer(b"".join(fold.tobytes() for fold in folds[:_FOLDS_COMPARED]), DETECTION)
