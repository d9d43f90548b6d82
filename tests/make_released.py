"""Make a sample of each current format from a simulated night, for tests/released.

    python tests/make_released.py WORK tests/released/N

Do this once for a release that changes a format, and never again for that number. WORK is a new folder, whose path
the sample keeps: /survey has been used so far. The verdicts are those of tests/released/1/model.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

from driving import spec_of
from sifter.pipeline import embedded, stages
from sifter.pipeline.results import with_outcomes
from sifter.pipeline.windows import NO_POINTS, Window
from sifter.scoring.bundle import load_bundle
from sifter.store.database import JOURNAL, open_file
from sifter.store.notes import add_note
from sifter.store.splits import set_apart
from sifter.wire import manifests, messages, rows
from support import ROOT, read_csv, sifter

MODEL = ROOT / "tests/released/1/model"


def make_results(work):
    """A result folder and its archive, with a duplicate, a bad file, knowledge, labels, a note and a split."""
    night, results = work / "night", work / "results"
    sifter("simulate", "--out", night, "-n", 10, "--seed", 2, "--pulsars", 2)
    shutil.copy(min(night.glob("*.pfd")), night / "twice.pfd")
    (night / "empty.pfd").touch()
    (work / "site.birds").write_text("50 0.01\n")
    options = ["--model", MODEL, "--birdies", work / "site.birds", "--beam-width", "3arcmin", "--shadow-every", 1]
    sifter("run", night, "--out", results, "--archive", work / "archive", *options, status=3)
    best, *_, worst = (row["id"] for row in read_csv(results / "verdicts.csv"))
    add_note(results, "reviewer", best, "Worth another look.")
    set_apart(results, "reviewer", best)
    sifter("label", results, best, "--as", "T1_CAND", "--reviewer", "reviewer")
    sifter("label", results, worst, "--as", "NOISE", "--reviewer", "reviewer")


def make_journal(work, bundle):
    """That of a run that was stopped before it stored a verdict."""
    spec = spec_of([work / "night"], work / "stopped", results__archive=work / "stopped/archive")
    with patch.object(embedded, "commit_unit", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        embedded.sift(spec, bundle)
    return work / "stopped" / JOURNAL


def make_messages(journal, bundle):
    """One message of each topic, by the topic's name, about the journal's first chunk."""
    with open_file(journal) as connection:
        (message,) = connection.execute("SELECT message FROM outbox ORDER BY number").fetchone()
    chunk = rows.decode_chunk(message)
    records, model, place = chunk.candidates["records"], bundle.identity, (chunk.stream, chunk.unit)
    scored = chunk.candidates.adding({"cnn_log_odds": stages.score(bundle, records)})
    points = stages.fuse(bundle, records)
    first = stages.vote(bundle, Window(0, NO_POINTS, points)).later
    second = stages.vote(bundle, Window(1, points, NO_POINTS)).earlier
    votes = messages.Votes(model, *place, 0, 1, np.zeros(len(records), int), points, first, second)
    judged = with_outcomes(bundle, scored.adding({"first_votes": first, "second_votes": second}))
    return {
        "candidates": message,
        "manifests": manifests.encode_manifest(manifests.Manifest(*place, 0, 0, scored.entries, chunk.skipped)),
        "scores": messages.encode_scores(
            messages.Scores(model, 0, 0, chunk._replace(candidates=scored)), bundle.merging
        ),
        "votes": messages.encode_votes(votes),
        "verdicts": messages.encode_verdicts(model, *place, judged, list(range(len(judged))))[0],
    }


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    work, sample, bundle = Path(sys.argv[1]), Path(sys.argv[2]), load_bundle(MODEL)
    (sample / "messages").mkdir(parents=True)
    make_results(work)
    for name in ("results", "archive"):
        shutil.copytree(work / name, sample / name, ignore=shutil.ignore_patterns("*.lock", "targets"))
    journal = shutil.copy(make_journal(work, bundle), sample)
    for topic, message in make_messages(Path(journal), bundle).items():
        (sample / "messages" / topic).write_bytes(message)


if __name__ == "__main__":
    main()
