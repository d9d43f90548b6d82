"""Read the ATNF catalogue: `psrcat.db`, or psrcat's output with semicolons, such as PRESTO's `psr_catalog.txt`."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.base.log import event
from sifter.base.text import printable
from sifter.formats.delimited import Row, fault, is_number, to_number
from sifter.formats.positions import check_position, sky_error_deg
from sifter.formats.quoted import Quoted, from_fortran, split_error
from sifter.sources import sky
from sifter.sources.position_columns import NOWHERE, Position, sexagesimal_position
from sifter.sources.pulsar import LARGEST, UNKNOWN_ORBIT, Catalogue, Pulsar

log = logging.getLogger(__name__)

_NAMES = ("PSRJ", "JNAME", "NAME", "PSRB", "BNAME")  # The first that an entry has is its name.
_FRAMES = {
    ("RAJD", "DECJD"): lambda *place: place,
    ("ELONG", "ELAT"): sky.from_ecliptic,
    ("GL", "GB"): sky.from_galactic,
}
_NUMBERS = (
    "F0",
    "F1",
    "P0",
    "P1",
    "PEPOCH",
    "DM",
    "PB",
    "FB0",
    "A1",
    "ECC",
    *(key for keys in _FRAMES for key in keys),
)
_KEYS = (*_NAMES, "RAJ", "DECJ", "BINARY", *_NUMBERS)
# After a value comes its error. A timing program writes a flag of 0 or 1 before that.
_DATABASE_LINE = re.compile(
    rf"\n(@|(?:{'|'.join(_KEYS)})(?!\S))[ \t]*(\S*)(?:[ \t]+[01](?=[ \t]+[\d.]))?[ \t]*(\S*)", re.ASCII
)
_SPIN_UNITS = {"F0": "(Hz)", "P0": "(s)"}
_PRINTED_DECIMALS = 6  # psrcat prints so many of a period or frequency that has no error, whatever was measured.
_MOST_WARNINGS = 10


class _Value(NamedTuple):
    line: int
    quoted: Quoted


class _Entry(NamedTuple):
    values: dict[str, _Value]
    damage: SifterError | None = None  # Why its values cannot be trusted.


def is_database(text: str) -> bool:
    return bool(re.search(r"^PSRJ[ \t]+[JB]?\d", text, re.MULTILINE))


def is_listing(text: str) -> bool:
    """Whether it is psrcat's output with semicolons, which the catalogue's web form gives too."""
    header = text.lstrip().partition("\n")[0].upper()
    return header.startswith("#;") and set(_SPIN_UNITS) & set(header.split(";")) != set()


def read_database(path: Path, text: str) -> Catalogue:
    """A pulsar's own `.par` file has the same form, but it is not the ATNF catalogue and does not stand in for it."""
    return _read(path, _database_entries(path, text), is_listed=False)._replace(is_atnf="\n@" in text)


def read_listing(path: Path, text: str) -> Catalogue:
    return _read(path, _listed_entries(path, text), is_listed=True)


def _read(path: Path, entries: Iterable[_Entry], is_listed: bool) -> Catalogue:
    """A bad entry costs only its own pulsar, since the catalogue is not the user's to mend."""
    catalogue, faults = Catalogue(True, [], {}), []
    for values, damage in entries:
        names = list(dict.fromkeys(values[key].quoted.text for key in _NAMES if key in values))
        try:
            if damage:
                raise damage
            if not names:
                raise fault(path, min((value.line for value in values.values()), default=1), "this entry has no PSRJ")
            pulsar = _to_pulsar(path, names[0], values, is_listed)
        except SifterError as error:
            faults.append((printable(names[0][:40]) if names else "it", error))
            continue
        if pulsar:
            catalogue.pulsars.append(pulsar)
            catalogue.other_names.update((pulsar.name, other) for other in names[1:2])
    if len(faults) > len(catalogue.pulsars):
        raise faults[0][1]
    if not catalogue.pulsars:
        raise SifterError(f"{printable(str(path))} holds no pulsar with a period (F0 or P0)")
    for name, cause in faults[:_MOST_WARNINGS]:
        log.warning("%s, so %s is left out", cause, name, extra=event("pulsar_left_out", pulsar=name))
    if len(faults) > _MOST_WARNINGS:
        log.warning("%s: %d entries are left out in all", printable(str(path)), len(faults))
    return catalogue


def _database_entries(path: Path, text: str) -> Iterator[_Entry]:
    values: dict[str, _Value] = {}
    text, line, read = "\n" + text, 0, 0
    for match in _DATABASE_LINE.finditer(text):
        line, read = line + text.count("\n", read, match.end()), match.end()
        key, value, error = match.groups()
        if key == "PSRJ" and key in values:
            raise fault(path, line, "a second PSRJ in one entry: a line of @--- is missing above it")
        if key != "@":
            quoted, error = _quoted(key, value), from_fortran(error)
            values.setdefault(key, _Value(line, quoted.with_error(error) if is_number(error) else quoted))
        elif values:
            yield _Entry(values)
            values = {}
    if values:
        yield _Entry(values)


