"""Read the Parkes HTRU survey's `.phcx` XML, plain or gzipped."""

import gzip
import io
import math
import zlib
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from sifter.arrays import Floats
from sifter.errors import BadCandidate
from sifter.formats.fold import MAX_BINS, MAX_ROWS, Fold, Header

MAX_BYTES = 8 << 20  # Packed or unpacked. Real files are near 50 kB.
_MAX_MARKUP = 20_000  # Tags and attributes. Real files have about 200.
_OPTIMISED_SECTIONS = ("PDMP", "FFT-pdmpd")  # HTRU1 and HTRU2.


class _NoDoctype(TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise BadCandidate("the XML declares a DOCTYPE, which no .phcx has and which can hide an entity bomb")


def parse(data: bytes) -> Fold:
    """The optimised section of a candidate. Its rows are already aligned, and each is scaled to 0..255."""
    root = _parse_xml(_gunzip(data) if data.startswith(b"\x1f\x8b") else data)
    section = next((s for s in root.iterfind("Section") if s.get("name") in _OPTIMISED_SECTIONS), None)
    if section is None:
        raise BadCandidate(f"the XML has no optimised section ({' or '.join(_OPTIMISED_SECTIONS)})")
    time_phase, freq_phase = _plane(section, "SubIntegrations"), _plane(section, "SubBands")
    if time_phase.shape[1] != freq_phase.shape[1]:
        raise BadCandidate("SubIntegrations and SubBands have different numbers of bins")

    signed_mhz = _number(root, "head/BandWidth")
    topo_s, bary_s = (_number(section, f"BestValues/{frame}Period") for frame in ("Topo", "Bary"))
    header = Header(
        period_s=bary_s if bary_s > 0 else topo_s,
        period_topo_s=topo_s if topo_s > 0 else math.nan,
        period_bary_s=bary_s if bary_s > 0 else math.nan,
        period_derivative=math.nan,
        dm=_number(section, "BestValues/Dm"),
        mjd=_number(root, "head/MjdStart"),
        duration_s=_number(root, "head/ObservationLength"),
        ra_deg=_number(root, "head/Coordinate/RA"),
        dec_deg=_number(root, "head/Coordinate/Dec"),
        centre_mhz=_number(root, "head/CentreFreq"),
        bandwidth_mhz=abs(signed_mhz),
        beam=_number(root, "head/Origin/Beam"),
    )
    if not header.period_s > 0 or math.isnan(header.dm):
        raise BadCandidate("BestValues lacks a positive period or a DM")
    if not 0 < header.bandwidth_mhz < 2 * header.centre_mhz:
        raise BadCandidate(f"the band is impossible: {signed_mhz:g} MHz around {header.centre_mhz:g} MHz")

    bands = len(freq_phase)
    band_mhz = header.centre_mhz + header.bandwidth_mhz * ((np.arange(bands) + 0.5) / bands - 0.5)
    freq_phase = _match_phase(freq_phase[::-1] if signed_mhz < 0 else freq_phase, time_phase)
    telescope, observation = (root.findtext(f"head/{tag}", "").strip() for tag in ("Telescope", "SourceID"))
    return Fold(header, time_phase, freq_phase, band_mhz, math.nan, telescope, observation)


def _gunzip(data: bytes) -> bytes:
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except EOFError:
        raise BadCandidate("cut off: the gzip stream ends early") from None
    except (OSError, zlib.error) as error:
        raise BadCandidate(f"damaged gzip data: {error}") from None
    if len(text) > MAX_BYTES:
        raise BadCandidate(f"the gzip data unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
    return text


def _parse_xml(text: bytes) -> Element:
    if text.count(b"<") + text.count(b"=") > _MAX_MARKUP:
        raise BadCandidate(f"the XML has more than the limit of {_MAX_MARKUP:,} tags and attributes")
    parser = XMLParser(target=_NoDoctype())
    try:
        for start in range(0, len(text), 1 << 16):  # In pieces, so that a DOCTYPE stops the parser early.
            parser.feed(text[start : start + (1 << 16)])
        root: Element = parser.close()
    except (ParseError, LookupError, ValueError) as error:
        raise BadCandidate(f"cut off or not well-formed XML: {error}") from None
    return root


def _number(parent: Element, path: str) -> float:
    if not (text := parent.findtext(path, "").strip()):
        return math.nan
    try:
        value = float(text)
    except ValueError:
        raise BadCandidate(f"{path} is not a number: {text[:40]!r}") from None
    return value if math.isfinite(value) else math.nan


def _plane(section: Element, tag: str) -> Floats:
    if (element := section.find(tag)) is None:
        raise BadCandidate(f"the optimised section has no {tag}")
    try:
        rows, bins = int(element.get("nSub", "")), int(element.get("nBins", ""))
        values = bytes.fromhex("".join((element.text or "").split()))
    except ValueError:
        raise BadCandidate(f"{tag} needs whole nSub and nBins, and hexadecimal bytes") from None
    if not (1 <= rows <= MAX_ROWS and 2 <= bins <= MAX_BINS) or len(values) != rows * bins:
        raise BadCandidate(f"{tag} claims {rows} rows of {bins} bins and holds {len(values):,} values")
    return np.frombuffer(values, np.uint8).reshape(rows, bins).astype(np.float64)


def _match_phase(plane: Floats, reference: Floats) -> Floats:
    """Roll `plane` onto `reference`: the two are written with different zeros of phase."""
    spectra = np.fft.rfft([reference.sum(axis=0), plane.sum(axis=0)])
    correlation = np.fft.irfft(spectra[0] * spectra[1].conj(), plane.shape[1])
    return np.roll(plane, int(correlation.argmax()), axis=1)
