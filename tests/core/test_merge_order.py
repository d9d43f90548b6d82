"""The store ends the same, in whatever order and however often the units of several streams reach it."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import made_records

from driving import judged, store_unit
from sifter.clustering.votes import VOTE
from sifter.pipeline import stages
from sifter.store import results
from sifter.store.writer import open_writer
from sifter.stream.batches import Entry

# A candidate's id, its CNN log-odds and its votes: few of each, so that streams collide and scores tie.
CANDIDATES = st.tuples(st.integers(0, 5), st.sampled_from([-9, 0, 9]), st.sampled_from([0.01, 0.99]))
UNITS = st.lists(st.lists(CANDIDATES, min_size=1, unique_by=lambda candidate: candidate[0]), min_size=1, max_size=4)
_records = cache(made_records)


def judge(bundle, stream, unit):
    numbers, log_odds, shares = map(np.array, zip(*unit, strict=True))
    records, votes = _records(6)[numbers], np.array([(share, False, 0) for share in shares], VOTE)
    entries = [Entry(f"/{stream}/{number}.pfd", 1, 2, f"{number:032x}") for number in numbers]
    outcomes = stages.merge(bundle, log_odds, votes, votes, records)
    return judged(entries, records, np.zeros((len(unit), 2), np.float32), votes["cluster"], outcomes)


def stored(bundle, arrivals):
    with TemporaryDirectory() as folder, open_writer(Path(folder), bundle.identity) as store:
        for stream, unit in arrivals:
            store_unit(store, stream, 0, unit)
        return list(results.ranked(store.connection)), results.file_counts(store.connection)


@given(UNITS, st.randoms(use_true_random=False))
@settings(max_examples=20)
def test_the_verdicts_and_the_books_are_indifferent_to_order_and_repeats(bundle, units, random):
    once = [(f"s{number}", judge(bundle, f"s{number}", unit)) for number, unit in enumerate(units)]
    again = once + random.choices(once, k=3)
    random.shuffle(again)
    ranked, books = stored(bundle, once)
    assert stored(bundle, again) == (ranked, books)
    assert len(ranked) == len({number for unit in units for number, *_ in unit})
    assert books.files == sum(map(len, units)) == len(ranked) + books.duplicates
