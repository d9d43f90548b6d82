"""Read known pulsars from a survey's table of discoveries, or from an earlier `sources.csv` or follow-up sheet."""

import math
import re

from sifter.formats.delimited import Row, Table, is_blank, plain_name
from sifter.formats.quoted import QUOTED_ERRORS, split_error
from sifter.sources.coincidence import WIDEST_SHIFT
from sifter.sources.position_columns import POSITION_COLUMNS, Position, read_positions
from sifter.sources.pulsar import UNKNOWN_ORBIT, Catalogue, Pulsar

_FRAME_ERROR = 1e-4  # A discovery's period may be topocentric, and so be off by the Earth's v/c.
_DM_ERROR_SHARE = 0.02  # A discovery's DM is taken to be good to this share of itself.
_LARGEST_PDOT = 1e-7  # A magnetar's is under a hundredth of this.
_MJDS = (30_000, 100_000)

_NAME_HEADINGS = ("psr", "psrj", "jname", "pulsar", "pulsarname", "sourcename", "psrname")
_COLUMNS = {
    "name": (*_NAME_HEADINGS, "source"),
    "other_name": ("psrb", "bname", "alias"),
    "period_s": ("p0s", "ps", "periodsec", "periodseconds", "spinperiods"),
    "period_ms": ("p0ms", "pms", "spinperiodms"),
    "frequency_hz": ("f0", "f0hz", "fhz", "freqhz", "spinfrequency", "spinfrequencyhz"),
    "p0": (),
    "period": ("p", "spinperiod"),
    "dm": ("dmpccm3", "dmpccc", "dmcm3pc", "dmpccm³", "dispersionmeasure"),
    "pdot": ("p1", "periodderivative", "pdotss"),
    "epoch_mjd": ("pepoch", "epoch", "mjd"),
    "binary": (),
    **POSITION_COLUMNS,
}
_SECONDS = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0)
_MILLISECONDS = dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3)
_TIMES = _SECONDS | _MILLISECONDS | dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s"), 1e-6)
# A row's spin is in the first of these columns that it fills. The empty unit is that of a column that names none.
_SPIN_UNITS = {
    "period_s": _SECONDS | {"": 1.0},
    "period_ms": _MILLISECONDS | {"": 1e-3},
    "p0": _TIMES | {"": 1.0},
    "frequency_hz": {"": 1.0, "hz": 1.0, "s1": 1.0, "1s": 1.0},
    "period": _TIMES | {"": math.nan},
}
_PDOT_UNITS = {"": 1.0, "ss": 1.0, "ss1": 1.0} | {
    f"{times}{ten}{power}{seconds}": 10.0**-power
    for times in ("", "x")
    for ten in ("10", "1e", "e")
    for power in range(9, 25)
    for seconds in ("", "ss", "ss1")
}

_SHEET_HEADINGS = ("source_id", "status", "fundamental_period_s")
_SHEET_COLUMNS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_SHEET_HEADINGS, "labels", "verdict", "dm", "ra_deg", "dec_deg", "binary"), ()),
    **dict.fromkeys(("known_pulsar", "catalogue_match", "period_s", "period_error_s", "dm_error"), ()),
    "position_error_deg": (),
    "name": _NAME_HEADINGS,
}
_PULSAR_LABELS, _OTHER_LABELS = {"T1_CAND", "T2_CAND", "KNOWN_PSR", "NB_PSR"}, {"RFI", "NOISE"}
# A sheet prints many more digits than one fold measures. Where it gives no errors, they are those of a fold of a minute
# or two at L band: its frequency's, its DM's for each second of period, and the distance from the beam's centre.
_FOLD_ERROR_HZ, _FOLD_DM_ERROR, _FOLD_POSITION_ERROR_DEG = 3e-4, 15.0, 0.15


def read_pulsar_table(table: Table) -> Catalogue:
    """A malformed row is refused, since the table is the user's own to mend."""
    wanted = set(map(plain_name, _SHEET_HEADINGS))
    if any(wanted <= set(map(plain_name, row.cells)) for row in table.possible_headers):
        return _read_sheet(table.under_header(_SHEET_COLUMNS, [[name] for name in (*_SHEET_HEADINGS, "dm")]))
    return _read_discoveries(table.under_header(_COLUMNS, [["name"], list(_SPIN_UNITS), ["dm"]]))


def _read_discoveries(table: Table) -> Catalogue:
    scales = {column: table.scale(column, units) for column, units in (_SPIN_UNITS | {"pdot": _PDOT_UNITS}).items()}
    if table.units.get("dm") and not re.search("pc|cm|cc", table.units["dm"].lower()):
        table.scale("dm", {"pccm3": 1.0})  # This refuses the unit.
    catalogue = Catalogue(False, [], {})
    for row, position in zip(table.rows, read_positions(table), strict=True):
        name, other_name = table.text(row, "name"), table.text(row, "other_name")
        if is_blank(name):
            raise table.fault(row, "the pulsar has no name")
        column = next((column for column in _SPIN_UNITS if not is_blank(table.text(row, column))), None)
        if not column:
            raise table.fault(row, "there is no period")
        if math.isnan(scales[column]):
            raise table.fault(row, "the period has no unit: name its column period_s or period_ms")
        pulsar = _to_pulsar(table, row, name, column, scales[column], position, UNKNOWN_ORBIT)
        catalogue.pulsars.append(_checked(table, row, _with_spin_down(table, row, pulsar, scales["pdot"])))
        if not is_blank(other_name):
            catalogue.other_names[name] = other_name
    return catalogue


