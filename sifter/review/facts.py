"""A candidate's numbers as the page, the PNG and the terminal show them."""

import math

from sifter.base.text import plain
from sifter.formats.pulsarx import Search
from sifter.sources.sky import format_position
from sifter.store.candidates import Stored

Facts = list[tuple[str, str]]  # Each has a name and a text.

_MOST_PLACES = 12


def header(candidate: Stored, position: tuple[float, float] | None) -> Facts:
    """The header of the plot."""
    centre_mhz, half_mhz = candidate.centre_mhz, (candidate.bandwidth_mhz or 0) / 2
    band = f"{centre_mhz - half_mhz:.0f} to {centre_mhz + half_mhz:.0f} MHz" if centre_mhz and half_mhz else None
    lines = {
        "P bary": format_period(candidate.period_bary_s, candidate.period_error_s),
        "P topo": format_period(candidate.period_topo_s, candidate.period_error_s),
        "P-dot": show(candidate.period_derivative, "{:.3g} s/s"),
        "DM": with_error(candidate.dm, candidate.dm_error, ".2f", "pc/cm³"),
        "S/N": show(candidate.snr, "{:.1f}"),
        "Reduced χ²": show(candidate.reduced_chi2, "{:.2f}"),
        "Position": format_position(*position) if position else "unknown",
        "MJD": show(candidate.mjd, "{:.6f}"),
        "Length": show(candidate.duration_s, "{:.1f} s"),
        "Band": "time series: no DM test" if candidate.time_series else band,
        "Telescope": ", ".join(filter(None, (plain(candidate.telescope), show(candidate.beam, "beam {}")))),
        "Data": plain(candidate.observation),
    }
    return known(lines)


def refinement(candidate: Stored) -> Facts:
    """What cleaning and refining found, and the file's own values where they read differently."""

    def as_filed(filed: float | None, refined: float | None, form: str, scale: float = 1) -> str | None:
        text = show(filed, form, scale)
        return None if text == show(refined, form, scale) else text

    multiple = candidate.period_multiple
    lines = {
        "Acceleration": with_error(candidate.acceleration_m_s2, candidate.acceleration_error_m_s2, ".3g", "m/s²"),
        "Jerk": show(candidate.jerk_m_s3 or None, "{:.3g} m/s³"),
        "Masked": show(candidate.masked_share, "{:.1%} of the data"),
        "Folded at": show(None if multiple == 1 else multiple, "{:g} times the period"),
        "File's P": as_filed(candidate.file_period_s, candidate.period_s, "{:.9g} ms", 1e3),
        "File's DM": as_filed(candidate.file_dm, candidate.dm, "{:.2f} pc/cm³"),
        "File's S/N": as_filed(candidate.file_snr, candidate.snr, "{:.1f}"),
    }
    return known(lines)


def search(listed: Search) -> Facts:
    """What PulsarX's `.cands` adds."""
    return known({"Search S/N": show(listed.search_snr, "{:.1f}"), "PulsarX S/N": show(listed.fold_snr, "{:.1f}")})


def known(lines: dict[str, str | None]) -> Facts:
    return [(name, text) for name, text in lines.items() if text]


def show(value: float | None, form: str, scale: float = 1) -> str | None:
    return None if value is None else form.format(value * scale)


def format_period(period_s: float | None, error_s: float | None) -> str | None:
    """The error is in brackets, in units of the last digit, as in the pulsar catalogue."""
    if period_s is None or error_s is None or not 0 < error_s < math.inf:
        return show(period_s, "{:.9g} ms", 1e3)
    places = _places(error_s * 1e3)
    return f"{period_s * 1e3:.{places}f}({error_s * 1e3 * 10**places:.0f}) ms"


def with_error(value: float | None, error: float | None, form: str, unit: str) -> str | None:
    """`form` is for a value without an error."""
    if value is None:
        return None
    if error is None or not 0 < error < math.inf:
        return f"{value:{form}} {unit}"
    places = _places(error)
    return f"{value:z.{places}f} ± {error:.{places}f} {unit}"


def _places(error: float) -> int:
    """So many decimal places show two digits of the error."""
    return min(max(1 - math.floor(math.log10(error)), 0), _MOST_PLACES)
