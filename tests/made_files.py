"""Candidates made for tests."""

import numpy as np

from sifter.formats import pfd
from sifter.formats.fold import Fold, Header
from sifter.reduction.record import reduce
from support import SYNTHETIC


def synthetic_pfd(name="pulsar"):
    return pfd.parse(memoryview(bytearray((SYNTHETIC / f"{name}.pfd").read_bytes())))


def pfd_bytes(fields):
    return pfd.serialise(fields, np.zeros(3), np.zeros(5), np.zeros(5))


def make_fold(cube, dm=50.0, period_s=0.1):
    """From an aligned (parts, bands, bins) cube."""
    header = Header(*[np.nan] * len(Header._fields))._replace(period_s=period_s, dm=dm)
    return Fold(header, cube.sum(axis=1), cube.sum(axis=0), np.linspace(1200, 1500, cube.shape[1]), np.nan)


def pulsar_cube(seed=0, shape=(32, 32, 64), snr=20.0, width=4):
    """White noise and a boxcar pulse of that S/N."""
    cube = np.random.default_rng(seed).normal(size=shape)
    cube[..., 5 : 5 + width] += snr / np.sqrt(shape[0] * shape[1] * width * (1 - width / shape[2]))
    return cube


def made_records(count):
    """Of different pulsars."""
    return np.concatenate([reduce(make_fold(pulsar_cube(seed, (4, 4, 32)))) for seed in range(count)])


def phcx_text(time_phase, freq_phase, section="FFT-pdmpd", bandwidth=-400):
    def plane(tag, rows):
        digits = np.asarray(rows, np.uint8).tobytes().hex().upper()
        lines = "\n".join(digits[start : start + 80] for start in range(0, len(digits), 80))
        return f"<{tag} nBins='{len(rows[0])}' nSub='{len(rows)}' format='02X'>\n{lines}\t\t</{tag}>"

    return f"""<?xml version='1.0'?>
<phcf><head><Telescope>Parkes</Telescope><Coordinate><RA>12.5</RA><Dec>-0.25</Dec></Coordinate>
<CentreFreq>1382</CentreFreq><BandWidth>{bandwidth}</BandWidth><MjdStart>55000.5</MjdStart>
<ObservationLength>560</ObservationLength></head>
<Section name='FFT'><BestValues><TopoPeriod>9</TopoPeriod><Dm>9</Dm></BestValues></Section>
<Section name='{section}'><BestValues><TopoPeriod>0.25</TopoPeriod><BaryPeriod>0.25001</BaryPeriod><Dm>120</Dm>
</BestValues>{plane("SubIntegrations", time_phase)}{plane("SubBands", freq_phase)}</Section></phcf>""".encode()
