"""Give sources ids that last.

An id is `S` and the start of the id of the source's founder: the best of the members that were stored first. It then
stays with the source, whatever joins it. When two sources become one, the older id goes on and the other leads to it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

DIGITS = 12


class Fold(NamedTuple):
    """What naming a source needs of a member."""

    id: str
    number: int
    unit: int
    passed: bool


class Given(NamedTuple):
    """An id that was given before."""

    id: str
    is_current: bool  # Whether a source went by it when the sources were last saved.
    members: list[str]  # The first DIGITS of the id of each member that it then had, or last had.


class Identity(NamedTuple):
    id: str
    earlier_ids: list[str]


def source_id(founder_id: str, digits: int = DIGITS) -> str:
    return f"S{founder_id[:digits]}"


def identify(sources: Sequence[Sequence[Fold]], given: Iterable[Given]) -> list[Identity]:
    """Each source is its members, best first. The ids that were given come oldest first."""
    homes = {fold.id[:DIGITS]: place for place, folds in enumerate(sources) for fold in folds}
    inherited: list[list[Given]] = [[] for _ in sources]
    taken = set()
    for old in given:
        taken.add(old.id)
        heir = _find_heir(old, homes)
        if heir is not None:
            inherited[heir].append(old)
    identities = []
    for folds, olds in zip(sources, inherited, strict=True):
        ids = [old.id for old in sorted(olds, key=lambda old: not old.is_current)] or [_found(folds, taken)]
        identities.append(Identity(ids[0], ids[1:]))
    return identities


def _find_heir(old: Given, homes: Mapping[str, int]) -> int | None:
    """A current id follows most of its members. Any other follows its founder, so it comes back if they part again."""
    founder = homes.get(old.id[1 : 1 + DIGITS])
    if founder is not None and not old.is_current:
        return founder
    shares = Counter(homes[member] for member in old.members if member in homes)
    return max(shares, key=lambda place: (shares[place], place == founder), default=founder)


def _found(folds: Sequence[Fold], taken: set[str]) -> str:
    """Units are stored whole, so the founder does not depend on when the sources were updated."""
    folds = [fold for fold in folds if fold.passed] or folds
    first_unit = min(folds, key=lambda fold: fold.number).unit
    founder, digits = next(fold.id for fold in folds if fold.unit == first_unit), DIGITS
    while source_id(founder, digits) in taken and digits < len(founder):  # It was split off the source that it founded.
        digits += 1
    return source_id(founder, digits)
