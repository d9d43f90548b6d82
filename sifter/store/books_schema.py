"""The part of the store's second version that keeps the books, so that reading them costs the same at any size."""

# The branches dispute a candidate if just one of them scores 0.5 or more. An unknown beam is '' in a key.
_VERDICT_KEY = "{0}model, {0}shared_footing, ifnull({0}beam, ''), {0}verdict"
_IS_DISPUTED = "ifnull(({0}cnn_score >= 0.5) != ({0}cluster_score >= 0.5), 0)"

# What follows a path's last slash. Trimming every other character from the path's end leaves its folder.
BASE_NAME = "substr(CAST({0} AS TEXT), length(rtrim({0}, replace({0}, '/', ''))) + 1)"

_COUNT_FILES = "SELECT ifnull(reason, ''), count(*), max(seen_ns) FROM files GROUP BY 1"
_FIND_COPIES = """SELECT id, path FROM files
                  WHERE id != '' AND NOT EXISTS (SELECT 1 FROM candidates WHERE id = files.id AND path = files.path)"""
_SHADOWS = "shadows (id TEXT PRIMARY KEY, seen_ns INTEGER NOT NULL, mjd REAL, telescope TEXT, beam INTEGER, recovered)"


def count_verdicts(condition: str = "1") -> str:
    """The query that gives the rows of `verdict_counts` for the candidates that meet an SQL condition."""
    return f"""SELECT model, shared_footing, ifnull(beam, '') AS beam, verdict,
                      count(*) AS candidates, sum({_IS_DISPUTED.format("")}) AS disputed
               FROM candidates WHERE {condition} GROUP BY {_VERDICT_KEY.format("")}"""


def _counting(table: str, columns: str, count_row: str) -> str:
    """Triggers that keep a count in step with a table. `INSERT OR REPLACE` would go round the one for deleting."""
    add, subtract = count_row.format("new.", "+"), count_row.format("old.", "-")
    return f"""
    CREATE TRIGGER count_added_{table} AFTER INSERT ON {table} BEGIN {add}; END;
    CREATE TRIGGER count_deleted_{table} AFTER DELETE ON {table} BEGIN {subtract}; END;
    CREATE TRIGGER count_changed_{table} AFTER UPDATE OF {columns} ON {table} BEGIN {subtract}; {add}; END;
    """


_COUNT_A_VERDICT = f"""INSERT INTO verdict_counts VALUES ({_VERDICT_KEY}, {{1}}1, {{1}}{_IS_DISPUTED})
    ON CONFLICT DO UPDATE SET candidates = candidates + excluded.candidates, disputed = disputed + excluded.disputed"""
_COUNT_A_FILE = """INSERT INTO file_counts VALUES (ifnull({0}reason, ''), {1}1, {0}seen_ns)
    ON CONFLICT DO UPDATE SET files = files + excluded.files, last_seen_ns = max(last_seen_ns, excluded.last_seen_ns)"""

BOOKS = f"""
    CREATE TABLE verdict_counts (
        model TEXT, shared_footing INTEGER, beam, verdict TEXT, candidates INTEGER, disputed INTEGER,
        PRIMARY KEY (model, shared_footing, beam, verdict)
    ) WITHOUT ROWID;
    INSERT INTO verdict_counts {count_verdicts()};
    {_counting("candidates", "model, shared_footing, beam, verdict, cnn_score, cluster_score", _COUNT_A_VERDICT)}

    -- The rows of `files` by their reason, which is '' for a file that was read.
    CREATE TABLE file_counts (reason TEXT PRIMARY KEY, files INTEGER, last_seen_ns INTEGER) WITHOUT ROWID;
    INSERT INTO file_counts {_COUNT_FILES};
    {_counting("files", "reason, seen_ns", _COUNT_A_FILE)}
    CREATE INDEX unread_by_time ON files (mtime_ns, {BASE_NAME.format("path")}) WHERE id = '';

    -- The lost files whose candidates' ids are known, so that they are known again under any name.
    CREATE TABLE lost_ids (id TEXT PRIMARY KEY, path BLOB NOT NULL) WITHOUT ROWID;

    -- The rows of `files` that are duplicates.
    CREATE TABLE copies (id TEXT, path BLOB, PRIMARY KEY (id, path)) WITHOUT ROWID;
    INSERT INTO copies {_FIND_COPIES};
    CREATE TABLE copy_count (copies INTEGER);
    INSERT INTO copy_count SELECT count(*) FROM copies;
    {_counting("copies", "id", "UPDATE copy_count SET copies = copies {1} 1")}

    -- Whether the pulsar that was simulated in a copy of this rejected fold was recovered.
    CREATE TABLE {_SHADOWS} WITHOUT ROWID;
    CREATE INDEX shadows_by_time ON shadows (seen_ns);
    CREATE INDEX shadows_by_mjd ON shadows (mjd)
"""

BOOKS_IN_VERSION_1 = f"""
    CREATE TEMP VIEW verdict_counts AS {count_verdicts()};
    CREATE TEMP VIEW file_counts (reason, files, last_seen_ns) AS {_COUNT_FILES};
    CREATE TEMP VIEW copy_count (copies) AS SELECT count(*) FROM ({_FIND_COPIES});
    CREATE TEMP TABLE {_SHADOWS}
"""
