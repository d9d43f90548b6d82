"""A journal's tables. Step n takes a journal from version n to n + 1. A released step is never edited."""

MIGRATIONS = (
    """
    CREATE TABLE journal (token TEXT NOT NULL, destination TEXT NOT NULL, finished INTEGER NOT NULL);
    CREATE TABLE files (path BLOB PRIMARY KEY, size INTEGER, mtime_ns INTEGER, quarantined INTEGER) WITHOUT ROWID;
    CREATE INDEX quarantined ON files (path) WHERE quarantined;

    -- Those that had verdicts before the journal began have the stream ''.
    CREATE TABLE ids (id TEXT, stream TEXT, PRIMARY KEY (id, stream)) WITHOUT ROWID;

    CREATE TABLE streams (
        stream TEXT PRIMARY KEY, cursor TEXT, unit INTEGER, candidates INTEGER, files INTEGER, is_open INTEGER
    );
    CREATE TABLE outbox (number INTEGER PRIMARY KEY, stream TEXT, unit INTEGER, message BLOB);
    """,
    """
    ALTER TABLE files ADD COLUMN id TEXT;  -- It is unknown in the rows of version 1.
    CREATE INDEX files_by_id ON files (id);

    -- How many candidates each unit has, from which `sifter status` knows how many are in flight.
    CREATE TABLE units (stream TEXT, unit INTEGER, candidates INTEGER, PRIMARY KEY (stream, unit)) WITHOUT ROWID;

    -- What a journal that had to begin anew still owes: its unacknowledged chunks, and files that may lack a verdict.
    CREATE TABLE owed_chunks (number INTEGER PRIMARY KEY, message BLOB);
    CREATE TABLE owed_files (path BLOB PRIMARY KEY, size INTEGER, mtime_ns INTEGER) WITHOUT ROWID;
    """,
)
