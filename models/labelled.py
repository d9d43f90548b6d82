"""Find labelled candidates, kept in any of the ways that surveys keep them."""

import math
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifter.base.arrays import Records
from sifter.base.errors import BadCandidate, SifterError
from sifter.base.text import printable
from sifter.formats import candyjar
from sifter.formats.delimited import Row, Table, is_number, plain_name, read_table
from sifter.formats.features import FEATURES, MAX_BYTES, read_features
from sifter.formats.files import Reader
from sifter.formats.fold import Fold, Header
from sifter.formats.labels import LABEL_HEADINGS, is_label, parse_label
from sifter.formats.names import find_beam
from sifter.formats.readers import is_candidate
from sifter.pipeline.records import load_record, read_again
from sifter.producers.folder import check_paths, count_files, find_files
from sifter.reduction.record import from_features
from sifter.sources.label_matching import Folded, LabelMatcher
from sifter.store.database import DATABASE, connect
from sifter.store.labels import IS_PULSAR, Label, agreed_labels, training_labels

Band = tuple[float, float]  # The lowest and highest frequency, in MHz.

_LISTS = ("labels.csv", "truth.csv")
_PLANES, _INDEX = "planes.npz", "index.csv"
_PATH_HEADINGS = ("file", "filename", "name", "candidate", "pfd")
_LABEL_COLUMNS = {"label": LABEL_HEADINGS, "source": ("pulsar", "psr", "sourceid")}
_EXPORTED = ("id", "path", "reviewer", "label")  # These headings mark the labels that `sifter export` writes.
_TITLE_ROWS = 10
_GHRSS_POINTING, _GHRSS_BAND = re.compile(r"HR_\d{4}[+-]\d\d"), (306.0, 339.0)


class Item(NamedTuple):
    """A labelled candidate. Without `content` or a `fault`, `name` is the file to read."""

    name: str
    is_pulsar: bool
    source: str = ""
    content: Fold | Records | None = None
    id: str = ""  # A record carries the id of the file that it was made from.
    fault: str = ""  # Why it cannot be used.


def find_labelled(path: Path, band: Band | None = None, archives: Sequence[Path] = ()) -> list[Item]:
    """Candidates whose label is blank or doubtful are left out. CandyJar's labels are joined to those in `archives`."""
    check_paths([str(path)])
    if not path.is_dir():
        items = _from_file(path, archives)
    elif (path / DATABASE).exists():
        items = _from_reviews(path)
    elif (path / _PLANES).exists():
        items = _from_arrays(path, band)
    else:
        listed = next((path / name for name in _LISTS if (path / name).exists()), None)
        items = _from_file(listed, archives) if listed else _from_class_folders(path)
    found = list(items)
    if not found:
        raise SifterError(f"{printable(str(path))} has no candidates labelled as pulsars or non-pulsars")
    return found


def _from_file(path: Path, archives: Sequence[Path]) -> Iterator[Item]:
    if is_candidate(path.name):
        raise SifterError(f"{printable(str(path))} has no label: give a label list, or a folder of class folders")
    if path.name == _PLANES:
        raise SifterError(f"give the folder that holds {_PLANES} and {_INDEX}, not {printable(str(path))}")
    table = None if path.suffix.lower() == ".arff" else read_table(path, MAX_BYTES)
    if table and candyjar.holds_labels(table):
        return _from_candyjar(table, archives or [path.parent])
    if table and _holds_exported_labels(table):
        return _from_export(table, archives)
    return _from_list(table) if table and _is_list(table) else _from_features(path)


def _is_list(table: Table) -> bool:
    """A feature table may name files too, but then its rows hold eight numbers, and it has no column of periods."""
    sample = [row.cells for row in table.rows[:200]]
    short = 2 * sum(sum(map(is_number, cells)) < FEATURES for cells in sample) > len(sample)
    return any(map(is_candidate, chain(*sample))) and (short or "period_s" in chain(*sample))


def _label(table: Table, row: Row, text: str) -> bool | None:
    try:
        return parse_label(text)
    except ValueError as error:
        raise table.fault(row, str(error)) from None


