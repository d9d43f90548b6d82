"""A folded candidate, aligned at its best period and DM, whatever file it came from."""

from typing import NamedTuple

from sifter.base.arrays import Floats
from sifter.formats.cube import Cube

DISPERSION_S = 1 / 0.000241  # Delay in seconds at 1 MHz for a DM of 1; PRESTO's value, exactly.

MAX_BINS = 1 << 16
MAX_ROWS = 1 << 16
MAX_PHCX_BYTES = 8 << 20  # This limits the file both packed and unpacked. Real ones are near 50 kB.


class Header(NamedTuple):
    """What a file says of its candidate. A number that it does not give is NaN."""

    period_s: float  # Barycentric where known, otherwise topocentric.
    period_topo_s: float
    period_bary_s: float
    period_derivative: float  # It is in the same frame as `period_s`.
    dm: float  # pc / cm^3
    mjd: float  # Start of the observation; topocentric where known.
    duration_s: float
    ra_deg: float  # J2000
    dec_deg: float
    centre_mhz: float
    bandwidth_mhz: float
    beam: float  # A whole number.


class Fold(NamedTuple):
    """The arrays behind prepfold's plot, at the file's own resolution."""

    header: Header
    time_phase: Floats  # (sub-integrations, bins), earliest first.
    freq_phase: Floats  # (sub-bands, bins), lowest frequency first.
    band_mhz: Floats  # (sub-bands,) the frequency at which each sub-band is dedispersed.
    reduced_chi2: float  # prepfold's; NaN where the file holds no statistics.
    telescope: str = ""
    observation: str = ""  # The name of the data that was folded.
    cube: Cube | None = None  # Some formats hold only the two planes.
    period_second_derivative: float = 0.0  # In s/s^2. The planes are aligned with it, as by prepfold's -searchpdd.

    @property
    def profile(self) -> Floats:
        """(bins,) the summed profile, baseline included."""
        profile: Floats = self.time_phase.sum(axis=0)
        return profile

    @property
    def steady_header(self) -> Header:
        """The header with the period and derivative that, without a second derivative, best follow the pulse's phase.

        The file's own pair holds only at the start. Without the second derivative it may be far off by the end.
        """
        header, second = self.header, self.period_second_derivative
        if not second:
            return header
        # The parabola that best fits t^3 / 6 over a span T has the slope -T^2 / 10 at 0, and the curvature T / 2.
        stretch = 1 - second * header.duration_s**2 / 10 / header.period_s
        if not 0.5 < stretch < 1.5:
            return header
        return header._replace(
            period_s=header.period_s * stretch,
            period_topo_s=header.period_topo_s * stretch,
            period_bary_s=header.period_bary_s * stretch,
            period_derivative=header.period_derivative + second * header.duration_s / 2,
        )
