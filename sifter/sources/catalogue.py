"""Read known pulsars from `psrcat.db`, PRESTO's `psr_catalog.txt`, or a survey's table of discoveries."""

import math
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sifter.base.errors import SifterError
from sifter.formats.delimited import Row, Table, fault, is_blank, is_number, parse_table, read_text, to_number
from sifter.formats.positions import parse_position
from sifter.sources import sky

MAX_PULSARS = 50_000
_LARGEST = 1e12  # No pulsar has a number near this, and later arithmetic on it is safe.
_UNKNOWN_ORBIT = 5e-4  # The v/c allowed to a binary whose orbit is not given.
_FRAME_ERROR = 1e-4  # A discovery's period may be topocentric, and so be off by the Earth's v/c.
_DISCOVERY_DM_ERROR = 0.02  # A discovery's DM is taken to be good to this share of itself.
_QUOTED_ERRORS = 3  # A catalogue's value may be off by so many times its quoted error.
_NUMBERS = ("F0", "F1", "P0", "P1", "PEPOCH", "DM", "PB", "FB0", "A1", "ECC", "ELONG", "ELAT")
_KEYS = ("PSRJ", "RAJ", "DECJ", "BINARY", *_NUMBERS)
_PSRCAT_LINE = re.compile(rf"\n(@|(?:{'|'.join(_KEYS)})(?!\S))[ \t]*(\S*)[ \t]*(\d*)(?!\S)")
_COLUMNS = {
    "name": ("psr", "psrj", "jname", "pulsar", "source", "pulsarname", "sourcename", "psrname"),
    "period_s": ("p0", "p0s", "ps", "periodsec", "periodseconds", "spinperiods"),
    "period_ms": ("p0ms", "pms", "spinperiodms"),
    "frequency_hz": ("f0", "f0hz", "fhz", "freqhz"),
    "period": ("p", "spinperiod"),
    "dm": ("dmpccm3", "dmpccc", "dmcm3pc", "dmpccm³", "dispersionmeasure"),
    "pdot": ("p1", "periodderivative", "pdotss"),
    "epoch_mjd": ("pepoch", "epoch", "mjd"),
    "binary": (),
    **sky.POSITION_COLUMNS,
}
_SPINS = ("period_s", "period_ms", "frequency_hz")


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


class Catalogue(NamedTuple):
    is_atnf: bool
    pulsars: list[Pulsar]


class _Value(NamedTuple):
    line: int
    text: str
    error: float = 0.0  # In units of the last digit.


def read_catalogue(path: Path) -> Catalogue:
    """The format is told from the content. Pulsars of the ATNF catalogue that have no period are left out."""
    text = read_text(path)
    if re.search(r"^PSRJ[ \t]+[JB]?\d", text, re.MULTILINE):
        _check_size(path, text.count("\nPSRJ"))
        catalogue = Catalogue(True, _from_entries(path, _psrcat_entries(path, text)))
    elif text.lstrip().startswith("#;"):
        _check_size(path, text.count("\n"))
        catalogue = Catalogue(True, _from_entries(path, _presto_entries(path, text)))
    else:
        _check_size(path, text.count("\n"))
        table = parse_table(path, text).under_header(_COLUMNS, [["name"], [*_SPINS, "period"], ["dm"]])
        rows = zip(table.rows, sky.read_positions(table), strict=True)
        catalogue = Catalogue(False, [_from_row(table, row, position) for row, position in rows])
    if catalogue.is_atnf and not catalogue.pulsars:
        raise SifterError(f"{path} holds no pulsar with a period (F0 or P0)")
    return catalogue


def _check_size(path: Path, entries: int) -> None:
    if entries > MAX_PULSARS:
        raise SifterError(f"{path}: {entries:,} entries is over the limit of {MAX_PULSARS:,} pulsars")


def find_installed() -> Path | None:
    """The catalogue of an installed psrcat or PRESTO."""
    named, psrcat, prepfold = os.environ.get("PSRCAT_FILE"), shutil.which("psrcat"), shutil.which("prepfold")
    places = [Path(named)] if named else []
    if psrcat:
        places.append(Path(psrcat).resolve().with_name("psrcat.db"))
    prefixes = [Path(prefix) for prefix in (os.environ.get("PRESTO"), os.environ.get("CONDA_PREFIX")) if prefix]
    if prepfold:
        prefixes.append(Path(prepfold).resolve().parent.parent)
    for prefix in (*prefixes, Path(sys.prefix)):
        places += [prefix / "share/presto/psr_catalog.txt", prefix / "lib/psr_catalog.txt"]
    return next(filter(os.path.isfile, places), None)


def _psrcat_entries(path: Path, text: str) -> Iterator[dict[str, _Value]]:
    entry: dict[str, _Value] = {}
    text, line, read = "\n" + text, 0, 0
    for match in _PSRCAT_LINE.finditer(text):
        line, read = line + text.count("\n", read, match.end()), match.end()
        key, value, error = match.groups()
        if key == "PSRJ" and key in entry:
            raise fault(path, line, "a second PSRJ in one entry: a line of @--- is missing above it")
        if key != "@":
            entry.setdefault(key, _Value(line, value, float(error or 0)))
        elif entry:
            yield entry
            entry = {}
    if entry:
        yield entry


