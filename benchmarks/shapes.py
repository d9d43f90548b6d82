"""`sifter.sift` on one core, over folds of other shapes and formats, from memory and from the disk.

    python benchmarks/shapes.py [--folder DIR] [--real FOLDER] [--psrfits]

DIR must be on a disk. --real also times `sifter.read_candidate` on the real candidates in FOLDER.
--psrfits times only that format, and compares its reader with astropy and, if it is installed, fitsio.
"""

import gzip
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from astropy.io import fits
from harness import REPEATS, ROOT, arguments, check_verdicts, night_of_files, read_plainly, workspace

import sifter
from sifter.formats import pfd
from sifter.formats.files import Reader
from sifter.formats.prepfold import align
from sifter.producers.simulator.psrfits import to_psrfits

sys.path.insert(0, str(ROOT / "tests"))
from made_archives import CANDS, NOISE, PULSAR
from made_files import pfd_bytes, phcx_text

SHAPES = {(16, 4, 8): 2048, (16, 16, 32): 2048, (64, 32, 64): 1024, (32, 128, 128): 256, (64, 64, 256): 128}
CONVERTED = (32, 16, 64)


def as_time_series(fields: pfd.Pfd) -> bytes:
    """With one sub-band: dedispersed and summed, as a fold of a .dat file is."""
    cube = align(fields).time_phase[:, None]
    frequency = 1 / (fields.period_bary if fields.barycentric else fields.period_topo)[0]
    stats = np.concatenate([fields.stats[:, :1, :1], fields.stats.sum(axis=1, keepdims=True)[..., 1:]], axis=2)
    return pfd_bytes(fields._replace(cube=cube, stats=stats, channels=1, fold_frequency=(frequency, 0, 0)))


def as_phcx(fields: pfd.Pfd) -> bytes:
    def scaled(rows):
        return np.round(255 * (rows - rows.min(axis=1, keepdims=True)) / (np.ptp(rows, axis=1, keepdims=True) + 1e-30))

    fold = align(fields)
    text = phcx_text(scaled(fold.time_phase), scaled(fold.freq_phase), bandwidth=fold.header.bandwidth_mhz)
    for made, own in (
        (b">0.25001<", fold.header.period_s),
        (b">120<", fold.header.dm),
        (b">1382<", fold.header.centre_mhz),
    ):
        text = text.replace(made, b">%r<" % float(own))
    return gzip.compress(text)


def as_psrfits(fields: pfd.Pfd) -> bytes:
    return to_psrfits(align(fields))


def converted(night: Path, folder: Path, suffix: str, convert: Callable[[pfd.Pfd], bytes]) -> Path:
    folder.mkdir()
    shutil.copy(night / "truth.csv", folder)
    for path in night.glob("*.pfd"):
        (folder / (path.name + suffix)).write_bytes(convert(pfd.parse(memoryview(bytearray(path.read_bytes())))))
    return folder


