"""All that has been worked out from a store's candidates, so that new ones cost only their own comparisons.

Nothing in the ledger depends on how the candidates were cut into steps, but for offers that are never taken up. So
sources that are built from it equal those that are built from scratch.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sifter.base.arrays import Ints, Records, join_rows, take_rows
from sifter.sources import evidence, grouping, interference, neighbours
from sifter.sources.detections import DETECTION, to_sightings
from sifter.sources.evidence import Coincidence
from sifter.sources.grouping import OFFER
from sifter.sources.interference import Learnt
from sifter.sources.naming import KnownPulsars, Match
from sifter.sources.sightings import PART, Sightings

PAGE = 8 * PART  # A page is for the candidates of so many numbers, and birdies are learnt within it.
_LEADERS_AT_ONCE = 512


@dataclass
class Page:
    """What was found while its candidates were added, which may concern earlier ones too."""

    detections: Records = field(default_factory=lambda: np.zeros(0, DETECTION))  # Those that may be in a source.
    offers: Records = field(default_factory=lambda: np.zeros(0, OFFER))
    leaders: list[int] = field(default_factory=list)  # The numbers of those that have ever led, and so make offers.
    matches: dict[int, list[Match]] = field(default_factory=dict)  # Of those leaders, and of rejects, by number.
    coincidences: list[Coincidence] = field(default_factory=list)
    learnt: list[Learnt] = field(default_factory=list)
    echoes: dict[int, int] = field(default_factory=dict)  # See `interference.find_echoes`.


@dataclass
class Ledger:
    pages: dict[int, Page]
    sightings: Sightings

    def detections(self) -> Records:
        """In order of number."""
        found = join_rows([np.zeros(0, DETECTION), *(page.detections for page in self.pages.values())])
        return take_rows(found, np.argsort(found["number"]))

    def offers(self) -> Records:
        return join_rows([np.zeros(0, OFFER), *(page.offers for page in self.pages.values())])

    def add(self, new: Records, complete: Callable[[Ints], Records], known: KnownPulsars) -> None:
        """Take in the DETECTIONs that come next, all of one page. `complete` gives whole detections, by number."""
        index = int(new["number"][0]) // PAGE
        page, seen = self.pages.setdefault(index, Page()), to_sightings(new)
        arrivals = complete(new["number"][new["passed"]])
        page.detections = join_rows([page.detections, arrivals])

        leaders, new_leaders = self._find_leaders(page, take_rows(arrivals, arrivals["frequency_hz"] > 0))
        offers = [page.offers, grouping.offer_to_rejects(leaders, _rejects(seen))]
        for part in self.sightings.near(new_leaders, grouping.REACH_DEG, unplaced_too=True):
            offers.append(grouping.offer_to_rejects(new_leaders, _rejects(part)))
        page.offers = join_rows(offers)
        for detections, match in ((new_leaders, known.match), (_rejects(new), known.match_rejects)):
            page.matches |= {int(detections["number"][row]): best for row, best in match(detections).items()}

        self.sightings.add(seen)
        recent = self.sightings.between((index - 1) * PAGE, (index + 1) * PAGE)
        page.coincidences += self._find_coincidences(_promising(seen), _promising(recent))
        own = take_rows(recent, recent["number"] >= index * PAGE)
        page.learnt, page.echoes = interference.learn(own), interference.find_echoes(own, recent)

        in_sets = [number for coincidence in page.coincidences for number in coincidence.numbers]
        involved = np.concatenate([page.offers["member"], np.array([*page.matches, *in_sets], np.int64)])
        page.detections = join_rows([page.detections, complete(np.setdiff1d(involved, self.detections()["number"]))])

    def _find_leaders(self, page: Page, arrivals: Records) -> tuple[Records, Records]:
        """Make offers among the passed detections until every leader has. Returns all that ever led, and the new."""
        passed = self.detections()
        passed = take_rows(passed, passed["passed"] & (passed["frequency_hz"] > 0))
        had_led = np.isin(passed["number"], [number for page in self.pages.values() for number in page.leaders])
        page.offers = join_rows([page.offers, grouping.offer_to_passed(take_rows(passed, had_led), arrivals)])
        has_led, ranks = had_led.copy(), grouping.brightness_ranks(passed)
        while True:
            offers = self.offers()
            links = grouping.follow(passed, take_rows(offers, np.isin(offers["member"], passed["number"])))
            waiting = np.flatnonzero((links.leader == np.arange(len(passed))) & ~has_led)
            if not len(waiting):
                return take_rows(passed, has_led), take_rows(passed, has_led & ~had_led)
            chosen = waiting[np.argsort(ranks[waiting])[:_LEADERS_AT_ONCE]]
            # One that may join another of these waits, so that a flood does not pair each of its folds with all.
            may_join = grouping.offer_to_passed(passed[chosen], passed[chosen])["member"]
            chosen = chosen[~np.isin(passed["number"][chosen], may_join)]
            has_led[chosen] = True
            page.leaders += passed["number"][chosen].tolist()
            page.offers = join_rows([page.offers, grouping.offer_to_passed(passed[chosen], passed)])

    def _find_coincidences(self, new: Records, recent: Records) -> list[Coincidence]:
        reach_deg = evidence.REACH_BEAMS * new["beam_deg"]
        parts = self.sightings.near(new, reach_deg, unplaced_too=False)
        around = [_promising(part) for part in neighbours.in_box_around(new, reach_deg, parts)]
        return evidence.find_coincidences(new, join_rows(around), recent) if around else []


def _rejects(detections: Records) -> Records:
    return take_rows(detections, ~detections["passed"])


def _promising(sightings: Records) -> Records:
    return take_rows(sightings, evidence.is_promising(sightings))
