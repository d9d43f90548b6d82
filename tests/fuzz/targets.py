"""What is fuzzed. Each function must return, or raise `SifterError`, whatever its bytes; a warning is a fault too.

What a parser accepts must also be fit for the stages after it. So a function may return a `Run` to be tried.
"""

import shutil
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fuzz import seeds
from made_archives import PULSAR, archive, history
from made_files import pfd_bytes, synthetic_pfd

from driving import give_knowledge, sift_batches, without_columns
from sifter import SifterError
from sifter.formats import candyjar, pulsarx
from sifter.formats.features import read_features
from sifter.pipeline import stages
from sifter.producers.reading import BatchReader
from sifter.reduction.record import from_features
from sifter.scoring.bundle import load_bundle
from sifter.scoring.verdicts import MergeSettings
from sifter.sources.birdies import read_birdies
from sifter.sources.catalogue import read_catalogue
from sifter.sources.label_matching import Folded, LabelMatcher
from sifter.sources.pointings import read_pointings
from sifter.stream.batches import Batch, Entry, Unread
from sifter.stream.chunks import Chunk
from sifter.wire import messages, rows
from support import SYNTHETIC

_bundle, _reader, _pulsar = cache(load_bundle), cache(BatchReader), cache(synthetic_pfd)


def _read(*paths):
    return _reader().read(Unread([Entry(str(path), 0, 0) for path in paths]))


@cache
def _good_batch():
    return _read(SYNTHETIC / "pulsar.pfd", SYNTHETIC / "msp.pfd")


def _save(path, data):
    path.write_bytes(data)
    return path


class Run(NamedTuple):
    """Besides these it has good candidates and a catalogue."""

    batches: Sequence[Batch] = ()
    catalogs: Sequence[Path] = ()
    birdies: Sequence[Path] = ()
    pointings: Path | None = None

    def sift(self, folder):
        shutil.rmtree(out := folder / "out", ignore_errors=True)
        catalogs = self.catalogs or [_save(folder / "psrcat.db", seeds.catalogues()[0])]
        give_knowledge(out, catalogs, self.birdies, self.pointings)
        sift_batches([*self.batches, _good_batch()], out, _bundle())


def _candidate(data, path):
    batch = _read(_save(path, data))
    if batch.skipped:
        raise SifterError(batch.skipped[0].reason)
    (record,) = batch.candidates["records"]
    assert np.isfinite([record["snr"], record["reduced_chi2"], record["duty_cycle"]]).all()
    try:
        rows.to_records(rows.to_table(Chunk("s", 0, 0, 0, batch.candidates, [], False)))
    except rows.Undecodable as error:
        raise AssertionError("a file was read whose record no service would take") from error
    return Run([batch])


def pfd(data, folder):
    return _candidate(data, folder / "made.pfd")


