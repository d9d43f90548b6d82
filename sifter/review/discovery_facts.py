"""A discovery's numbers as the page, the report and the terminal show them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sifter.base.text import plain
from sifter.review.discovery import Discovery, describe_discovery
from sifter.review.facts import Facts, format_period, known, with_error
from sifter.review.surroundings import load_surroundings
from sifter.sources.galaxy import Neighbour
from sifter.sources.localising import Position
from sifter.sources.sky import format_position
from sifter.sources.timing import Spin
from sifter.store.candidates import Stored
from sifter.store.database import Connection
from sifter.store.sources import Listed

_POOR_FIT = 4.0  # Above this reduced chi-squared, the user is told that the S/N values do not fit the beam.
_MOST_LISTED = 8


def discovery_payload(connection: Connection, folder: Path, candidate: Stored, listed: Listed | None) -> dict[str, Any]:
    """All of it as JSON values, for the fold on show and its source."""
    found = describe_discovery(connection, load_surroundings(folder), candidate, listed)
    return {
        "name": found.name,
        "facts": discovery_facts(found),
        "binary": found.binary,
        "periods": [{"mjd": it.mjd, "period_s": it.period_s, "error_s": it.error_s} for it in found.spins],
        "prepfold": found.refold.command,
        "prepfold_note": found.refold.note,
        "par": found.par,
        "par_note": "" if found.par else why_no_par(found),
    }


def discovery_facts(found: Discovery) -> Facts:
    candidate, spin, dm, position = found.candidate, found.spin, found.dm, found.position
    frame = "barycentric" if position or found.is_barycentric else "topocentric"
    averaged = f", the mean of {found.dm_detections:,} detections" if found.dm_detections > 1 else ""
    lines = {
        "Spin period": spin and f"{format_period(spin.period_s, spin.error_s)}, {frame}, at MJD {spin.mjd:.5f}",
        "DM": dm and f"{with_error(dm.value, dm.error, '.2f', 'pc/cm³')}{averaged}",
        "Acceleration": with_error(candidate.acceleration_m_s2, candidate.acceleration_error_m_s2, ".3g", "m/s²"),
        "Binary": _binary(found),
        "Position": _position(position) if position else "unknown: give a pointing table",
        "From": position and _basis(position, found.beam_width_deg),
        "Galactic": found.galactic and "l = {:.3f}°, b = {:z.3f}°".format(*found.galactic),
        "Distance": _distance(found),
    }
    return known(lines) + [("Nearby", describe_neighbour(neighbour)) for neighbour in found.neighbours]


def history_facts(listed: Listed) -> Facts:
    """When and where a source was seen, and what its folds and their company say of it."""
    source, history = listed.source, listed.source.history
    count = len(history.detections)
    lines: dict[str, str | None] = {
        "Detections": f"{count:,} independent{', confirmed on another night' * history.confirmed}",
        "Nights": _first_and_last(history.nights),
        "Beams": _first_and_last([str(beam) for beam in history.beams]),
        "Evidence": source.evidence,
        "Company": plain(source.reason),
        "Earlier ids": _first_and_last(listed.earlier_ids),
    }
    return known(lines)


def _first_and_last(names: Sequence[str]) -> str:
    """A long list has its middle left out."""
    if len(names) <= _MOST_LISTED:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_LISTED - 2])}, {len(names) - _MOST_LISTED + 1:,} more, and {names[-1]}"


def why_no_par(found: Discovery) -> str:
    return f"A .par file needs {'a period and its epoch' if found.position else 'a position'}."


def describe_spin(spin: Spin) -> str:
    acceleration = with_error(spin.acceleration_m_s2, spin.acceleration_error_m_s2, ".3g", "m/s²")
    return "  ".join(filter(None, (f"MJD {spin.mjd:.5f}", format_period(spin.period_s, spin.error_s), acceleration)))


def describe_neighbour(neighbour: Neighbour) -> str:
    pulsar = neighbour.pulsar
    dm = f", DM {pulsar.dm:.1f}" if pulsar.dm >= 0 else ""
    return f"{plain(pulsar.name)} at {format_angle(neighbour.separation_deg)}: {1e3 / pulsar.frequency_hz:.6g} ms{dm}"


def format_angle(degrees: float) -> str:
    """To two or three digits, in the largest unit of which it has one."""
    value, unit = (
        (degrees, "°") if degrees >= 1 else (degrees * 60, "'") if degrees >= 1 / 60 else (degrees * 3600, '"')
    )
    return f"{value:.{1 if value < 10 else 0}f}{unit}"


def _binary(found: Discovery) -> str | None:
    if found.refold.orbit:
        return f"folded with an orbit of {found.refold.orbit.period_s / 3600:.4g} hours"
    return "likely: the period changes as an orbit would change it" if found.binary else None


def _position(position: Position) -> str:
    errors = (
        f"± {format_angle(position.east_error_deg)} east-west, ± {format_angle(position.north_error_deg)} north-south"
    )
    return f"{format_position(position.ra_deg, position.dec_deg)}, {errors}"


def _basis(position: Position, width_deg: float | None) -> str:
    beam = f"a beam {format_angle(width_deg)} wide" if width_deg else "a beam of unknown width (give --beam-width)"
    text = (
        f"{position.seen} look{'s' * (position.seen != 1)} that saw it and {position.unseen} that did not, with {beam}"
    )
    return f"{text}. The S/N values fit that beam poorly" if position.misfit > _POOR_FIT else text


def _distance(found: Discovery) -> str | None:
    if not found.dispersion:
        return None
    distance_pc, galaxy_dm = found.dispersion
    whole = f"the Galaxy's whole DM here is {galaxy_dm:.0f} by YMW16"
    if distance_pc:
        return f"{distance_pc / 1e3:.2g} kpc; {whole}"
    if found.dm and found.dm.value >= galaxy_dm:
        return f"beyond the model, as real pulsars sometimes are; {whole}"
    return f"unknown; {whole}"
