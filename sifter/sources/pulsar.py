"""A known pulsar, whichever kind of catalogue it came from."""

from collections.abc import Iterable
from typing import NamedTuple

LARGEST = 1e12  # No pulsar has a number near this, and later arithmetic on it is safe.
UNKNOWN_ORBIT = 5e-4  # The v/c allowed to a binary whose orbit is not given.


class Pulsar(NamedTuple):
    """What is not known is NaN."""

    name: str
    frequency_hz: float  # Barycentric, at the epoch.
    frequency_error: float  # As a share of the frequency, with the orbit's largest Doppler shift.
    frequency_derivative: float
    epoch_mjd: float
    dm: float
    dm_error: float
    ra_deg: float
    dec_deg: float
    position_error_deg: float
    from_sheet: bool = False  # It is a source of an earlier result folder, and yields to a catalogued pulsar.
    doubtful: bool = False  # It may be no pulsar at all, so a match with it is never firm.

    def problem(self) -> str | None:
        """Why its numbers cannot be a pulsar's, if they cannot."""
        for name, value in zip(self._fields[1:], self[1:], strict=True):
            if abs(value) > LARGEST:
                return f"the numbers of {self.name[:40]!r} make its {name} {value:g}, which cannot be"
        return None


class Catalogue(NamedTuple):
    is_atnf: bool
    pulsars: list[Pulsar]
    other_names: dict[str, str]  # For example the B name, by the pulsar's name.


def each_once(pulsars: Iterable[Pulsar]) -> list[Pulsar]:
    """In order of name. Of two with one name the later is kept, unless it is from a sheet and the earlier is not."""
    ranked = sorted(pulsars, key=lambda pulsar: (not pulsar.from_sheet, not pulsar.doubtful))
    return sorted({pulsar.name: pulsar for pulsar in ranked}.values())
