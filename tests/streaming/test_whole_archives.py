"""An archive is whole, or says what it lacks. Pruning keeps what sources and labels need."""

import os
import shutil
import time
from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streaming.rig import assert_same_verdicts, count

from driving import replay_of, spec_of
from sifter.base.errors import SifterError
from sifter.pipeline import embedded
from sifter.pipeline.records import load_record
from sifter.scoring.bundle import load_bundle
from sifter.store.database import connect
from sifter.store.labels import add_label
from sifter.store.sources import current_grouping
from sifter.wire.archive_gaps import Span, find_gaps
from sifter.wire.archive_index import EXPECTED, Place, add_to_list
from support import read_csv, sifter


@pytest.fixture(scope="module")
def small(small_unit_model):
    return load_bundle(small_unit_model)


@pytest.fixture(scope="module")
def recorded(night, small, tmp_path_factory):
    """The results and the archive of the night, whose files are gone."""
    folder = tmp_path_factory.mktemp("recorded")
    files = shutil.copytree(night, folder / "files")
    embedded.sift(spec_of([files], folder / "out", results__archive=folder / "archive"), small)
    shutil.rmtree(files)
    return folder


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "as-the-first-release-wrote"])
def test_a_replay_without_the_first_and_last_parts_fails_after_doing_the_rest(
    is_listed, recorded, small, small_unit_model, tmp_path
):
    archive = shutil.copytree(recorded / "archive", tmp_path / "archive")
    parts = sorted(archive.glob("*.parquet"))
    for part in [parts[0], parts[4], *parts[-2:], *[archive / EXPECTED] * (not is_listed)]:
        part.unlink()
    refusal = sifter("replay", archive, "--out", tmp_path / "out", "--model", small_unit_model, status=1).stderr
    end = "units 8 to 9 of stream" if is_listed else "from unit 8 on"
    assert all(words in refusal for words in ("lacks unit 0 of", "unit 4 of", end))
    assert len(read_csv(tmp_path / "out/verdicts.csv")) == 300

    seen = pd.read_parquet(parts[1:4])["seen"]
    start, end = (moment.floor("us").to_pydatetime() for moment in (seen.min(), seen.max()))
    between = {"replay__start": start + timedelta(microseconds=1), "replay__end": end}
    assert embedded.sift(replay_of(archive, tmp_path / "range", **between), small).read > 140


@given(st.lists(st.tuples(st.integers(1, 3), st.sets(st.integers(0, 2))), min_size=1, max_size=6))
def test_the_gaps_cover_every_unit_that_lacks_a_part_and_no_whole_unit(tmp_path_factory, units):
    folder, present, lacking = tmp_path_factory.mktemp("lists"), {}, set()
    for unit, (parts, removed) in enumerate(units):
        for part in range(parts):
            add_to_list(folder / EXPECTED, Place("s", unit, part), 1)
            if part in removed:
                lacking.add(unit)
            else:
                present[Place("s", unit, part)] = Span(1, 1, False)
    assert {unit for gap in find_gaps(folder, present) for unit in range(gap.first_unit, gap.last_unit + 1)} == lacking


def test_an_archive_added_later_gets_the_earlier_files_with_their_windows(night, small, small_unit_model, tmp_path):
    files, out, archive = sorted(night.glob("*.pfd")), tmp_path / "out", tmp_path / "archive"
    for end in (100, 170):
        embedded.sift(spec_of(files[:end], out), small)
    sifter("run", *files[:200], "--out", out, "--archive", archive, "--model", small_unit_model)
    embedded.sift(spec_of(files[:230], out), small)
    embedded.sift(spec_of(files[:240], out, results__archive=archive), small)
    assert pd.read_parquet(archive)["id"].count() == 240
    embedded.sift(replay_of(archive, tmp_path / "replayed"), small)
    assert_same_verdicts(tmp_path / "replayed", out)


