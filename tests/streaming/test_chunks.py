"""Cutting, encoding and the forming of windows, with no broker."""

import json
import os
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import made_records
from streaming import rig

from driving import sift_batches, without_columns
from sifter.consumers.streams import FollowedStream
from sifter.pipeline import stages
from sifter.pipeline.windows import Window
from sifter.scoring.verdicts import MergeSettings
from sifter.store import results
from sifter.store.database import connect
from sifter.stream.batches import Batch, Candidates, Entry
from sifter.stream.chunks import CHUNK_FILES, Cutter, Position
from sifter.wire import rows
from sifter.wire.consumer import Message
from sifter.wire.messages import Scores, decode_scores, decode_votes, encode_scores, encode_votes
from sifter.wire.topics import MAX_MESSAGE_BYTES

IDS = st.lists(st.sampled_from(["", *"abcdefghijklmnopqrstuvwxyz"]), max_size=150)


def made_batch(ids):
    """Its records are noise, but for what a reader checks."""
    batch = rig.made_batch(ids)
    records, checked = batch.candidates["records"].copy(), ["period_s", "profile", "dm_curve", "features", "evidence"]
    records[checked] = made_records(1)[checked]
    return batch._replace(candidates=batch.candidates.adding({"records": records}))


def cut(batches, size, stream="s"):
    seen = set()
    cutter = Cutter(stream, size, Position(), lambda identity: identity not in seen and not seen.add(identity))
    return [chunk for batch in batches for chunk in cutter.add(batch)] + cutter.flush()


@given(IDS, st.integers(1, 9), st.integers(1, 200))
def test_units_depend_on_the_count_alone_and_the_books_balance(ids, size, step):
    chunks = cut([made_batch(ids[start : start + step]) for start in range(0, len(ids), step)], size)
    placed = [(p.unit, p.candidates_before + i, e.id) for p in chunks for i, e in enumerate(p.candidates.entries)]
    assert placed == [(*divmod(n, size), identity) for n, identity in enumerate(filter(None, dict.fromkeys(ids)))]
    assert sum(chunk.files for chunk in chunks) == len(ids)
    assert max(chunk.files for chunk in chunks) <= CHUNK_FILES
    assert [chunk.is_flush for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


@given(IDS)
def test_pieces_and_scores_come_back_from_their_messages_bit_for_bit(ids):
    for chunk in cut([made_batch(ids)], 7):
        back = rows.decode_chunk(rows.encode_chunk(chunk))
        assert without_columns(back) == without_columns(chunk)
        assert not chunk.candidates or back.candidates["records"].tobytes() == chunk.candidates["records"].tobytes()
        log_odds = np.arange(len(chunk.candidates), dtype=np.float32)
        scored = chunk._replace(candidates=chunk.candidates.adding({"cnn_log_odds": log_odds}))
        scores = decode_scores(encode_scores(Scores("model", 1, 2, scored), MergeSettings(1, 1, 0)))
        assert (*scores[:3], without_columns(scores.chunk)) == ("model", 1, 2, without_columns(chunk))
        assert scores.chunk.candidates["cnn_log_odds"].tolist() == log_odds.tolist()


def test_the_largest_piece_fits_a_default_broker():
    batch = made_batch([str(number) for number in range(200)])
    long = {"path": "/" + "p" * 4095, "telescope": "t" * 500, "observation": "o" * 500}
    entries = [entry._replace(**long) for entry in batch.candidates.entries]
    chunks = cut([Batch(Candidates(entries, batch.candidates.columns))], 1024)
    assert max(len(rows.encode_chunk(chunk)) for chunk in chunks) < MAX_MESSAGE_BYTES


def test_a_path_that_is_not_utf8_survives():
    path = os.fsdecode(b"/night/\xff.pfd")
    chunk = cut([made_batch([])._replace(skipped=[Entry(path, 1, 2, reason="empty file")])], 5)[0]
    assert rows.decode_chunk(rows.encode_chunk(chunk)).skipped[0].path == path


@given(st.data())
@settings(max_examples=300)
def test_a_damaged_message_is_undecodable_and_nothing_worse(data):
    message = bytearray(rows.encode_chunk(cut([made_batch(["a", "", "a"])], 5)[0]))
    for _ in range(3):
        message[data.draw(st.integers(0, 6000))] = data.draw(st.integers(0, 255))
    message = bytes(message[: data.draw(st.sampled_from([None, None, 0, 100, 5000]))])
    try:
        chunk = rows.decode_chunk(message)
    except rows.Undecodable as error:
        assert str(error)
    else:
        assert len(chunk.candidates) == len(chunk.candidates["records"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 99}, "unknown schema version 99"),
        ({"feature_kind": "other"}, "'other' features"),
        ({"stream": "../up"}, "its stream is '../up'"),
        ({"unit": -1}, "its unit is -1"),
    ],
)
def test_a_foreign_stamp_is_refused_with_its_reason(change, reason):
    table = rows.deserialise(rows.encode_chunk(cut([made_batch(["a"])], 5)[0]))
    stamp = json.loads(table.schema.metadata[b"sifter"]) | change
    with pytest.raises(rows.Undecodable, match=reason):
        rows.decode_chunk(rows.serialise(table.replace_schema_metadata({"sifter": json.dumps(stamp)})))


