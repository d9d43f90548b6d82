"""What a run is asked to take in, and what it has taken in so far."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

REPLAY_MARK = "_"  # In the name of a replayed stream, and of no other.


@dataclass(frozen=True)
class Watch:
    """The timing of a watched folder."""

    idle_s: float = 10.0  # After so long with no new file, those that wait are judged.
    max_wait_s: float = 120.0  # So they are if files come too slowly to fill a window in this time.
    patience_s: float = 60.0  # A file that cannot be read, and has not changed for so long, is quarantined.


@dataclass(frozen=True)
class Files:
    paths: tuple[str, ...]
    watch: Watch | None = None
    beam_pattern: str | None = None


@dataclass(frozen=True)
class Replay:
    archive: Path
    speed: float = 0.0  # A multiple of the recorded pace; 0 is flat out.
    start: datetime | None = None
    end: datetime | None = None  # Not included.


Input = Files | Replay


@dataclass
class Tally:
    """One run's files, so far."""

    found: int = 0  # 0 if that cannot be known.
    known: int = 0  # Unchanged since an earlier run, and not read again.
    read: int = 0
    quarantined: int = 0  # Of those read.


def is_watched(source: Input) -> bool:
    return isinstance(source, Files) and source.watch is not None


def is_paced(source: Input) -> bool:
    """Whether candidates may wait long for the rest of their window."""
    return is_watched(source) or (isinstance(source, Replay) and source.speed > 0)


def archives_of(source: Input, written: Path | None) -> list[Path]:
    """Those that will hold a run's records."""
    return [*([written] if written else []), *([source.archive] if isinstance(source, Replay) else [])]
