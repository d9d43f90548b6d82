"""Messages that are well-formed Arrow, but that no service could use."""

import numpy as np
import pyarrow as pa
import pytest
from made_files import made_records

from sifter.clustering.votes import VOTE
from sifter.scoring.verdicts import MergeSettings
from sifter.stream.batches import Candidates, Entry
from sifter.stream.chunks import CHUNK_FILES, Chunk
from sifter.wire import rows
from sifter.wire.messages import Scores, Votes, decode_scores, decode_votes, encode_scores, encode_votes

A, B, BAD = Entry("/a.pfd", 1, 2, "a"), Entry("/b.pfd", 1, 2, "b"), Entry("/c.pfd", 0, 2, reason="empty file")
CAST = np.array([(0.5, False, 3)], VOTE)
VOTES = Votes("model", "s", 1, 2, 6, np.array([5]), np.ones((1, 3), np.float32), CAST, CAST)


@pytest.fixture
def chunk():
    return Chunk("s", 1, 5, 6, Candidates([A, B], {"records": made_records(2)}), [BAD], False)


def assert_undecodable(message, cause, decode=rows.decode_chunk):
    with pytest.raises(rows.Undecodable, match=cause):
        decode(message)


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_a_compressed_message_is_refused_without_being_unpacked(codec):
    table, options = pa.table({"planes": [bytes(30 << 20)]}), pa.ipc.IpcWriteOptions(compression=codec)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema, options=options) as writer:
        writer.write_table(table)
    assert_undecodable(sink.getvalue().to_pybytes(), "can hide a bomb")


def test_a_batch_without_its_header_is_refused():
    message = bytearray(encode_votes(VOTES))
    *_, batch = pa.ipc.MessageReader.open_stream(bytes(message))
    start = message.index(batch.metadata.to_pybytes())
    root = start + int.from_bytes(message[start : start + 4], "little")
    slots = root - int.from_bytes(message[root : root + 4], "little", signed=True)
    message[slots + 8 : slots + 10] = bytes(2)
    assert_undecodable(bytes(message), "not an Arrow stream", decode_votes)


def test_a_message_past_the_limit_is_refused(chunk):
    assert_undecodable(rows.encode_chunk(chunk).ljust(rows.MAX_BYTES + 1), "over the limit of 16 MiB")


def test_a_stamp_nested_without_end_is_refused(chunk):
    table = rows.to_table(chunk).replace_schema_metadata({"sifter": "[" * 100_000})
    assert_undecodable(rows.serialise(table), "no schema version")


@pytest.mark.parametrize(
    ("field", "value"),
    [("evidence", np.nan), ("evidence", 3e38), ("features", np.inf), ("profile", -np.inf), ("period_s", np.nan)],
)
def test_a_record_that_no_file_could_give_is_refused(chunk, field, value):
    chunk.candidates["records"][field][1] = value
    assert_undecodable(rows.encode_chunk(chunk), field.removesuffix("_s"))


@pytest.mark.parametrize(("order", "cause"), [([2, 0, 1], "not its first rows"), ([1, 0, 2], "not numbered in order")])
def test_rows_in_another_order_are_refused(chunk, order, cause):
    assert_undecodable(rows.serialise(rows.deserialise(rows.encode_chunk(chunk)).take(order)), cause)


def test_a_place_in_the_unit_that_no_column_could_hold_is_refused(chunk):
    stamp = rows.chunk_stamp(chunk._replace(candidates_before=1 << 40))
    assert_undecodable(rows.serialise(rows.stamped(rows.to_table(chunk), **stamp)), "not numbered in order")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"entries": [A, B._replace(id="a")]}, "a candidate twice"),
        ({"entries": [A, B._replace(path="/b\0.pfd")]}, "zero byte"),
        ({"skipped": [BAD._replace(reason="")]}, "not complete"),
        ({"skipped": [BAD] * CHUNK_FILES}, "over the limit"),
    ],
)
def test_files_that_no_producer_would_send_are_refused(chunk, change, cause):
    candidates = Candidates(change.get("entries", [A, B]), chunk.candidates.columns)
    changed = chunk._replace(candidates=candidates, skipped=change.get("skipped", [BAD]))
    assert_undecodable(rows.encode_chunk(changed), cause)


def test_a_score_that_is_not_finite_is_refused(chunk):
    scored = chunk.candidates.adding({"cnn_log_odds": np.array([1, np.inf], np.float32)})
    scores = Scores("model", 1, 2, chunk._replace(candidates=scored))
    assert_undecodable(encode_scores(scores, MergeSettings(1, 1, 0)), "not finite", decode_scores)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"offsets": np.array([-1])}, "an offset"),
        ({"offsets": np.array([6])}, "an offset"),
        ({"points": np.full((1, 3), np.nan, np.float32)}, "a point"),
        ({"points": np.full((1, 3), 3e38, np.float32)}, "a point"),
        ({"points": np.ones((1, 0), np.float32)}, "no dimensions"),
        ({"first": np.array([(np.nan, False, 3)], VOTE)}, "a vote"),
        ({"second": np.array([(-1, False, 3)], VOTE)}, "a vote"),
    ],
)
def test_votes_that_no_window_could_give_are_refused(change, cause):
    assert_undecodable(encode_votes(VOTES._replace(**change)), cause, decode_votes)
