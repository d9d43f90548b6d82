"""Read the Parkes HTRU survey's `.phcx` XML, plain or gzipped."""

import math

import numpy as np
from isal import isal_zlib
from lxml import etree

from sifter.base.arrays import Floats
from sifter.base.errors import BadCandidate
from sifter.formats.fold import MAX_BINS, MAX_PHCX_BYTES, MAX_ROWS, Fold, Header

_MAX_MARKUP = 20_000  # Tags and attributes. Real files have about 200.
_MAX_GZIP_MEMBERS = 256  # gzip writes one, and bgzip one for each 64 kB.
_LARGEST = 1e12  # A number beyond this is taken as unknown, and one under its inverse as zero.
_OPTIMISED_SECTIONS = ("PDMP", "FFT-pdmpd")  # HTRU1 and HTRU2.

_Elements = dict[str, etree._Element]


def parse(data: bytes) -> Fold:
    """The optimised section of a candidate. Its rows are already aligned, and each is scaled to 0..255."""
    root = _parse_xml(_gunzip(data) if data.startswith(b"\x1f\x8b") else data)
    section = next((s for s in root.iterchildren("Section") if s.get("name") in _OPTIMISED_SECTIONS), None)
    if section is None:
        raise BadCandidate(f"the XML has no optimised section ({' or '.join(_OPTIMISED_SECTIONS)})")
    elements = _children(section)
    time_phase, freq_phase = _plane(elements, "SubIntegrations"), _plane(elements, "SubBands")
    if time_phase.shape[1] != freq_phase.shape[1]:
        raise BadCandidate("SubIntegrations and SubBands have different numbers of bins")

    head, best = _children(_children(root).get("head")), _children(elements.get("BestValues"))
    position, origin = _children(head.get("Coordinate")), _children(head.get("Origin"))
    signed_mhz = _number(head, "BandWidth")
    topo_s, bary_s = (s if s > 0 else math.nan for s in (_number(best, "TopoPeriod"), _number(best, "BaryPeriod")))
    header = Header(
        period_s=bary_s if bary_s > 0 else topo_s,
        period_topo_s=topo_s,
        period_bary_s=bary_s,
        period_derivative=math.nan,
        dm=_number(best, "Dm"),
        mjd=_number(head, "MjdStart"),
        duration_s=_number(head, "ObservationLength"),
        ra_deg=_number(position, "RA"),
        dec_deg=_number(position, "Dec"),
        centre_mhz=_number(head, "CentreFreq"),
        bandwidth_mhz=abs(signed_mhz),
        beam=_number(origin, "Beam"),
    )
    if not header.period_s > 0 or math.isnan(header.dm):
        raise BadCandidate("BestValues lacks a positive period or a DM")
    if not 0 < header.bandwidth_mhz < 2 * header.centre_mhz:
        raise BadCandidate(f"the band is impossible: {signed_mhz:g} MHz around {header.centre_mhz:g} MHz")

    subbands = len(freq_phase)
    band_mhz = header.centre_mhz + header.bandwidth_mhz * ((np.arange(subbands) + 0.5) / subbands - 0.5)
    freq_phase = _match_phase(freq_phase[::-1] if signed_mhz < 0 else freq_phase, time_phase)
    names = _text(head, "Telescope"), _text(head, "SourceID")
    return Fold(header, time_phase, freq_phase, band_mhz, math.nan, *names)


def _gunzip(data: bytes) -> bytes:
    text = b""
    for _ in range(_MAX_GZIP_MEMBERS):
        member = isal_zlib.decompressobj(16 + isal_zlib.MAX_WBITS)
        try:
            text += member.decompress(data, MAX_PHCX_BYTES + 1 - len(text))
        except isal_zlib.error as error:  # type: ignore[misc]  # isal's type stub declares `error` wrongly.
            raise BadCandidate(f"damaged gzip data: {error}") from None
        if len(text) > MAX_PHCX_BYTES:
            raise BadCandidate(f"the gzip data unpacks to more than the limit of {MAX_PHCX_BYTES >> 20} MiB")
        if not member.eof:
            raise BadCandidate("cut off: the gzip stream ends early")
        data = member.unused_data.lstrip(b"\0")  # Tapes pad with zeros.
        if not data:
            return text
    raise BadCandidate(f"the gzip data unpacks in more than the limit of {_MAX_GZIP_MEMBERS} members")


def _parse_xml(text: bytes) -> etree._Element:
    """It is read as UTF-8 whatever it declares, so that no other encoding can hide markup from the checks."""
    codes = np.frombuffer(text, np.uint8)
    if np.count_nonzero(codes == ord("<")) + np.count_nonzero(codes == ord("=")) > _MAX_MARKUP:
        raise BadCandidate(f"the XML has more than the limit of {_MAX_MARKUP:,} tags and attributes")
    if b"!" in text and b"<!DOCTYPE" in text:  # One byte is found 50 times faster than a word.
        raise BadCandidate("the XML declares a DOCTYPE, which no .phcx has and which can hide an entity bomb")
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        return etree.fromstring(text, parser)
    except etree.XMLSyntaxError as error:
        raise BadCandidate(f"cut off or not well-formed XML: {error.msg}") from None


def _children(parent: etree._Element | None) -> _Elements:
    """The first child with each tag. This is several times quicker than a `find` for each."""
    return {} if parent is None else {child.tag: child for child in reversed(parent)}


def _text(elements: _Elements, tag: str) -> str:
    return (elements[tag].text or "").strip() if tag in elements else ""


def _number(elements: _Elements, tag: str) -> float:
    text = _text(elements, tag)
    if not text:
        return math.nan
    try:
        value = float(text)
    except ValueError:
        raise BadCandidate(f"{tag} is not a number: {text[:40]!r}") from None
    return math.nan if not abs(value) < _LARGEST else 0.0 if abs(value) < 1 / _LARGEST else value


def _plane(section: _Elements, tag: str) -> Floats:
    element = section.get(tag)
    if element is None:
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
    cut = plane.shape[1] - int(correlation.argmax())
    return np.concatenate([plane[:, cut:], plane[:, :cut]], axis=1)
