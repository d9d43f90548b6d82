"""Sort files and candidates into the few kinds that are counted. None of this bears on a verdict."""

import time

import numpy as np

from sifter.base.arrays import Bools, Floats, Records
from sifter.monitoring.rounds import Round

_CAUSE_WORDS = {
    "unreadable": ("unreadable", "not a regular file"),
    "empty": ("empty file",),
    "cut_off": ("cut off",),
    "too_large": ("the limit",),
    "no_data": ("not finite", "is flat", "lone profile"),
}
CAUSES = (*_CAUSE_WORDS, "malformed")
INTERFERENCE_KINDS = ("low_dm", "mains", "many_beams")
BRANCH_PASSES = 0.5  # The branches disagree if just one of them scores this much.

_LOW_DM = 2.0  # No radio pulsar is known below it.
_MAINS_HZ, _MAINS_HARMONICS, _MAINS_TOLERANCE = (50.0, 60.0), 8, 2e-3
_MANY_BEAMS, _SAME_PERIOD = 4, 2e-4  # A signal in so many beams, at periods that agree so well, is not from the sky.


def cause_of(reason: str) -> str:
    """One of `CAUSES`, for a quarantined file's reason."""
    return next((cause for cause, words in _CAUSE_WORDS.items() if any(w in reason for w in words)), "malformed")


def interference(records: Records) -> dict[str, Bools]:
    """Which of a unit's candidates show each of the `INTERFERENCE_KINDS`."""
    period_s = np.where(np.isnan(records["period_topo_s"]), records["period_s"], records["period_topo_s"])
    harmonic = 1 / np.multiply.outer(period_s, _MAINS_HZ)
    nearest = np.clip(np.rint(harmonic), 1, _MAINS_HARMONICS)
    mains = (np.abs(harmonic / nearest - 1) < _MAINS_TOLERANCE).any(axis=1)
    band, beam = np.rint(np.log(period_s) / _SAME_PERIOD), records["beam"]
    bands, beams = np.unique(np.unique((band + 1j * beam)[~np.isnan(band + beam)]).real, return_counts=True)
    return dict(
        zip(
            INTERFERENCE_KINDS,
            (records["dm"] < _LOW_DM, mains, np.isin(band, bands[beams >= _MANY_BEAMS])),
            strict=True,
        )
    )


def latencies_s(done: Round) -> Floats:
    """The time since each candidate that was just stored was read. A replay has none."""
    seen_ns = [entry.seen_ns for entry in done.stored.entries] if done.stored and not done.replayed else []
    return np.maximum(time.time() - np.array([ns for ns in seen_ns if ns], np.float64) / 1e9, 0)