def _presto_entries(path: Path, text: str) -> Iterator[dict[str, _Value]]:
    """psrcat's long format with semicolons, in which a number's error is in the next cell."""
    rows = (Row(number, line.strip().split(";")) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    header = next(rows).cells
    places = {key: header.index(key) for key in _KEYS if key in header}
    for line, cells in rows:
        if not cells[0] or cells[0].startswith("#"):
            continue  # The units.
        if len(cells) != len(header):
            raise fault(path, line, f"{len(cells)} cells under a header of {len(header)}")
        entry = {key: _Value(line, cells[place]) for key, place in places.items() if cells[place] != "*"}
        for key in entry.keys() & {"F0", "P0", "DM"}:
            value, error = [*cells[places[key] : places[key] + 2], ""][:2]
            if is_number(value) and is_number(error):
                entry[key] = _Value(line, value, to_number(error) / _last_digit(value))
        yield entry


def _from_entries(path: Path, entries: Iterator[dict[str, _Value]]) -> list[Pulsar]:
    return list(filter(None, (_from_entry(path, entry) for entry in entries)))


def _from_entry(path: Path, entry: dict[str, _Value]) -> Pulsar | None:
    numbers = dict.fromkeys(_NUMBERS, math.nan)
    for key in entry.keys() & numbers.keys():
        line, text, _ = entry[key]
        numbers[key] = to_number(text) if is_number(text) and "," not in text else math.nan
        if not (1 / _LARGEST if key in ("F0", "P0", "PB") else -_LARGEST) < numbers[key] < _LARGEST:
            raise fault(path, line, f"{key} cannot be {text[:40]!r}")
    if "PSRJ" not in entry:
        raise fault(path, min((value.line for value in entry.values()), default=1), "this entry has no PSRJ")
    spin = next((key for key in ("F0", "P0") if key in entry), None)
    if not spin:
        return None

    position = math.nan, math.nan, 0.0
    if "RAJ" in entry and "DECJ" in entry:
        position = _parse_position(path, entry["RAJ"], entry["DECJ"])
    elif "ELONG" in entry and "ELAT" in entry:
        position = *sky.from_ecliptic(numbers["ELONG"], numbers["ELAT"]), 0.0

    frequency_hz = numbers["F0"] if spin == "F0" else 1 / numbers["P0"]
    orbit_hz = numbers["FB0"] if "FB0" in entry else 1 / (86400 * numbers["PB"])
    eccentricity = numbers["ECC"] if 0 <= numbers["ECC"] < 1 else 0.0
    orbit = 2 * math.pi * abs(numbers["A1"] * orbit_hz) * math.sqrt((1 + eccentricity) / (1 - eccentricity))
    if math.isnan(orbit):
        orbit = _UNKNOWN_ORBIT if entry.keys() & {"BINARY", "PB", "FB0"} else 0.0
    pulsar = Pulsar(
        entry["PSRJ"].text,
        frequency_hz,
        _error(entry[spin]) / numbers[spin] + orbit,
        numbers["F1"] if "F1" in entry else -numbers["P1"] * frequency_hz * frequency_hz,
        numbers["PEPOCH"],
        numbers["DM"],
        _error(entry["DM"]) if "DM" in entry else 0.0,
        *position,
    )
    return _checked(path, entry["PSRJ"].line, pulsar)


def _checked(path: Path, line: int, pulsar: Pulsar) -> Pulsar:
    for name, value in zip(Pulsar._fields[1:], pulsar[1:], strict=True):
        if abs(value) > _LARGEST:
            raise fault(path, line, f"the numbers of {pulsar.name[:40]!r} make its {name} {value:g}, which cannot be")
    return pulsar


def _parse_position(path: Path, ra: _Value, dec: _Value) -> tuple[float, float, float]:
    try:
        return parse_position(ra.text, dec.text)
    except ValueError as error:
        if dec.text != "0":
            _parse_position(
                path, ra, _Value(ra.line, "0")
            )  # This blames the right ascension's line if that is at fault.
        raise fault(path, dec.line, str(error)) from None


def _from_row(table: Table, row: Row, position: tuple[float, float, float]) -> Pulsar:
    name = table.text(row, "name")
    if is_blank(name):
        raise table.fault(row, "the pulsar has no name")
    spin = next((column for column in _SPINS if not is_blank(table.text(row, column))), None)
    if not spin:
        unitless = "period" in table.columns and not table.columns.keys() & set(_SPINS)
        problem = "the period has no unit: name its column period_s or period_ms" if unitless else "there is no period"
        raise table.fault(row, problem)
    value, dm = table.number(row, spin), table.number(row, "dm")
    if not 1e-6 < value < 1e9:
        raise table.fault(row, f"{spin} cannot be {value:g}")
    if dm < 0:
        raise table.fault(row, f"dm cannot be {dm:g}")
    frequency_hz = {"period_s": 1 / value, "period_ms": 1000 / value, "frequency_hz": value}[spin]
    binary = table.text(row, "binary").lower()
    orbit = 0.0 if is_blank(binary) or binary in ("0", "n", "no", "false") else _UNKNOWN_ORBIT
    pulsar = Pulsar(
        name,
        frequency_hz,
        _error(_Value(row.line, table.text(row, spin))) / value + orbit + _FRAME_ERROR,
        -table.number(row, "pdot") * frequency_hz * frequency_hz,
        table.number(row, "epoch_mjd"),
        dm,
        0.0 if math.isnan(dm) else _error(_Value(row.line, table.text(row, "dm"))) + _DISCOVERY_DM_ERROR * dm,
        *position,
    )
    return _checked(table.path, row.line, pulsar)


def _error(value: _Value) -> float:
    """How far off a value may be. That is never less than the half digit that rounding hides."""
    return _last_digit(value.text) * max(_QUOTED_ERRORS * value.error, 0.5)


def _last_digit(number: str) -> float:
    digits, _, exponent = number.lower().replace(",", ".").partition("e")
    places = to_number(exponent or "0") - len(digits.partition(".")[2])
    return math.pow(10, min(max(places, -300), 300))
