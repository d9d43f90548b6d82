"""A season's mishaps through Kafka: a store that is lost, a backup that is restored, and files that move."""

import os
import shutil
from pathlib import Path

from streaming.rig import count

from driving import spec_of
from sifter.pipeline import embedded
from sifter.scoring.bundle import load_bundle
from sifter.store.overview import overview
from support import read_csv, sifter


def drop(files, folder):
    folder.mkdir(exist_ok=True)
    return [Path(shutil.copy(file, folder)) for file in files]


def test_a_lost_store_and_a_restored_backup_lose_nothing_unseen(night, broker, small_unit_model, start, tmp_path):
    folds, folder, out = sorted(night.glob("*.pfd")), tmp_path / "incoming", tmp_path / "out"
    command = ["run", folder, "--out", out, "--kafka", broker.address, "--model", small_unit_model, "--no-metrics"]
    command += ["--partitions", 2, "--workers", 1]
    files = drop(folds[:60], folder)
    running = start(*command, "--watch", "--idle", 0.5)
    running.until(lambda: count(out, "candidates") == 60, "the first files")
    sifter("backup", out, tmp_path / "copy")
    drop(folds[60:90], folder)
    running.until(lambda: count(out, "candidates") == 90, "the later files")
    running.kill()

    for path in out.glob("store.sqlite*"):
        path.unlink()
    (out / "verdicts.csv").unlink(missing_ok=True)
    files[0].unlink()
    assert "1 file was lost" in sifter(*command, status=3).stdout
    books = overview(out).books
    assert (books.seen, books.accept + books.review + books.reject, books.lost) == (90, 89, 1)

    shutil.rmtree(out)
    (tmp_path / "copy").rename(out)
    drop(folds[90:100], folder)
    sifter(*command)
    books = overview(out).books
    assert (books.seen, len(read_csv(out / "verdicts.csv"))) == (100, 100)


def test_a_merger_that_cannot_see_the_input_learns_of_moves_and_shadows(
    night, deployment, small_unit_model, start, tmp_path
):
    folder, out = tmp_path / "incoming", tmp_path / "out"
    folder.mkdir()
    drop(sorted(night.glob("*.pfd"))[:40], folder / "tonight")
    produce = ["produce", folder, *deployment, "--journal", tmp_path / "journal.sqlite", "--shadow-every", 2]
    sifter(*produce, "--no-metrics")
    (folder / "tonight").rename(folder / "done")
    sifter(*produce, "--no-metrics")
    embedded.sift(spec_of([folder], tmp_path / "embedded", input__shadow_every=2), load_bundle(small_unit_model))
    folder.rename(tmp_path / "out of sight")

    services = [start("score", *deployment, "--no-metrics")]
    merger = start("merge", *deployment, "--out", out, "--no-metrics")
    merger.until(lambda: count(out, "provisional") == 40, "the scores")  # The moves come before the verdicts.
    services.append(start("cluster", *deployment, "--no-metrics"))
    merger.until(lambda: count(out, "candidates WHERE CAST(path AS TEXT) GLOB '*/done/*'") == 40, "the moves")
    for service in (merger, *services):
        service.stop()
    assert {os.path.dirname(row["path"]) for row in read_csv(out / "verdicts.csv")} == {str(folder / "done")}
    assert overview(out).books == overview(tmp_path / "embedded").books
    assert overview(out).sensitivity == overview(tmp_path / "embedded").sensitivity != []