def fold(data, folder):
    """A `.pfd` whose size is always right: three bytes give its shape, and the rest its numbers."""
    parts, bands, bins = (1 + size % most for size, most in zip(data.ljust(3), (72, 70, 256), strict=False))
    numbers = np.frombuffer(body := data[3:].ljust(8 * 24, b"\0"), "<f8", len(body) // 8)
    head = numbers[:16].tolist()
    fields = _pulsar()._replace(
        **dict(zip(seeds.FOLD_NUMBERS, head, strict=False)),
        period_topo=head[7:10],
        period_bary=head[10:13],
        fold_frequency=head[13:],
        channels=2 * bands,
        stats=np.tile(numbers[16:23], (parts, bands, 1)),
        cube=numbers[23 + np.arange(parts * bands * bins) % (len(numbers) - 23)].reshape(parts, bands, bins),
    )
    return pfd(pfd_bytes(fields), folder)


def phcx(data, folder):
    return _candidate(data, folder / "made.phcx")


def psrfits(data, folder):
    return _candidate(data, folder / "made.ar")


def subints(data, folder):
    """An archive whose layout is always right: four bytes give its shape, and the rest its numbers."""
    shape = [1 + size % most for size, most in zip(data.ljust(4), (72, 4, 70, 128), strict=False)]
    (rows, polarisations, channels, _), index = shape, np.arange(shape[0])
    numbers = np.frombuffer(body := data[4:].ljust(8 * 11, b"\0"), "<f8", len(body) // 8)
    dm, period_s, slowing_s, length_s, step_s, low_mhz, step_mhz, weight, scale, offset = numbers[:10].tolist()
    with np.errstate(all="ignore"):
        content = archive(
            np.resize(numbers[10:], shape),
            keywords={"DM": dm},
            tables={"HISTORY": history(period_s, dedispersed=len(data) % 2)} if len(data) % 3 else {},
            PERIOD=period_s + slowing_s * index,
            TSUBINT=np.full(rows, length_s),
            OFFS_SUB=step_s * (index + 0.5),
            DAT_FREQ=np.tile(low_mhz + step_mhz * np.arange(channels), (rows, 1)),
            DAT_WTS=np.full((rows, channels), weight),
            DAT_SCL=np.full((rows, polarisations * channels), scale),
            DAT_OFFS=np.full((rows, polarisations * channels), offset),
        )
    return psrfits(content, folder)


def cands(data, folder):
    listed = pulsarx.parse_cands(data.decode("utf-8", "replace"))
    search = listed and listed.search(pulsarx.parse_name(str(PULSAR)).row, 0.0114237, 24.54332163)
    if not search:
        raise SifterError("the file says nothing of this archive")
    assert all(number is None or 0 < number < np.inf for number in search[2:])


def catalogue(data, folder):
    for pulsar in read_catalogue(path := _save(folder / "catalogue", data)).pulsars:
        assert pulsar.frequency_hz > 0, pulsar
        assert not np.isinf(pulsar[1:]).any(), pulsar
    return Run(catalogs=[path])


def birdies(data, folder):
    listed = read_birdies(path := _save(folder / "birdies", data))
    assert np.isfinite([birdie[:2] for birdie in listed]).all()
    return Run(birdies=[path])


def pointings(data, folder):
    for pointing in read_pointings(path := _save(folder / "pointings", data)):
        assert 0 <= pointing.ra_deg <= 360 and abs(pointing.dec_deg) <= 90, pointing
    return Run(pointings=path)


def table(data, folder):
    features, _, faults = read_features(_save(folder / "table", data))
    assert np.flatnonzero(~np.isfinite(features.astype(np.float32)).all(axis=1)).tolist() == sorted(faults)


def labels(data, folder):
    saved = candyjar.read_labels(_save(folder / "labels.csv", data), ("RFI", "T1_CAND"))
    fold = Folded("0" * 32, "/night/b.ar", 0, 60500.25, 64.0, 0.0114237, 0.0, 24.5433)
    matched, unmatched = LabelMatcher(saved).match([fold])
    assert len(matched) <= 1 and len(matched) + len(unmatched) <= len(saved)


def chunk(data, folder):
    found = rows.decode_chunk(data)
    assert without_columns(rows.decode_chunk(rows.encode_chunk(found))) == without_columns(found)
    if not found.candidates:
        return None
    assert np.isfinite(stages.fuse(_bundle(), found.candidates["records"])).all()
    return Run([Batch(found.candidates, found.skipped)])


def scores(data, folder):
    found = messages.decode_scores(data)
    assert np.isfinite(found.chunk.candidates["cnn_log_odds"]).sum() == len(found.chunk.candidates)
    again = messages.decode_scores(messages.encode_scores(found, MergeSettings(1, 1, 0)))
    assert (again[:3], without_columns(again.chunk)) == (found[:3], without_columns(found.chunk))


def votes(data, folder):
    found = messages.decode_votes(data)
    assert ((found.offsets >= 0) & (found.offsets < found.end)).all()
    assert np.isfinite(found.points).all() and len(found.points) == len(found.offsets)
    unknown = np.full(len(found.offsets), np.nan)
    outcomes = stages.merge(_bundle(), unknown, found.first, found.second, from_features(np.zeros((len(unknown), 8))))
    assert ((outcomes["cluster_score"] >= 0) & (outcomes["cluster_score"] <= 1)).all()


class Target(NamedTuple):
    check: Callable[[bytes, Path], Run | None]
    seeds: Callable[[], list[bytes]]

    def accepts(self, data, folder, sift=False):
        """With `sift`, which is slow, an input that is accepted is taken through a whole run."""
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            try:
                run = self.check(data, folder)
            except SifterError as error:
                assert str(error).encode()
                return False
            if run and sift:
                run.sift(folder)
        return True


TARGETS = {
    "pfd": Target(pfd, seeds.pfds),
    "fold": Target(fold, seeds.folds),
    "phcx": Target(phcx, seeds.phcxs),
    "psrfits": Target(psrfits, seeds.archives),
    "subints": Target(subints, seeds.archive_numbers),
    "cands": Target(cands, seeds.cands),
    "catalogue": Target(catalogue, seeds.catalogues),
    "birdies": Target(birdies, seeds.birdies),
    "pointings": Target(pointings, seeds.pointings),
    "table": Target(table, seeds.tables),
    "labels": Target(labels, seeds.labels),
    "chunk": Target(chunk, seeds.chunks),
    "scores": Target(scores, seeds.scores),
    "votes": Target(votes, seeds.votes),
}