def evict(paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(clock: Callable[[], float], work: Callable[..., object], *given: object, **named: object) -> float:
    started = clock()
    work(*given, **named)
    return clock() - started


def report(label: str, night: Path, fresh: Callable[[], Path], **limits) -> None:
    paths = sorted(path for path in night.iterdir() if path.name != "truth.csv")
    ms = 1e3 / len(paths)
    sifter.sift(night, out := fresh(), workers=1)
    verdicts = check_verdicts(night, out, **limits)
    read_s = min(read_plainly(paths) for _ in range(REPEATS))
    warm_s = min(timed(time.process_time, sifter.sift, night, workers=1) for _ in range(REPEATS))
    evict(paths)
    cold_read_s = read_plainly(paths, time.perf_counter, [2048])
    evict(paths)
    cold_s = timed(time.perf_counter, sifter.sift, night, workers=1)
    print(
        f"{label}, {len(paths):,} of {paths[0].stat().st_size / 1e3:,.0f} kB: {warm_s * ms:.2f} ms of CPU against "
        f"{read_s * ms:.3f} to read; cold, {cold_s * ms:.2f} ms against {cold_read_s * ms:.2f}; {verdicts}",
        flush=True,
    )


def report_pulsarx(fresh: Callable[[], Path], count: int = 4096) -> None:
    """Copies of two files that PulsarX wrote, in beams of 128 with their `.cands`. Each differs in a header's card."""
    for source, verdict in ((NOISE, "reject"), (PULSAR, "accept")):
        (night := fresh()).mkdir()
        content = source.read_bytes()
        *keys, names, row = (line for line in CANDS.read_text().splitlines() if line[0] in f"#{source.stem[-1]}")
        rows = [f"{number + 1}\t{row.split(None, 1)[1]}" for number in range(128)]
        for beam in range(count // len(rows)):
            stem = f"{CANDS.stem[:-5]}{beam:05d}"
            (night / f"{stem}.cands").write_text("\n".join([*keys, names, *rows, ""]))
            for number in range(len(rows)):
                copy = content.replace(b"OBSERVER= '        '", b"OBSERVER= '%04d%04d'" % (beam, number))
                (night / f"{stem}_{number + 1:05d}.ar").write_bytes(copy)
        if [result.verdict for result in sifter.sift(night, workers=1).results] != [verdict] * count:
            sys.exit(f"not every copy of {source.name} has the verdict {verdict}")
        took_s = min(timed(time.process_time, sifter.sift, night, workers=1) for _ in range(REPEATS))
        size_kb = len(content) / 1e3
        print(f"PulsarX, {count:,} of {size_kb:.0f} kB to {verdict}: {1e3 * took_s / count:.2f} ms of CPU", flush=True)
        shutil.rmtree(night)


def report_fits_readers(count: int = 100) -> None:
    """The libraries only open the file and scale its cube. Ours also hashes, weighs, aligns and sums it."""

    def scaled(rows):
        return rows["DATA"].reshape(*rows["DAT_SCL"].shape, -1) * rows["DAT_SCL"][..., None].astype(float)

    def with_astropy(path):
        with fits.open(path) as file:
            return scaled(file["SUBINT"].data)

    readers = {"ours": Reader().read, "astropy": with_astropy}
    with suppress(ImportError):
        import fitsio

        readers["fitsio"] = lambda path: scaled(fitsio.read(path, "SUBINT"))
    for name, read in readers.items():
        took_s = min(timed(time.process_time, list, map(read, [str(PULSAR)] * count)) for _ in range(REPEATS))
        print(f"Reading PulsarX's file, {name}: {1e3 * took_s / count:.2f} ms")


def report_real(folder: Path) -> None:
    for suffix in (".pfd", ".phcx.gz"):
        paths = []
        for path in sorted(folder.rglob(f"*{suffix}")):
            with suppress(sifter.BadCandidate):
                paths.append(sifter.read_candidate(path).path)
        took_s = min(timed(time.process_time, list, map(sifter.read_candidate, paths)) for _ in range(REPEATS))
        size_kb = sum(map(os.path.getsize, paths)) / len(paths) / 1e3
        print(f"read_candidate, {len(paths)} real {suffix} of {size_kb:,.0f} kB: {1e3 * took_s / len(paths):.2f} ms")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--psrfits", action="store_true")
    options = parser.parse_args()
    with workspace(options.folder) as (folder, fresh):
        report_pulsarx(fresh)
        report("PSRFITS", converted(night_of_files(folder, 2048, 16, 32, 64), fresh(), ".ar", as_psrfits), fresh)
        if options.psrfits:
            report_fits_readers()
            return
        for shape, count in SHAPES.items():
            label = "{} parts, {} sub-bands, {} bins".format(*shape)
            # A slow pulsar's pulse is far narrower than one of 8 bins, and loses most of its S/N in them.
            report(label, night_of_files(folder, count, *shape), fresh, least_recall=0.9 if shape[2] > 8 else 0.5)
        night = night_of_files(folder, 2048, *CONVERTED)
        # Without a band, steady interference cannot be told from a pulsar, and both go to review.
        series = converted(night, fresh(), "", as_time_series)
        report("one sub-band", series, fresh, least_recall=0.7, most_false=0.1, passing="review")
        report(".phcx.gz", converted(night, fresh(), ".phcx.gz", as_phcx), fresh)
    if options.real:
        report_real(options.real)


if __name__ == "__main__":
    main()
