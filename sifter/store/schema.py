"""The store's tables. The version is SQLite's `user_version`."""

import sqlite3
from collections.abc import Mapping, Sequence

import numpy as np

from sifter.base.errors import SifterError
from sifter.reduction.record import RECORD
from sifter.store.books_schema import BOOKS, BOOKS_IN_VERSION_1

APPLICATION_ID = 0x50534654  # "PSFT"

# A `details.arrays` value: the record's small arrays, at half precision.
DETAILS = np.dtype([(name, "<f2", RECORD[name].shape) for name in ("profile", "dm_curve", "features", "evidence")])

# Version 1 kept no reasons. They follow from the scores, since `sifter train` gave every bundle the same thresholds.
_REASON_IN_VERSION_1 = """
    CASE WHEN verdict = 'accept' THEN 'high_score'
         WHEN verdict = 'reject' THEN 'low_score'
         WHEN cnn_score >= 0.96 AND cluster_score >= 0.985 THEN 'both_sure'
         WHEN cnn_score >= 0.96 THEN 'cnn_sure'
         WHEN cluster_score >= 0.985 THEN 'clustering_sure'
         ELSE 'outlier' END
"""

# Version 1 did not refine, so its period, DM and S/N are the file's. Each file value is written to a column of its own
# and read from one that falls back on those, which spares an upgrade the rewriting of every row.
WRITTEN_AS = {"file_period_s": "period_as_filed_s", "file_dm": "dm_as_filed", "file_snr": "snr_as_filed"}
# In version 1, a fold with one sub-band has no known frequency. A row of a feature table has no period either.
_IS_TIME_SERIES = "CASE WHEN period_s IS NOT NULL THEN centre_mhz IS NULL END"