def _listed_entries(path: Path, text: str) -> Iterator[_Entry]:
    """In the long forms a value's error is in the next cell, which has no heading."""
    rows = (Row(number, line.strip().split(";")) for number, line in enumerate(text.split("\n"), 1) if line.strip("; "))
    header = [heading.strip().upper() for heading in next(rows).cells]
    places = {key: header.index(key) for key in _KEYS if key in header}
    with_errors = {key for key, place in places.items() if header[place + 1 : place + 2] == [""]}
    for line, cells in rows:
        given = {key: cells[place].strip() for key, place in places.items() if place < len(cells)}
        if cells[0].startswith("#"):
            continue
        if not cells[0] and any(text.startswith("(") for text in given.values()):
            _check_units(path, line, given)
            continue
        values = {key: _Value(line, _quoted(key, text)) for key, text in given.items() if text not in ("", "*")}
        if len(cells) - (not cells[-1]) > len(header) or len(cells) < len(header) - (not header[-1]):
            yield _Entry(values, fault(path, line, f"{len(cells)} cells under a header of {len(header)}"))
            continue
        for key in with_errors & values.keys():
            error = "".join(cells[places[key] + 1 : places[key] + 2])
            if is_number(error):
                values[key] = _Value(line, values[key].quoted._replace(error=abs(to_number(error))))
        yield _Entry(values)


def _quoted(key: str, text: str) -> Quoted:
    return split_error(from_fortran(text) if key in _NUMBERS else text)


def _check_units(path: Path, line: int, units: dict[str, str]) -> None:
    for key, usual in _SPIN_UNITS.items():
        if units.get(key) and units[key].lower() != usual.lower():
            raise fault(path, line, f"{key} is in {units[key][:40]!r}, where the ATNF catalogue has {usual}")


def _to_pulsar(path: Path, name: str, values: dict[str, _Value], is_listed: bool) -> Pulsar | None:
    """None for a pulsar that has no period."""
    numbers = dict.fromkeys(_NUMBERS, math.nan)
    for key in filter(numbers.__contains__, values):
        line, (text, _) = values[key]
        numbers[key] = to_number(text) if is_number(text) and "," not in text else math.nan
        if not (1 / LARGEST if key in ("F0", "P0", "PB") else -LARGEST) < numbers[key] < LARGEST:
            raise fault(path, line, f"{key} cannot be {text[:40]!r}")
    spins = [key for key in ("F0", "P0") if key in values]
    if not spins:
        return None
    spin = min(spins, key=lambda key: values[key].quoted.margin / numbers[key])
    frequency_hz = numbers["F0"] if spin == "F0" else 1 / numbers["P0"]
    derivative = numbers["F1"] if "F1" in values else -numbers["P1"] * frequency_hz * frequency_hz
    error = values[spin].quoted.margin / numbers[spin]
    if is_listed and math.isnan(derivative):
        error = max(error, _hidden_rounding(values[spin].quoted))
    pulsar = Pulsar(
        name,
        frequency_hz,
        error + _orbital_speed(numbers, values),
        derivative,
        numbers["PEPOCH"],
        numbers["DM"],
        values["DM"].quoted.margin if "DM" in values else 0.0,
        *_position(path, numbers, values),
    )
    problem = pulsar.problem()
    if problem:
        raise fault(path, min(value.line for value in values.values()), problem)
    return pulsar


def _hidden_rounding(spin: Quoted) -> float:
    """The error, as a share, of the shortest number that psrcat could have printed as this period or frequency.

    A discovery's period of 1.39 s is printed as 1.390000 s or as 0.719424 Hz, with nothing to show how coarse it is.
    """
    if spin.error or len(spin.text.partition(".")[2]) != _PRINTED_DECIMALS:
        return 0.0
    printed = to_number(spin.text)
    for decimals in range(1, 2 * _PRINTED_DECIMALS):
        for power in (-1, 1):
            short = Quoted(f"{printed**power:.{decimals}e}")
            if abs(float(short.text) ** power - printed) <= spin.last_digit / 2:
                return short.margin / float(short.text)
    return 0.0


def _orbital_speed(numbers: dict[str, float], values: dict[str, _Value]) -> float:
    """The largest v/c along the line of sight."""
    orbit_hz = numbers["FB0"] if "FB0" in values else 1 / (86400 * numbers["PB"])
    eccentricity = numbers["ECC"] if 0 <= numbers["ECC"] < 1 else 0.0
    speed = 2 * math.pi * abs(numbers["A1"] * orbit_hz) * math.sqrt((1 + eccentricity) / (1 - eccentricity))
    if math.isnan(speed):
        return UNKNOWN_ORBIT if values.keys() & {"BINARY", "PB", "FB0"} else 0.0
    return speed


def _position(path: Path, numbers: dict[str, float], values: dict[str, _Value]) -> Position:
    if "RAJ" in values and "DECJ" in values:
        return _sexagesimal_position(path, values["RAJ"], values["DECJ"])
    for (longitude, latitude), to_equatorial in _FRAMES.items():
        if longitude in values and latitude in values:
            place = numbers[longitude] % 360, numbers[latitude]
            try:
                check_position(*place)
            except ValueError:
                raise fault(path, values[latitude].line, f"{latitude} cannot be {place[1]:g}") from None
            margins = values[longitude].quoted.margin, values[latitude].quoted.margin
            return *to_equatorial(*place), sky_error_deg(*margins, place[1])
    return NOWHERE


def _sexagesimal_position(path: Path, ra: _Value, dec: _Value) -> Position:
    try:
        return sexagesimal_position(ra.quoted, dec.quoted)
    except ValueError as error:
        if dec.quoted.text != "0":
            # If the right ascension is at fault, trying it alone blames its own line.
            _sexagesimal_position(path, ra, _Value(ra.line, Quoted("0")))
        raise fault(path, dec.line, str(error)) from None
