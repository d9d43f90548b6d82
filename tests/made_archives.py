"""PSRFITS archives made for tests, and the ones that PulsarX wrote from a simulated filterbank."""

from pathlib import Path

import numpy as np

from sifter.formats import fits

PULSARX = Path(__file__).parent / "pulsarx"
CANDS = PULSARX / "mk_60500.2500000000_cfbf00000.cands"
# The first is at 11.4237 ms and DM 24.6, the second at 23.1007 ms and DM 48 with an acceleration, and the third noise.
PULSAR, BINARY, NOISE = (PULSARX / f"{CANDS.stem}_0000{row}.ar" for row in (2, 4, 7))
TIMER = b" ".ljust(88, b"\0") + b"09-07-2024".ljust(2000, b"\0")
MJD = 60500.25


def table(**columns):
    """Each column has a value, or an array of them, for each row."""
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    kinds = [(name, array.dtype.newbyteorder(">"), array.shape[1:]) for name, array in arrays.items()]
    rows = np.zeros(len(next(iter(arrays.values()))), kinds)
    for name, array in arrays.items():
        rows[name] = array
    return rows


def history(period_s=0.0, bins=1, dedispersed=0, dm=0.0):
    """Two rows, of which only the last counts."""
    return {}, table(TBIN=[9.0, period_s / bins], NBIN=[9, bins], DEDISP=[1 - dedispersed, dedispersed], DM=[9.0, dm])


def polyco(frequency_hz, derivative):
    """Two rows, of which only the second is near in time."""
    coefficients = [[0, 99.0, 0, 0], [0.3, 6.0, derivative * 3600 / 2, 77.0]]
    return {}, table(NCOEF=[3, 3], REF_MJD=[MJD - 1, MJD], REF_F0=[1.0, frequency_hz - 0.1], COEFF=coefficients)


def t2predict(frequency_hz, derivative):
    """Two blocks, of which the second covers 864 s each side of the start. Each row runs over two lines."""

    def block(middle, hz):
        terms = 1e9, hz * 864, derivative * 864**2 / 4
        return [
            *("ChebyModel BEGIN", f"TIME_RANGE {middle - 0.01} {middle + 0.01}", "FREQ_RANGE 1000 2000"),
            *("NCOEFF_TIME 3", "NCOEFF_FREQ 2"),
            *(line for term in terms for line in (f"COEFFS {2 * term!r}", " 0.0")),
            "ChebyModel END",
        ]

    lines = ["ChebyModelSet 2 segments", *block(MJD - 0.02, 1.0), *block(MJD, frequency_hz)]
    return {}, table(PREDICT=np.array(lines, "S64"))


def archive(data, primary=(), keywords=(), tables=(), **columns):
    """From (sub-integrations, polarisations, channels, bins) data. A keyword or column of None is left out."""
    subints, polarisations, channels, bins = data.shape
    primary = {
        "FITSTYPE": "PSRFITS",
        "OBS_MODE": "PSR",
        "TELESCOP": "Parkes",
        "RA": "05:30:00",
        "DEC": "-00:21:30",
        "STT_IMJD": 60500,
        "STT_SMJD": 21599,
        "STT_OFFS": 1.0,
        **dict(primary),
    }
    keywords = {"NPOL": polarisations, "NCHAN": channels, "NBIN": bins, "POL_TYPE": "AABB", "DM": 0.0, **dict(keywords)}
    columns = {
        "TSUBINT": np.full(subints, 10.0),
        "OFFS_SUB": 5.0 + 10 * np.arange(subints),
        "PERIOD": np.full(subints, 0.1),
        "DAT_FREQ": np.tile(1200.0 + 10 * np.arange(channels), (subints, 1)),
        "DAT_WTS": np.ones((subints, channels), "f4"),
        "DAT_OFFS": np.zeros((subints, polarisations * channels), "f4"),
        "DAT_SCL": np.ones((subints, polarisations * channels), "f4"),
        "DATA": data,
        **columns,
    }
    primary, keywords, columns = (
        {name: value for name, value in given.items() if value is not None} for given in (primary, keywords, columns)
    )
    return fits.serialise(primary, {**dict(tables), "SUBINT": (keywords, table(**columns))})


def noise(shape=(4, 1, 3, 16), seed=0):
    return np.random.default_rng(seed).integers(-9000, 9000, shape, np.int16)


def trapum_labels(labels):
    """CandyJar's short and full files for some rows of the `.cands`, with plots renamed as TRAPUM renames them."""
    listed = np.genfromtxt(CANDS, names=True, skip_header=11)
    short = ["beamid,utc,png,classification"]
    full = ["pointing_id,beam_name,mjd_start,utc_start,pepoch,f0_opt,f1_opt,dm_opt,png_path,classification"]
    for row, label in labels.items():
        plot, utc = f"plots/2024-07-09_FIELD_A_cfbf00000_{100 - row:08d}.png", "2024-07-09T06:00:00"
        numbers = ",".join(f"{listed[row - 1][name]:.15f}" for name in ("f0_new", "f1_new", "dm_new"))
        short.append(f"0,{utc},{plot},{label}")
        full.append(f"1,cfbf00000,{MJD:.10f},{utc},60500.2503703703704,{numbers},{plot},{label}")
    return "\n".join([*short, ""]), "\n".join([*full, ""])