@given(st.integers(1, 40), st.randoms(use_true_random=False))
@settings(max_examples=12)
def test_votes_do_not_depend_on_arrival_repeats_or_restarts(bundle, count, random):
    bundle = replace(bundle, unit_size=9)
    points = bundle.references.points[-count:].astype(np.float32) + 0.01
    everyone = made_batch([str(number) for number in range(count)]).candidates.adding({"points": points})
    chunks = cut([Batch(everyone.take(range(count)[start : start + 4])) for start in range(0, count, 4)], 9)
    published, stream = [], None
    while not published or published[-1].unit < chunks[-1].unit:
        if not stream or random.random() < 0.05 * bool(published):
            stream = FollowedStream("s", published[-1] if published else None)
            queues = [[c for c in chunks if c.unit % 3 == n for _ in range(random.randint(1, 2))] for n in range(3)]
        chunk = random.choice([queue for queue in queues if queue]).pop(0)
        if unfused := stream.add(Message(("topic", chunk.unit % 3), 0, chunk)):
            unfused.points = chunk.candidates["points"]
        while window := stream.windows.next_window():
            stream.windows.add_votes(stages.vote(bundle, window))
        published += [decode_votes(encode_votes(votes)) for votes in stream.votes("model")]
    # The windows are paired here by hand, so that the assembler is not compared with itself.
    units = [points[:0], *np.split(points, range(9, count, 9)), points[:0]]
    expected = [stages.vote(bundle, Window(0, *pair)) for pair in pairwise(units)]
    first, second = (np.concatenate([getattr(votes, side) for votes in expected]) for side in ("later", "earlier"))
    assert [votes.tolist() for votes in stages.vote_on_all(bundle, points)] == [first.tolist(), second.tolist()]
    assert [votes.unit for votes in published] == list(range(chunks[-1].unit + 1))
    assert np.concatenate([votes.first for votes in published]).tolist() == first.tolist()
    assert np.concatenate([votes.second for votes in published]).tolist() == second.tolist()


def test_a_long_run_of_quarantined_files_takes_no_memory(bundle, tmp_path):
    no_records, held = made_batch([]).candidates, []

    def batches():
        for number in range(400):
            held.append(tracemalloc.get_traced_memory()[0])
            files = [Entry(f"/night/{number}/{n}.pfd", 0, number, reason="empty file") for n in range(64)]
            yield Batch(no_records, files)

    tracemalloc.start()
    try:
        sift_batches(batches(), tmp_path, bundle)
    finally:
        tracemalloc.stop()
    assert held[-1] - held[50] < 500_000  # Their entries take 5 MB.
    with connect(tmp_path) as connection:
        assert results.file_counts(connection).quarantined == 400 * 64
