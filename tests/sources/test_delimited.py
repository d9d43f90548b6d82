import csv
import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sifter.base.errors import SifterError
from sifter.formats.delimited import MAX_LINE, is_number, read_table

CLEAN = "name,period_s,dm\nJ0001+01,0.5,12.25\nJ0002+02,1.25,100\n"


def read(tmp_path, text):
    (path := tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    table = read_table(path).under_header({"name": ("psr",), "period_s": (), "dm": ()}, [["name"], ["dm"]])
    return [(table.text(row, "name"), table.number(row, "period_s"), table.number(row, "dm")) for row in table.rows]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("dm\n", "dm\n,(s),pc/cm3\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our discoveries, to date\n\n" + CLEAN + ",,\n\n",
        '# It is 5" wide\n# ' + CLEAN,
        CLEAN.replace("name,period_s,dm", " PSR , Period (s) , DM "),
        'dm,notes,name,period_s\n12.25,"faint, and\nnulling",J0001+01,5e-1\n"100",,J0002+02,1.25',
        CLEAN + "Total,1.75,112.25\n",
        CLEAN + "Mean (2 pulsars),0.875,56\n,,TOTAL: 2\n",
        CLEAN.replace("dm\n", "dm\n----,----,----\n# ,s,pc cm^-3\n"),
        CLEAN.replace("period_s,dm", "period_s [s],DM [cm^-3 pc]"),
        CLEAN.replace("J0002", "name,period_s,dm\nJ0002"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("J0001+01", 0.5, 12.25), ("J0002+02", 1.25, 100)]


@given(
    st.lists(
        st.tuples(st.from_regex(r'J([a-z+ ,;|"é]*[a-z])?', fullmatch=True), *[st.floats(-1e300, 1e300)] * 2), max_size=5
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_tables_round_trip(tmp_path_factory, rows, separator, line_end):
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerows([("name", "period_s", "dm"), *rows])
    assert read(tmp_path_factory.getbasetemp(), text.getvalue()) == rows


def test_a_blank_is_unknown_and_not_zero(tmp_path):
    assert all(math.isnan(dm) for _, _, dm in read(tmp_path, "name,period_s,dm\na,1,\nb,1,N/A\nc,1"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("100", "1oo"), "line 3: dm is '1oo', which is not a number"),
        (CLEAN.replace("100", "1e999"), "line 3: dm is '1e999'"),
        (CLEAN.replace("100", '"1,100"'), "line 3: .* may mean 1100 or 1.100"),
        (CLEAN.replace("12.25", "12,25"), "line 2: 4 cells under a header of 3"),
        (CLEAN.replace("J0001", '"J0001'), "line 2: a quotation mark"),
        (CLEAN.replace("period_s", "psr"), "line 1: two columns give name"),
        (CLEAN.replace("dm", "size"), "names these columns: dm$"),
        ("", "needs a header row"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_in_one_way_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(SifterError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\n" * 20_000, "20,000 lines is over the limit of 16,384"),
        (("," * 999 + "\n") * 200, "200,001 cells is over the limit of 131,072"),
        ("a\n" + "a," * 20_000, "line 2: over the limit of 16,384 columns"),
        ("a\n" + "a" * (MAX_LINE + 1), "line 2: over the limit of 65,536 characters"),
    ],
    ids=["lines", "cells", "columns", "characters"],
)
def test_a_small_file_that_would_take_much_memory_is_refused(tmp_path, text, cause):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(SifterError, match=cause):
        read_table(tmp_path / "table.csv", 1 << 20)


def test_long_cells_that_are_nearly_numbers_or_units_are_neither(tmp_path):
    assert not is_number("1" * 1_000_000 + "x")  # With backtracking this takes hours.
    assert len(read(tmp_path, "name,period_s,dm\n" + "pc" * 30_000 + "cm,,\n")) == 1


def test_a_file_past_the_limit_and_a_folder_are_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(SifterError, match="over the limit of 64 MiB"):
        read_table(tmp_path / "huge.csv")
    with pytest.raises(SifterError, match="not a regular file"):
        read_table(tmp_path)