# Step n takes a store from version n to n + 1. A released step is never edited.
MIGRATIONS = (
    """
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

    -- Every file seen. It is quarantined if it has a reason, and a duplicate if its id belongs to another path.
    CREATE TABLE files (
        path BLOB NOT NULL,  -- The file system's own bytes.
        id TEXT NOT NULL,
        size INTEGER NOT NULL,
        mtime_ns INTEGER NOT NULL,
        reason TEXT,
        seen_ns INTEGER NOT NULL,
        PRIMARY KEY (path, id)
    ) WITHOUT ROWID;
    CREATE INDEX quarantined ON files (path, reason) WHERE id = '';

    -- The last unit of each stream that is stored whole, with its float32 points for the next window.
    CREATE TABLE streams (stream TEXT PRIMARY KEY, unit INTEGER NOT NULL, size INTEGER NOT NULL, points BLOB NOT NULL);

    -- Candidates of a live run that the CNN has scored and that wait for their votes.
    CREATE TABLE provisional (
        stream TEXT NOT NULL,
        unit INTEGER NOT NULL,
        position INTEGER NOT NULL,
        id TEXT NOT NULL,
        path BLOB NOT NULL,
        cnn_log_odds REAL,
        cnn_score REAL,
        PRIMARY KEY (stream, unit, position)
    ) WITHOUT ROWID;

    -- How far the merger has come in each Kafka partition. A topic goes by its id, which a namesake does not share.
    CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER NOT NULL, PRIMARY KEY (topic, partition));

    -- The archives that hold these candidates' records.
    CREATE TABLE archives (folder BLOB PRIMARY KEY);

    CREATE TABLE candidates (
        number INTEGER PRIMARY KEY,  -- The order of storing.
        id TEXT NOT NULL UNIQUE,
        path BLOB NOT NULL,
        stream TEXT NOT NULL,
        unit INTEGER NOT NULL,
        position INTEGER NOT NULL,
        model TEXT NOT NULL,
        telescope TEXT NOT NULL,
        observation TEXT NOT NULL,
        verdict TEXT NOT NULL CHECK (verdict = 'reject' OR verdict = 'accept' OR verdict = 'review'),
        score REAL NOT NULL,
        cnn_score REAL,
        cluster_score REAL NOT NULL,
        outlier INTEGER NOT NULL,
        period_s REAL,
        period_topo_s REAL,
        period_bary_s REAL,
        period_derivative REAL,
        dm REAL,
        mjd REAL,
        duration_s REAL,
        ra_deg REAL,
        dec_deg REAL,
        centre_mhz REAL,
        bandwidth_mhz REAL,
        beam INTEGER,
        snr REAL,
        reduced_chi2 REAL,
        duty_cycle REAL
    );

    CREATE TABLE details (
        number INTEGER PRIMARY KEY REFERENCES candidates,
        cluster INTEGER NOT NULL,  -- In its second window, whose numbering is its own; -1 for an outlier.
        point BLOB NOT NULL,  -- float32 coordinates in the fused space.
        arrays BLOB NOT NULL
    );

    -- For accept, review and a sample of rejects.
    CREATE TABLE planes (number INTEGER PRIMARY KEY REFERENCES candidates, planes BLOB NOT NULL);
    """,
    f"""
    -- The default is the reason for nearly every older verdict, so few rows have to be written again.
    ALTER TABLE candidates ADD COLUMN verdict_reason TEXT NOT NULL DEFAULT 'low_score';
    UPDATE candidates SET verdict_reason = {_REASON_IN_VERSION_1} WHERE verdict != 'reject';

    -- 1 if `cnn_score` and `cluster_score` are on the footing of `score`, and 0 if they are at the odds of training.
    ALTER TABLE candidates ADD COLUMN shared_footing INTEGER NOT NULL DEFAULT 0;

    ALTER TABLE candidates ADD COLUMN period_error_s REAL;
    ALTER TABLE candidates ADD COLUMN dm_error REAL;
    ALTER TABLE candidates ADD COLUMN acceleration_m_s2 REAL;
    ALTER TABLE candidates ADD COLUMN acceleration_error_m_s2 REAL;
    ALTER TABLE candidates ADD COLUMN jerk_m_s3 REAL;
    ALTER TABLE candidates ADD COLUMN masked_share REAL;
    ALTER TABLE candidates ADD COLUMN period_multiple REAL;
    ALTER TABLE candidates ADD COLUMN period_as_filed_s REAL;
    ALTER TABLE candidates ADD COLUMN dm_as_filed REAL;
    ALTER TABLE candidates ADD COLUMN snr_as_filed REAL;
    ALTER TABLE candidates ADD COLUMN file_period_s REAL AS (coalesce(period_as_filed_s, period_s));
    ALTER TABLE candidates ADD COLUMN file_dm REAL AS (coalesce(dm_as_filed, dm));
    ALTER TABLE candidates ADD COLUMN file_snr REAL AS (coalesce(snr_as_filed, snr));
    ALTER TABLE candidates ADD COLUMN one_subband INTEGER;
    ALTER TABLE candidates ADD COLUMN time_series INTEGER AS (coalesce(one_subband, {_IS_TIME_SERIES}));

    -- What PulsarX's .cands says of an archive. It goes by id, so that it outlasts a new verdict.
    CREATE TABLE searches (
        id TEXT PRIMARY KEY,
        telescope TEXT NOT NULL,
        raw_data TEXT NOT NULL,
        search_snr REAL,
        fold_snr REAL,
        distance_pc REAL,
        galaxy_dm REAL
    ) WITHOUT ROWID;

    -- Each .cands that was missing or lacked a row, with its state then and the range of the candidates that await it.
    CREATE TABLE awaited_cands (
        path BLOB PRIMARY KEY,
        stamp TEXT NOT NULL,
        first_number INTEGER NOT NULL,
        last_number INTEGER NOT NULL
    );
    {BOOKS};

    CREATE INDEX by_time ON candidates (mjd);
    CREATE INDEX by_period ON candidates (period_s);

    -- Every id that a source has had, oldest first.
    CREATE TABLE sources (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        announced INTEGER NOT NULL,  -- 1 once it was counted as new, plus 2 once as confirmed.
        content TEXT,  -- JSON. It is NULL once the source has joined another, or has left the queue.
        members TEXT NOT NULL  -- The start of each member's id, with spaces between.
    );
    -- Version 1 named each source after its best member. Its candidates count as one unit, so those ids stay.
    INSERT INTO settings SELECT 'first sourced', coalesce(max(number), 0) + 1 FROM candidates;

    -- What the sources are built from. Both can be worked out again, and are after a candidate is replaced.
    CREATE TABLE ledger (
        page INTEGER PRIMARY KEY,
        findings TEXT NOT NULL,  -- JSON.
        detections BLOB NOT NULL,
        offers BLOB NOT NULL
    );
    CREATE TABLE sightings (part INTEGER PRIMARY KEY, cap TEXT NOT NULL, rows BLOB NOT NULL);
    CREATE TRIGGER candidate_replaced AFTER DELETE ON candidates BEGIN
        DELETE FROM settings WHERE name IN ('ledger', 'queue', 'verdicts.csv');
    END;
    """,
)

# A reader may have no right to upgrade a store. These make one of an older version look like the current one.
READING_VIEWS = {
    1: f"""
    CREATE TEMP VIEW candidates AS SELECT *,
        {_REASON_IN_VERSION_1} AS verdict_reason, 0 AS shared_footing,
        NULL AS period_error_s, NULL AS dm_error, NULL AS acceleration_m_s2, NULL AS acceleration_error_m_s2,
        NULL AS jerk_m_s3, NULL AS masked_share, NULL AS period_multiple,
        period_s AS file_period_s, dm AS file_dm, snr AS file_snr, {_IS_TIME_SERIES} AS time_series
    FROM main.candidates;
    CREATE TEMP TABLE searches (id, telescope, raw_data, search_snr, fold_snr, distance_pc, galaxy_dm);
    {BOOKS_IN_VERSION_1}
    """
}


def migrate(connection: sqlite3.Connection, name: str, migrations: Sequence[str], views: Mapping[int, str]) -> None:
    """Bring an empty or older database to the last version, one whole step at a time, unless its version has views."""
    (application,), (version,), (tables,) = (
        connection.execute(query).fetchone()
        for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
    )
    if tables and application != APPLICATION_ID:
        raise SifterError(f"{name} is another program's database")
    if version > len(migrations):
        raise SifterError(
            f"{name} has store format {version} and this release reads up to {len(migrations)}: upgrade pulsar-sifter"
        )
    if version in views:
        connection.executescript(views[version])
        return
    for step, script in enumerate(migrations[version:], version + 1):
        connection.executescript(
            f"BEGIN IMMEDIATE; {script}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {step}; COMMIT"
        )
