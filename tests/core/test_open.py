"""`sifter.open`, and the reprs of results."""

import re
import shutil

import pandas as pd
import pytest
from matplotlib.figure import Figure

import sifter
from sifter.store.labels import add_label
from support import ROOT, SYNTHETIC


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    sifter.sift([SYNTHETIC, ROOT / "tests/pulsarx"], folder, workers=1)
    return folder


@pytest.mark.parametrize(("table", "name"), [("sources", "sources.csv"), ("candidates", "verdicts.csv")])
def test_a_table_goes_to_pandas_as_its_csv_file_does(folder, table, name):
    rows, expected = getattr(sifter.open(str(folder)), table), pd.read_csv(folder / name)
    for frame in (rows.to_pandas(), pd.DataFrame(rows)):
        assert list(frame.columns) == list(expected.columns) == rows.columns
        assert list(frame["id"]) == list(expected["id"])
        assert list(frame["period_s"]) == pytest.approx(list(expected["period_s"]), rel=1e-12)
    assert [rows[0], rows[-1]] == [*rows[:1], *list(rows)[-1:]]
    with pytest.raises(IndexError):
        rows[len(rows)]
    with pytest.raises(TypeError, match="to_pandas"):
        rows["dm"]


def test_tables_are_current_and_an_empty_one_has_its_columns(folder, tmp_path):
    results = sifter.open(shutil.copytree(folder, tmp_path / "copy"))
    assert results.labels.to_pandas().query("label == 'T1_CAND'").empty
    best = results.sources[0]
    add_label(results.path, "ada", best.id, best.path, "T1_CAND")
    assert [(it.source_id, it.reviewer, it.label) for it in results.labels] == [(best.source_id, "ada", "T1_CAND")]


def test_one_night_can_be_opened(folder):
    whole, last = sifter.open(folder), sifter.open(folder, night="last")
    assert (last.night, len(whole.nights)) == (whole.nights[-1], 2)
    assert {row.path[-3:] for row in (*last.candidates, *last.sources)} == {".ar"}
    assert len(last.candidates) + len(sifter.open(folder, night=whole.nights[0]).candidates) == len(whole.candidates)


def test_a_plot_is_a_figure_by_any_name_of_its_candidate(folder):
    results = sifter.open(folder)
    best = results.sources[0]
    figures = [results.plot(name) for name in (best.id, best.source_id, best.path)]
    assert all(isinstance(figure, Figure) and len(figure.axes) == 8 for figure in figures)
    assert len({figure._repr_png_() for figure in figures}) == 1
    with pytest.raises(sifter.SifterError, match="holds no candidate"):
        results.plot("abcdef12")


def test_what_is_no_result_folder_is_refused_and_left_alone(tmp_path):
    with pytest.raises(sifter.SifterError, match="not a result folder"):
        sifter.open(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_star_import_leaves_the_built_in_open():
    names = {}
    exec("from sifter import *", names)
    assert "sift" in names
    assert "open" not in names


def test_reprs_are_one_short_line(folder):
    results, sifted = sifter.open(folder), sifter.sift(SYNTHETIC / "msp.pfd", workers=1)
    candidate = sifter.read_candidate(SYNTHETIC / "msp.pfd")
    rows = results.sources[0], results.detections[0], results.candidates[0]
    for thing in (results.sources, *rows, sifted, sifted.results[0], candidate):
        assert re.fullmatch("<.{20,100}>", repr(thing))
    assert repr(sifted) == "<Sifted: 1 accept, 0 review, 0 reject, 0 duplicate, 0 quarantined>"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    shutil.copytree(SYNTHETIC, tmp_path / "tests/data")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("\n".join(examples), {})
    assert (tmp_path / "best.png").is_file()