def test_an_archive_added_after_files_have_gone_says_so(night, small, tmp_path):
    files = [shutil.copy(file, tmp_path) for file in sorted(night.glob("*.pfd"))[:70]]
    embedded.sift(spec_of(files, tmp_path / "out"), small)
    os.remove(files.pop(60))
    embedded.sift(spec_of(files, tmp_path / "out", results__archive=tmp_path / "archive"), small)
    with pytest.raises(SifterError, match="lacks unit 1 of"):
        embedded.sift(replay_of(tmp_path / "archive", tmp_path / "replayed"), small)
    assert count(tmp_path / "replayed", "candidates") == 69


def test_an_archiver_that_starts_after_messages_expired_says_so(night, services, deployment, small, tmp_path):
    files = sorted(night.glob("*.pfd"))
    services.produce(files[:60])
    services.cluster(60)
    for partition in range(3):
        services.expire("candidates", partition)
    services.produce(files[60:90], journal="another")
    first = min(services.messages("candidates"), key=lambda message: (message.timestamp, message.offset))
    services.expire("candidates", first.partition, first.offset + 1)  # This takes the unit's first 8 files.
    sifter("archive", tmp_path / "archive", *deployment[:4], "--drain")
    with pytest.raises(SifterError, match="lacks") as refusal:
        embedded.sift(replay_of(tmp_path / "archive", tmp_path / "replayed"), small)
    assert all(gap in str(refusal.value) for gap in ("units 0 to 2 of", "unit 0 of"))
    assert count(tmp_path / "replayed", "candidates") == 22


@pytest.mark.parametrize("limit", ["--archive-days", "--archive-gb"])
def test_pruning_keeps_every_member_and_labelled_fold_and_what_has_no_verdict(
    limit, night, small, small_unit_model, tmp_path
):
    folder, out, archive = shutil.copytree(night, tmp_path / "files"), tmp_path / "out", tmp_path / "archive"
    embedded.sift(spec_of([folder], out, results__archive=archive), small)
    rows = {row["id"]: row for row in read_csv(out / "verdicts.csv")}
    parts = sorted(archive.glob("*.parquet"))
    with connect(out) as connection:
        numbers = dict(connection.execute("SELECT number, id FROM candidates"))
        needed = {numbers[number] for number in current_grouping(connection, out).by_member()}
    shutil.copy(parts[0], tmp_path / "first.parquet")
    old = set(pd.read_parquet(parts[:6])["id"])
    assert needed & old
    embedded.sift(replay_of(archive, tmp_path / "trial"), small)
    labelled = {max(old - needed): out, min(old - needed): tmp_path / "trial"}
    for identity, results in labelled.items():
        add_label(results, "someone", identity, rows[identity]["path"], "RFI")

    sifter("simulate", "--archive", tmp_path / "other", "-n", 5, "--seed", 5, "--bands", 16)
    unjudged = shutil.copy(min(tmp_path.glob("other/*.parquet")), archive)
    for age, part in enumerate([*parts[5::-1], unjudged]):
        os.utime(part, (0, time.time() - 86_400 * (3 + age)))
    sizes = sum(part.stat().st_size for part in archive.glob("*.parquet"))
    newest, value = max(folder.glob("*.pfd")), {"--archive-days": 2, "--archive-gb": 0.6 * sizes / 1e9}[limit]
    sifter("run", newest, "--out", out, "--archive", archive, limit, value, "--model", small_unit_model)
    shutil.rmtree(folder)

    assert not parts[0].exists()
    assert parts[-2].exists()
    assert os.path.exists(unjudged)
    if limit == "--archive-days":
        assert [part.exists() for part in parts] == [False] * 6 + [True] * 4
    else:
        assert 0.45 * sizes < sum(part.stat().st_size for part in archive.glob("*.parquet")) <= 0.6 * sizes
    needed |= labelled.keys()
    kept = set(pd.read_parquet(archive)["id"])
    assert needed <= kept
    assert kept & set(pd.read_parquet(tmp_path / "first.parquet")["id"].dropna()) <= needed
    with connect(out) as connection:
        assert all(load_record(connection, identity) is not None for identity in needed)
    os.remove(unjudged)
    replayed = sifter("replay", archive, "--out", tmp_path / "replayed", "--model", small_unit_model)
    assert "has been pruned up to" in replayed.stderr
