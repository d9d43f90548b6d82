"""Choosing the candidates of one night."""

import numpy as np
import pytest

from sifter.base.errors import SifterError
from sifter.sources.nights import night_of
from sifter.store.database import connect
from sifter.store.nights import find_night, list_nights, numbers_in

_INSERT = """INSERT INTO candidates (id, path, stream, unit, position, model, telescope, observation, verdict, score,
                                     cluster_score, outlier, mjd)
             VALUES (?, x'', '', 0, 0, '', ?, '', 'reject', 0, 0, 0, ?)"""


@pytest.fixture
def connection(tmp_path):
    with connect(tmp_path, write=True) as connection:
        yield connection


def add(connection, rows):
    connection.executemany(_INSERT, ((str(number), *row) for number, row in enumerate(rows)))


@pytest.mark.parametrize("telescopes", [["FAST"], ["Parkes", "GBT", "", "x' OR 1 --"]])
def test_each_candidate_is_in_just_the_night_that_its_telescope_had(connection, telescopes):
    rng = np.random.default_rng(1)
    rows = [(str(rng.choice(telescopes)), 60000 + 4 * rng.random()) for _ in range(300)] + [("FAST", None)]
    add(connection, rows)
    expected = [night_of(mjd, telescope) for telescope, mjd in rows]
    assert list_nights(connection) == sorted(set(expected[:-1]))
    for date in list_nights(connection):
        found = numbers_in(connection, find_night(connection, date), range(1, len(rows) + 1))
        assert found == {number for number, night in enumerate(expected, 1) if night == date}


def test_a_night_goes_by_its_date_or_as_the_last(connection):
    add(connection, [("Parkes", 60000.5), ("Parkes", 60007.5)])
    dates = [find_night(connection, text).date for text in ("2023-02-25", " 20230225", "Last")]
    assert dates == ["2023-02-25", "2023-02-25", "2023-03-04"]
    with pytest.raises(SifterError, match=r"2023-02-26 has no candidates.*: 2023-02-25, 2023-03-04"):
        find_night(connection, "2023-02-26")
    with pytest.raises(SifterError, match="is not a night: give its evening's date"):
        find_night(connection, "25/02/2023")


def test_an_empty_store_has_no_last_night(connection):
    with pytest.raises(SifterError, match="no candidate here has a time"):
        find_night(connection, "last")
