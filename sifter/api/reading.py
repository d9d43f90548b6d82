"""Read one candidate from Python."""

import math
import os
from dataclasses import dataclass

from sifter.base.arrays import Bytes, Floats
from sifter.base.text import plain
from sifter.formats.files import Reader
from sifter.formats.fold import Header
from sifter.formats.pulsarx import find_search
from sifter.producers.reading import reduce_file
from sifter.reduction.record import EVIDENCE, LYON_FEATURES, REFINEMENT


@dataclass(frozen=True, eq=False)
class Candidate:
    """One file, cleaned, refined and reduced. A number that cannot be known is NaN.

    `profile`, `time_phase`, `freq_phase` and `reduced_chi2` are the file's own, at its best period and DM.
    """

    id: str
    path: str
    telescope: str
    header: Header  # The refined period and DM, the position and so on.
    snr: float
    reduced_chi2: float
    duty_cycle: float
    profile: Floats  # (bins,) as in prepfold's .bestprof.
    time_phase: Floats  # (sub-integrations, bins)
    freq_phase: Floats  # (sub-bands, bins), lowest frequency first.
    planes: Bytes  # (2, 64, 64) the refined fold's two planes, as the networks see them.
    dm_curve: Floats | None  # (33,) S/N from DM 0 to twice the best DM; None with one sub-band.
    features: dict[str, float]  # Lyon's eight.
    evidence: dict[str, float]
    period_error_s: float  # Errors are one standard deviation.
    dm_error: float
    acceleration_m_s2: float  # Along the line of sight, away from us.
    acceleration_error_m_s2: float
    jerk_m_s3: float
    masked_share: float  # The share of the file's data that was masked.
    period_multiple: float  # The file was folded at so many times `header.period_s`.
    file_period_s: float  # These three are the values before cleaning and refining.
    file_dm: float
    file_snr: float
    search_snr: float  # The search's own S/N, from the `.cands` beside a PulsarX archive.

    def __repr__(self) -> str:
        numbers = f"{self.header.period_s * 1e3:.6g} ms, DM {self.header.dm:.1f}, S/N {self.snr:.1f}"
        return f"<Candidate {plain(os.path.basename(self.path))}: {numbers}>"


def read_candidate(path: str | os.PathLike[str]) -> Candidate:
    """Read a `.pfd`, `.phcx` or PSRFITS file. Raises `BadCandidate`, naming the cause, if it cannot be used."""
    path = os.path.abspath(path)
    identity, fold, (record,) = reduce_file(Reader(), path)
    search = find_search(path, fold.header.period_s, fold.header.dm)
    return Candidate(
        id=identity,
        path=path,
        telescope=fold.telescope,
        header=Header(*(float(record[name]) for name in Header._fields)),
        snr=float(record["snr"]),
        reduced_chi2=float(record["reduced_chi2"]),
        duty_cycle=float(record["duty_cycle"]),
        profile=fold.profile,
        time_phase=fold.time_phase,
        freq_phase=fold.freq_phase,
        planes=record["planes"],
        dm_curve=record["dm_curve"] if record["dm_curve"].any() else None,
        features=dict(zip(LYON_FEATURES, record["features"].tolist(), strict=True)),
        evidence=dict(zip(EVIDENCE, record["evidence"].tolist(), strict=True)),
        search_snr=search.search_snr if search and search.search_snr else math.nan,
        **{name: float(record[name]) for name in REFINEMENT},
    )
