"""Cutting, encoding and the forming of windows, with no broker."""

import json
import os
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import made_records
from streaming import rig

from sifter import embedded, stages
from sifter.consumers.deployment import MAX_MESSAGE_BYTES
from sifter.consumers.messages import Scores, decode_scores, decode_votes, encode_scores, encode_votes
from sifter.consumers.windows import Windows
from sifter.producers import rows
from sifter.store import results
from sifter.store.database import connect
from sifter.stream import PIECE_FILES, Batch, Cutter, Entry, Position

IDS = st.lists(st.sampled_from(["", *"abcdefghijklmnopqrstuvwxyz"]), max_size=150)


def made_batch(ids):
    """Its records are noise, but for what a reader checks."""
    entries, (noise,), *_ = rig.made_batch(ids)
    records, checked = noise.copy(), ["period_s", "profile", "dm_curve", "features", "evidence"]
    records[checked] = made_records(1)[checked]
    return Batch(entries, (records,))


def cut(batches, size, stream="s"):
    seen = set()
    cutter = Cutter(stream, size, Position(), lambda identity: identity not in seen and not seen.add(identity))
    return [piece for batch in batches for piece in cutter.add(batch)] + cutter.end_chain()


@given(IDS, st.integers(1, 9), st.integers(1, 200))
def test_units_depend_on_the_count_alone_and_the_books_balance(ids, size, step):
    pieces = cut([made_batch(ids[start : start + step]) for start in range(0, len(ids), step)], size)
    placed = [(p.unit, p.candidates_before + i, e.id) for p in pieces for i, e in enumerate(p.candidates)]
    assert placed == [(*divmod(n, size), identity) for n, identity in enumerate(filter(None, dict.fromkeys(ids)))]
    assert sum(piece.files for piece in pieces) == len(ids)
    assert max(piece.files for piece in pieces) <= PIECE_FILES
    assert [piece.ends_chain for piece in pieces] == [False] * (len(pieces) - 1) + [True]


@given(IDS)
def test_pieces_and_scores_come_back_from_their_messages_bit_for_bit(ids):
    for piece in cut([made_batch(ids)], 7):
        back = rows.decode_piece(rows.encode_piece(piece))
        assert back._replace(columns=()) == piece._replace(columns=())
        assert [column.tobytes() for column in back.columns] == [column.tobytes() for column in piece.columns]
        log_odds = np.arange(len(piece.candidates), dtype=np.float32)
        scores = decode_scores(encode_scores(Scores("model", 1, 2, piece, log_odds)))
        assert scores[:4] == ("model", 1, 2, piece._replace(columns=()))
        assert scores.cnn_log_odds.tolist() == log_odds.tolist()


def test_the_largest_piece_fits_a_default_broker():
    batch = made_batch([str(number) for number in range(200)])
    long = {"path": "/" + "p" * 4095, "telescope": "t" * 500, "observation": "o" * 500}
    pieces = cut([batch._replace(entries=[entry._replace(**long) for entry in batch.entries])], 1024)
    assert max(len(rows.encode_piece(piece)) for piece in pieces) < MAX_MESSAGE_BYTES


def test_a_path_that_is_not_utf8_survives():
    path = os.fsdecode(b"/night/\xff.pfd")
    piece = cut([Batch([Entry(path, 1, 2, reason="empty file")], made_batch([]).columns)], 5)[0]
    assert rows.decode_piece(rows.encode_piece(piece)).skipped[0].path == path


@given(st.data())
@settings(max_examples=300)
def test_a_damaged_message_is_undecodable_and_nothing_worse(data):
    message = bytearray(rows.encode_piece(cut([made_batch(["a", "", "a"])], 5)[0]))
    for _ in range(3):
        message[data.draw(st.integers(0, 6000))] = data.draw(st.integers(0, 255))
    message = bytes(message[: data.draw(st.sampled_from([None, None, 0, 100, 5000]))])
    try:
        piece = rows.decode_piece(message)
    except rows.Undecodable as error:
        assert str(error)
    else:
        assert len(piece.candidates) == sum(map(len, piece.columns))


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
    table = rows.deserialise(rows.encode_piece(cut([made_batch(["a"])], 5)[0]))
    stamp = json.loads(table.schema.metadata[b"sifter"]) | change
    with pytest.raises(rows.Undecodable, match=reason):
        rows.decode_piece(rows.serialise(table.replace_schema_metadata({"sifter": json.dumps(stamp)})))


@given(st.integers(1, 40), st.randoms(use_true_random=False))
@settings(max_examples=12)
def test_votes_do_not_depend_on_arrival_repeats_or_restarts(bundle, count, random):
    bundle = replace(bundle, unit_size=9)
    points = bundle.references.points[-count:].astype(np.float32) + 0.01
    entries = made_batch([str(number) for number in range(count)]).entries
    pieces = cut([Batch(entries[start : start + 4], (points[start : start + 4],)) for start in range(0, count, 4)], 9)
    published, windows = [], None
    while not published or published[-1].unit < pieces[-1].unit:
        if not windows or random.random() < 0.05 * bool(published):
            windows = Windows("model", "s", published[-1] if published else None)
            queues = [[p for p in pieces if p.unit % 3 == n for _ in range(random.randint(1, 2))] for n in range(3)]
        piece = random.choice([queue for queue in queues if queue]).pop(0)
        if part := windows.add(piece.unit % 3, 0, piece):
            part.points = part.records
        while window := windows.next_window():
            windows.add_votes(window[0], *stages.vote(bundle, *window[1]))
        published += [decode_votes(encode_votes(votes)) for votes in windows.finished()]
    first, second = stages.vote_twice(bundle, points)
    assert [votes.unit for votes in published] == list(range(pieces[-1].unit + 1))
    assert np.concatenate([votes.first for votes in published]).tolist() == first.tolist()
    assert np.concatenate([votes.second for votes in published]).tolist() == second.tolist()


def test_a_long_run_of_quarantined_files_takes_no_memory(bundle, tmp_path):
    no_records, held = made_batch([]).columns, []

    def batches():
        for number in range(400):
            held.append(tracemalloc.get_traced_memory()[0])
            yield Batch([Entry(f"/night/{number}/{n}.pfd", 0, 0, reason="empty file") for n in range(64)], no_records)

    tracemalloc.start()
    try:
        embedded.sift_batches(batches(), tmp_path, bundle, 1)
    finally:
        tracemalloc.stop()
    assert held[-1] - held[50] < 500_000  # Their entries take 5 MB.
    with connect(tmp_path) as connection:
        assert results.books(connection).quarantined == 400 * 64
