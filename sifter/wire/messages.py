"""The messages of the scores, votes and verdicts topics. Those of the candidates topic are in `wire.rows`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sifter.base.arrays import Floats, Ints, Records
from sifter.clustering.votes import VOTE
from sifter.reduction.record import SCALARS
from sifter.scoring.verdicts import OUTCOME, MergeSettings
from sifter.stream.batches import Candidates
from sifter.stream.chunks import Chunk
from sifter.wire import rows

_WINDOWS = ("first", "second")
_VOTE_FIELDS = {f"{window}_{name}": (window, name) for window in _WINDOWS for name in VOTE.names or ()}
_FARTHEST = 1e15  # Squared distances between such points are still finite in single precision.
_VERDICTS_A_MESSAGE = 128

SCORES_SCHEMA = pa.unify_schemas(
    [rows.FILE_SCHEMA, pa.schema({"cnn_log_odds": pa.float32(), "cnn_score": pa.float64()})]
)
VOTES_SCHEMA = pa.schema(
    {"offset": pa.int64(), "point": pa.list_(pa.float32())}
    | {column: pa.from_numpy_dtype(VOTE[name]) for column, (_, name) in _VOTE_FIELDS.items()}
)
_SCORES_STAMP = {"model": str, "partition": int, "offset": int}
_VOTES_STAMP = {"model": str, "stream": str, "unit": int, "partition": int, "end": int}


class Scores(NamedTuple):
    """A chunk whose candidates have their `cnn_log_odds`, and where it lies in the candidates topic."""

    model: str
    partition: int
    offset: int
    chunk: Chunk


class Votes(NamedTuple):
    """A whole unit's votes, and where the unit lies in the candidates topic."""

    model: str
    stream: str
    unit: int
    partition: int
    end: int  # The offset after its last message.
    offsets: Ints  # Each candidate has the offset of its chunk.
    points: Floats
    first: Records
    second: Records


def encode_scores(scores: Scores, merging: MergeSettings) -> bytes:
    files = rows.file_columns(scores.chunk)
    log_odds = scores.chunk.candidates["cnn_log_odds"]
    values = [(log_odds, pa.float32()), (merging.branch_probability(log_odds.astype(np.float64)), pa.float64())]
    table = pa.Table.from_arrays(files + [rows.to_column(*v, len(files[0])) for v in values], schema=SCORES_SCHEMA)
    stamp = {name: getattr(scores, name) for name in _SCORES_STAMP}
    return rows.serialise(rows.stamped(table, **rows.chunk_stamp(scores.chunk), **stamp))


def decode_scores(message: bytes) -> Scores:
    table = rows.deserialise(message)
    chunk = rows.bare_chunk(table, SCORES_SCHEMA)
    log_odds = rows.from_column(table["cnn_log_odds"][: len(chunk.candidates)], np.dtype("<f4"))
    if not np.isfinite(log_odds).all():
        raise rows.Undecodable("a score is not finite")
    scored = chunk._replace(candidates=chunk.candidates.adding({"cnn_log_odds": log_odds}))
    return Scores(chunk=scored, **rows.read_stamp(table.schema, SCORES_SCHEMA, _SCORES_STAMP))


def encode_votes(votes: Votes) -> bytes:
    values = [votes.offsets, votes.points, *(getattr(votes, window)[name] for window, name in _VOTE_FIELDS.values())]
    columns = [rows.to_column(v, field.type, len(v)) for v, field in zip(values, VOTES_SCHEMA, strict=True)]
    stamp = {name: getattr(votes, name) for name in _VOTES_STAMP}
    table = pa.Table.from_arrays(columns, schema=VOTES_SCHEMA)
    return rows.serialise(rows.stamped(table, dimensions=votes.points.shape[1], **stamp))


def decode_votes(message: bytes) -> Votes:
    table = rows.deserialise(message)
    stamp = rows.read_stamp(table.schema, VOTES_SCHEMA, _VOTES_STAMP | {"dimensions": int})
    dimensions = stamp.pop("dimensions")
    if not dimensions and len(table):
        raise rows.Undecodable("a point has no dimensions")
    points = rows.from_column(table["point"], np.dtype(("<f4", (min(dimensions, len(message)),))))
    windows = {window: np.empty(len(table), VOTE) for window in _WINDOWS}
    for column, (window, name) in _VOTE_FIELDS.items():
        windows[window][name] = rows.from_column(table[column], VOTE[name])
    offsets = rows.from_column(table["offset"], np.dtype("<i8"))
    if not ((offsets >= 0) & (offsets < stamp["end"])).all():
        raise rows.Undecodable(f"an offset is not between 0 and the unit's end, {stamp['end']}")
    if not (abs(points) < _FARTHEST).all():
        raise rows.Undecodable("a point is NaN or out of range")
    if not all(((votes["score"] >= 0) & (votes["score"] <= 1)).all() for votes in windows.values()):
        raise rows.Undecodable("a vote is not between 0 and 1")
    return Votes(offsets=offsets, points=points, first=windows["first"], second=windows["second"], **stamp)


def encode_verdicts(model: str, stream: str, unit: int, judged: Candidates, positions: list[int]) -> list[bytes]:
    """The verdicts of some of a unit's candidates, in as many messages as they need. `positions` are their rows."""
    messages = []
    for start in range(0, len(judged), _VERDICTS_A_MESSAGE):
        some = slice(start, start + _VERDICTS_A_MESSAGE)
        files = rows.file_columns(Chunk(stream, unit, 0, 0, Candidates(judged.entries[some]), [], False))
        columns = dict(zip(rows.FILE_SCHEMA.names, files, strict=True))
        columns["index"] = pa.array(positions[some], pa.int32())
        columns |= {name: np.ascontiguousarray(judged["outcomes"][name][some]) for name in OUTCOME.names or ()}
        columns |= {name: np.ascontiguousarray(judged["records"][name][some]) for name in SCALARS}
        messages.append(rows.serialise(rows.stamped(pa.table(columns), model=model, stream=stream, unit=unit)))
    return messages
