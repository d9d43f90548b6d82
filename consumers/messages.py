"""The messages of the scores, votes and verdicts topics. Those of the candidates topic are in `producers.rows`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sifter.arrays import Floats, Ints, Records
from sifter.clustering.votes import VOTE
from sifter.producers import rows
from sifter.reduction.record import SCALARS
from sifter.store.ledger import Judged
from sifter.stream import PIECE_FILES, Piece
from sifter.verdicts import OUTCOME, probability

_WINDOWS = ("first", "second")
_VOTE_FIELDS = {f"{window}_{name}": (window, name) for window in _WINDOWS for name in VOTE.names or ()}
_FARTHEST = 1e15  # So that squared distances are finite in single precision.
_OUTCOMES = OUTCOME.names or ()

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
    """A piece without its columns, and where it lies in the candidates topic."""

    model: str
    partition: int
    offset: int
    piece: Piece
    cnn_log_odds: Floats


class Votes(NamedTuple):
    """A whole unit's, and where it lies in the candidates topic."""

    model: str
    stream: str
    unit: int
    partition: int
    end: int  # The offset after its last message.
    offsets: Ints  # (candidates,) of each one's message.
    points: Floats
    first: Records
    second: Records


def encode_scores(scores: Scores) -> bytes:
    files = rows.file_columns(scores.piece)
    log_odds = scores.cnn_log_odds
    values = [(log_odds, pa.float32()), (probability(log_odds), pa.float64())]
    table = pa.Table.from_arrays(files + [rows.to_column(*v, len(files[0])) for v in values], schema=SCORES_SCHEMA)
    stamp = {name: getattr(scores, name) for name in _SCORES_STAMP}
    return rows.serialise(rows.stamped(table, **rows.piece_stamp(scores.piece), **stamp))


def decode_scores(message: bytes) -> Scores:
    table = rows.deserialise(message)
    piece = rows.bare_piece(table, SCORES_SCHEMA)
    log_odds = rows.from_column(table["cnn_log_odds"][: len(piece.candidates)], np.dtype("<f4"))
    if not np.isfinite(log_odds).all():
        raise rows.Undecodable("a score is not finite")
    return Scores(piece=piece, cnn_log_odds=log_odds, **rows.read_stamp(table.schema, SCORES_SCHEMA, _SCORES_STAMP))


def encode_votes(votes: Votes) -> bytes:
    values = [votes.offsets, votes.points, *(getattr(votes, window)[name] for window, name in _VOTE_FIELDS.values())]
    columns = [rows.to_column(v, field.type, len(v)) for v, field in zip(values, VOTES_SCHEMA, strict=True)]
    stamp = {name: getattr(votes, name) for name in _VOTES_STAMP}
    table = pa.Table.from_arrays(columns, schema=VOTES_SCHEMA)
    return rows.serialise(rows.stamped(table, dimensions=votes.points.shape[1], **stamp))


def decode_votes(message: bytes) -> Votes:
    table = rows.deserialise(message)
    stamp = rows.read_stamp(table.schema, VOTES_SCHEMA, _VOTES_STAMP | {"dimensions": int})
    if not (dimensions := stamp.pop("dimensions")) and len(table):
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


def encode_verdicts(model: str, stream: str, unit: int, judged: Judged, positions: list[int]) -> list[bytes]:
    """Those rows of a unit, in as many messages as they need."""
    messages = []
    for start in range(0, len(positions), 2 * PIECE_FILES):
        entries, records, _, _, outcomes = judged.take(chosen := positions[start : start + 2 * PIECE_FILES])
        files = rows.file_columns(Piece(stream, unit, 0, 0, list(entries), (), [], False))
        columns = dict(zip(rows.FILE_SCHEMA.names, files, strict=True)) | {"index": pa.array(chosen, pa.int32())}
        columns |= {name: np.ascontiguousarray(outcomes[name]) for name in _OUTCOMES}
        columns |= {name: np.ascontiguousarray(records[name]) for name in SCALARS}
        messages.append(rows.serialise(rows.stamped(pa.table(columns), model=model, stream=stream, unit=unit)))
    return messages