def _locator(table: Table, folders: Sequence[Path]) -> Callable[[Row, str], str]:
    """A function that finds a listed file. Lists often give bare names, or the paths of another machine."""
    folder = table.path.parent

    @cache
    def by_name() -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in find_files(list(map(str, folders))):
            paths[os.path.basename(path)].append(path)
        return paths

    def locate(row: Row, name: str) -> str:
        path = os.path.abspath(folder / name)
        if os.path.exists(path):
            return path
        matches = by_name().get(re.split(r"[/\\]", name)[-1], [path])
        if len(matches) > 1:
            raise table.fault(row, f"{len(matches)} files are named {name!r}: give its path from {folder}")
        return matches[0]

    return locate


def _from_list(table: Table) -> Iterator[Item]:
    """A CSV with `path` and `label` columns, or lines of a name and a label. Names are relative to the list."""
    locate = _locator(table, [table.path.parent])
    with suppress(SifterError):
        if not any(map(is_candidate, table.rows[0].cells)):
            table = table.under_header({"path": _PATH_HEADINGS, **_LABEL_COLUMNS}, [["path"], ["label"]])
    first = next(index for index, row in enumerate(table.rows) if any(map(is_candidate, row.cells)))
    for row in table.rows if table.columns else table.rows[first:]:
        if table.columns:
            name, text = table.text(row, "path"), table.text(row, "label")
        else:
            *words, text = filter(None, row.cells)
            name = " ".join(words)
            if not is_candidate(name):
                raise table.fault(row, "expected a candidate's name and a label, or a header with `path` and `label`")
        is_pulsar = _label(table, row, text)
        if is_pulsar is not None:
            yield Item(locate(row, name), is_pulsar, table.text(row, "source"))


def _holds_exported_labels(table: Table) -> bool:
    return any(set(_EXPORTED) <= set(map(plain_name, row.cells)) for row in table.rows[:_TITLE_ROWS])


def _from_export(table: Table, archives: Sequence[Path]) -> Iterator[Item]:
    """The `labels.csv` of `sifter export`, under the rules for a result folder's labels.

    While it lies in its result folder, or in a folder of that, the folds come from the store. Otherwise they come
    from their files, which are looked for in `archives` if they have moved.
    """
    check_paths(list(map(str, archives)))
    table = table.under_header(dict.fromkeys(Label._fields, ()), [["id"], ["path"], ["reviewer"], ["label"]])
    labels, rows = [], {}
    for row in table.rows:
        identity, path, source, reviewer, name, utc, whole_source = (
            table.text(row, column) for column in Label._fields
        )
        if name and name.upper() not in IS_PULSAR:
            raise table.fault(row, f"the label is {name[:40]!r}, which is not one of {', '.join(IS_PULSAR)}")
        if IS_PULSAR.get(name.upper()) is not None:
            labels.append(Label(identity, path, source or identity, reviewer, name.upper(), utc, whole_source != "0"))
            rows[identity] = row
    locate, reader = _locator(table, archives or [table.path.parent]), Reader()
    folder = next((above for above in table.path.absolute().parents[:2] if (above / DATABASE).exists()), None)
    with connect(folder) if folder else nullcontext() as connection:
        for identity, path, is_pulsar, source in agreed_labels(labels):
            record = load_record(connection, identity) if connection else None
            if record is None:
                found = locate(rows[identity], path)
                is_same = read_again(reader, identity, [found]) is not None
                yield Item(found, is_pulsar, source, fault="" if is_same else "its file has gone or changed")
            else:
                yield Item(path, is_pulsar, source, record, identity)


def _from_candyjar(table: Table, archives: Sequence[Path]) -> Iterator[Item]:
    """A label that matches no file is a fault."""
    is_pulsar = {name: bool(value) for name, value in IS_PULSAR.items()}
    labels = candyjar.parse_labels(table, is_pulsar)
    folders = list(map(str, archives))
    check_paths(folders)
    matcher = LabelMatcher(labels)
    matched, unmatched = matcher.match(_read_folds(filter(matcher.may_match, find_files(folders))))
    if unmatched and not matched:
        raise SifterError(
            f"none of the {len(labels):,} labels in {printable(str(table.path))} matches a file under "
            f"{', '.join(map(printable, folders))}: give the folder of the archives as --archives"
        )
    for label, fold in matched:
        yield Item(fold.path, is_pulsar[label.label])
    for label, reason in unmatched:
        yield Item(f"{table.path}, line {label.line}, {label.plot}", is_pulsar[label.label], fault=reason)