def _read_sheet(table: Table) -> Catalogue:
    """Interference and what reviewers dismissed are left out. What nothing vouches for gives no firm name."""
    pulsars = []
    for row, position in zip(table.rows, read_positions(table), strict=True):
        status, labels = table.text(row, "status").lower(), set(re.findall(r"\w+", table.text(row, "labels").upper()))
        is_liked, is_dismissed = bool(labels & _PULSAR_LABELS), bool(labels & _OTHER_LABELS)
        is_wanted = is_liked or not (is_dismissed or status == "interference")
        if not is_wanted or is_blank(table.text(row, "fundamental_period_s")):
            continue
        is_accepted = status in ("new", "possible", "accept") and table.text(row, "verdict").lower() in ("", "accept")
        is_doubtful = is_dismissed or not (is_liked or is_accepted or status == "known")
        name = _source_name(table, row)
        # A binary's period on a sheet is that of one moment, so the next may be from the other side of a tight orbit.
        pulsar = _to_pulsar(table, row, name, "fundamental_period_s", 1.0, position, WIDEST_SHIFT)
        pulsar = _with_fold_errors(table, row, pulsar)._replace(from_sheet=True, doubtful=is_doubtful)
        pulsars.append(_checked(table, row, pulsar))
    return Catalogue(False, pulsars, {})


def _source_name(table: Table, row: Row) -> str:
    """A name that the user has added, or else that of a firm match, or else the source's id."""
    matches = ("known_pulsar", "catalogue_match") if table.text(row, "status").lower() == "known" else ()
    for column in ("name", *matches, "source_id"):
        if not is_blank(table.text(row, column)):
            return table.text(row, column)
    raise table.fault(row, "the source has no source_id")


def _with_fold_errors(table: Table, row: Row, pulsar: Pulsar) -> Pulsar:
    def margin(column: str, usual: float, unit: float = 1.0) -> float:
        error = table.number(row, column)
        return QUOTED_ERRORS * error / unit if error > 0 and unit > 0 else usual

    period_s = 1 / pulsar.frequency_hz
    period_share = margin("period_error_s", _FOLD_ERROR_HZ * period_s, table.number(row, "period_s"))
    return pulsar._replace(
        frequency_error=pulsar.frequency_error + period_share,
        dm_error=pulsar.dm_error + margin("dm_error", _FOLD_DM_ERROR * period_s),
        position_error_deg=pulsar.position_error_deg + margin("position_error_deg", _FOLD_POSITION_ERROR_DEG),
    )


def _to_pulsar(
    table: Table, row: Row, name: str, spin_column: str, scale: float, position: Position, orbit_shift: float
) -> Pulsar:
    """As yet without a spin-down. `scale` takes the spin's column to seconds, or to hertz.

    If the row is of a binary, its period may be off by the share `orbit_shift`.
    """
    spin, dm = split_error(table.text(row, spin_column)), split_error(table.text(row, "dm"))
    spin_value, dm_value = table.number(row, spin_column, spin.text), table.number(row, "dm", dm.text)
    if not 1e-9 < spin_value * scale < 1e9:
        raise table.fault(row, f"{spin_column} cannot be {spin_value:g}")
    if dm_value < 0 and "source_id" not in table.columns:  # A fold's best DM may be a little under zero.
        raise table.fault(row, f"dm cannot be {dm_value:g}")
    binary = table.text(row, "binary").lower()
    orbit = 0.0 if is_blank(binary) or binary in ("0", "n", "no", "false") else orbit_shift
    return Pulsar(
        name,
        spin_value * scale if spin_column == "frequency_hz" else 1 / (spin_value * scale),
        spin.margin / spin_value + orbit + _FRAME_ERROR,
        math.nan,
        math.nan,
        max(dm_value, 0.0),
        0.0 if math.isnan(dm_value) else dm.margin + _DM_ERROR_SHARE * abs(dm_value),
        *position,
    )


def _with_spin_down(table: Table, row: Row, pulsar: Pulsar, scale: float) -> Pulsar:
    pdot, epoch_mjd = (
        table.number(row, name, split_error(table.text(row, name)).text) for name in ("pdot", "epoch_mjd")
    )
    if abs(pdot * scale) > _LARGEST_PDOT:
        raise table.fault(row, f"pdot cannot be {pdot * scale:g} s/s: give its unit in the heading, as in pdot (1e-15)")
    if abs(pdot) > 0 and (epoch_mjd < _MJDS[0] or epoch_mjd > _MJDS[1]):
        raise table.fault(row, f"the epoch {epoch_mjd:.10g} is not an MJD")
    return pulsar._replace(frequency_derivative=-pdot * scale * pulsar.frequency_hz**2, epoch_mjd=epoch_mjd)


def _checked(table: Table, row: Row, pulsar: Pulsar) -> Pulsar:
    problem = pulsar.problem()
    if problem:
        raise table.fault(row, problem)
    return pulsar
