"""The store ends the same, in whatever order and however often the units of several streams reach it."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import made_records

from sifter import stages
from sifter.clustering.votes import VOTE
from sifter.store import results
from sifter.store.database import connect
from sifter.store.ledger import Judged, Ledger
from sifter.stream import Entry

# A candidate's id, its CNN log-odds and its votes: few of each, so that streams collide and scores tie.
CANDIDATES = st.tuples(st.integers(0, 5), st.sampled_from([-9, 0, 9]), st.sampled_from([0.01, 0.99]))
UNITS = st.lists(st.lists(CANDIDATES, min_size=1, unique_by=lambda candidate: candidate[0]), min_size=1, max_size=4)
_records = cache(made_records)


def judge(bundle, stream, unit):
    numbers, log_odds, shares = map(np.array, zip(*unit, strict=True))
    records, votes = _records(6)[numbers], np.array([(share, False, 0) for share in shares], VOTE)
    entries = [Entry(f"/{stream}/{number}.pfd", 1, 2, f"{number:032x}") for number in numbers]
    outcomes = stages.merge(bundle, log_odds, votes, votes, records["snr"])
    return Judged(entries, records, np.zeros((len(unit), 2), np.float32), votes["cluster"], outcomes)


def stored(bundle, arrivals):
    with TemporaryDirectory() as folder, connect(Path(folder), create=True) as connection:
        ledger = Ledger(connection, bundle.identity)
        for stream, judged in arrivals:
            with connection:
                ledger.add_unit(stream, 0, judged)
        return list(results.ranked(connection)), results.books(connection)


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