def _read_folds(paths: Iterator[str]) -> Iterator[Folded]:
    """A file that cannot be read can still be matched by its name, so that its own fault is the one reported."""
    reader = Reader()
    for path in paths:
        try:
            identity, fold = reader.read(path)
        except BadCandidate:
            yield Folded(path, path, *[math.nan] * 6)
        else:
            header = fold.header
            beam = find_beam(path) if math.isnan(header.beam) else header.beam
            period = header.period_topo_s, header.period_derivative / header.period_s
            yield Folded(identity, path, beam, header.mjd, header.duration_s, *period, header.dm)


def _from_features(path: Path) -> Iterator[Item]:
    features, labels, faults = read_features(path)
    if labels is None:
        raise SifterError(f"{printable(str(path))} has no label column")
    records = from_features(features)
    for row, is_pulsar in enumerate(labels):
        if is_pulsar is not None or row in faults:
            yield Item(f"{path}#{row + 1}", bool(is_pulsar), content=records[row : row + 1], fault=faults.get(row, ""))


def _from_class_folders(top: Path) -> Iterator[Item]:
    """Each file's class is the name of the nearest folder above it that is one, such as `pulsars` or `RFI`."""
    count_files([str(top)])
    above = Path(os.path.abspath(top)).parent
    for path in find_files([str(top)]):
        folders = reversed(Path(path).parent.relative_to(above).parts)
        name = next(filter(is_label, folders), None)
        if name is None:
            raise SifterError(
                f"{printable(path)} has no label: it is in no class folder (such as pulsars or RFI), "
                f"and {printable(str(top))} has no {_LISTS[0]}. "
                "If CandyJar's labels are for these files, name the labels and give the folder as --archives"
            )
        is_pulsar = parse_label(name)
        if is_pulsar is not None:
            yield Item(path, is_pulsar)


def _from_reviews(folder: Path) -> Iterator[Item]:
    with connect(folder) as connection:
        for identity, path, is_pulsar, source in training_labels(folder):
            record = load_record(connection, identity)
            if record is None:
                yield Item(path, is_pulsar, fault="its planes were not kept, and its file has gone or changed")
            else:
                yield Item(path, is_pulsar, f"{folder}:{source}", record, identity)


def _from_arrays(folder: Path, band: Band | None) -> Iterator[Item]:
    """`planes.npz` has ID_time_phase and ID_freq_phase, aligned, lowest frequency first, for each ID of the index."""
    names = dict.fromkeys(("id", "period_s", "dm", "mjd", "night", "pointing", "telescope"), ())
    table = read_table(folder / _INDEX).under_header(
        {**names, **_LABEL_COLUMNS}, [["id"], ["period_s"], ["dm"], ["label"]]
    )
    if not band and not any(_GHRSS_POINTING.fullmatch(table.text(row, "pointing")) for row in table.rows):
        raise SifterError(f"arrays do not say which frequencies they cover: give --band LOW HIGH for {folder}")
    low_mhz, high_mhz = band or _GHRSS_BAND
    unknown = Header._make([math.nan] * len(Header._fields))
    shared = unknown._replace(centre_mhz=(low_mhz + high_mhz) / 2, bandwidth_mhz=high_mhz - low_mhz)
    try:
        with np.load(folder / _PLANES, allow_pickle=False) as arrays:
            for row in table.rows:
                is_pulsar = _label(table, row, table.text(row, "label"))
                if is_pulsar is None:
                    continue
                name = table.text(row, "id")
                period_s, dm, mjd = (table.number(row, column) for column in ("period_s", "dm", "mjd"))
                time, freq = (arrays[f"{name}_{plane}_phase"].astype(np.float64) for plane in ("time", "freq"))
                if not (period_s > 0 and dm == dm and time.ndim == freq.ndim == 2 and time.shape[1] == freq.shape[1]):
                    raise table.fault(row, "it needs a period, a DM and two planes with the same number of bins")
                header = shared._replace(period_s=period_s, dm=dm, mjd=mjd)
                band_mhz = np.linspace(low_mhz, high_mhz, len(freq) + 1)[1:]
                observation = " ".join(filter(None, (table.text(row, "night"), table.text(row, "pointing"))))
                fold = Fold(header, time, freq, band_mhz, math.nan, table.text(row, "telescope"), observation)
                fault = "" if time.size and freq.size else "an empty plane"
                yield Item(f"{folder}#{name}", is_pulsar, table.text(row, "source"), fold, fault=fault)
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise SifterError(f"cannot read {folder / _PLANES}: {error}") from None
