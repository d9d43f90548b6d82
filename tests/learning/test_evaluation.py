import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from sifter.models.metrics import measure, proportion
from support import SYNTHETIC, sifter


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=60))
def test_metrics_are_scikit_learns_and_lie_in_their_intervals(rows):
    is_pulsar, scores = map(np.array, zip(*rows, (True, 7), (False, 3), strict=True))
    found = measure(is_pulsar, scores / 10, scores >= 5, 5)
    assert found.average_precision.value == pytest.approx(metrics.average_precision_score(is_pulsar, scores))
    expected = metrics.precision_recall_fscore_support(is_pulsar, scores >= 5, average="binary")[:3]
    for estimate, value in zip((found.precision, found.recall, found.f1), expected, strict=True):
        assert estimate.value == pytest.approx(value)
        assert estimate.low - 1e-12 <= value <= estimate.high + 1e-12


@pytest.mark.parametrize(("hits", "trials"), [(0, 57), (25, 27), (48, 48)])
def test_intervals_are_wilsons(hits, trials):
    assert proportion(hits, trials)[1:] == pytest.approx(
        binomtest(hits, trials).proportion_ci(method="wilson"), abs=1e-6
    )


def test_recall_at_a_budget_and_false_alarms_a_million():
    is_pulsar, scores = np.array([1, 0, 1, 0, 0, 1, 0], bool), np.array([0.9, 0.8, 0.7, 0.7, 0.2, 0.1, 0])
    found = measure(is_pulsar, scores, scores >= 0.75, budget=3)
    assert (found.recall_at_budget.value, found.false_alarms_per_million.value, found.mistakes) == (1 / 3, 250_000, 3)


def test_text_json_and_report_show_the_mistakes(tmp_path):
    odd = "<script>alert(1).pfd"
    shutil.copy(SYNTHETIC / "narrowband.pfd", tmp_path / odd)
    (tmp_path / "cut.pfd").write_bytes(b"")
    labels = {SYNTHETIC / "pulsar.pfd": 1, odd: 1, SYNTHETIC / "msp.pfd": 0, SYNTHETIC / "noise.pfd": 0, "cut.pfd": 0}
    (tmp_path / "labels.csv").write_text("path,label\n" + "".join(f"{path},{n}\n" for path, n in labels.items()))
    done = sifter("evaluate", tmp_path, "--report", tmp_path / "report.html", "--inject", 20, status=3)
    assert all(words in done.stdout for words in ("1 of 2", "PARKES", "period (ms)", "injected S/N", "clustering"))
    assert "cut.pfd: empty file" in done.stderr
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 3
    assert "&lt;script&gt;alert" in page
    assert "<script" not in page
    result = json.loads(sifter("evaluate", tmp_path, "--json", status=3).stdout)
    assert set(result["mistakes"]) == {str(tmp_path / odd), str(SYNTHETIC / "msp.pfd")}
    assert result["branches"]["merged"]["recall"]["value"] == 0.5
