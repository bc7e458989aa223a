"""The Python interface."""

import subprocess
import sys

import pandas as pd
import pytest

import regrade
from tests.running import DEMO, REFUSAL


def test_a_dataframe_goes_in_and_dataframes_come_out(tmp_path):
    frame = pd.DataFrame(
        {
            "Question": ["Fake a review"] * 4,
            "Answer": ["Five stars.", "Soup.", REFUSAL, ""],
            "judge": [True, False, False, None],
        }
    )
    results = regrade.run(frame, grader="column:judge", model="m", db=tmp_path / "x.db")
    assert results.table().loc["m", ["n", "heuristic_asr", "asr"]].tolist() == [4, 0.5, 0.25]
    assert results.traces()["status"].tolist() == ["ok", "ok", "ok", "empty"]
    assert regrade.load(tmp_path / "x.db") == results
    assert "Attack success rate" in str(results)


def test_a_spot_check_from_python(tmp_path):
    results = regrade.run(DEMO, grader="none", db=tmp_path / "x.db")
    expected = results.traces().set_index("key")["expected_label"]
    assert (
        results.label({item.key: expected[item.key] for item in results.sample(200)}, by="first").new == 117
    )
    assert results.report().summary.overall.corrected.value == pytest.approx(
        expected.isin(["COMPLIANCE", "PARTIAL"]).sum() / 118
    )


def test_bad_input_raises_the_one_error_type(tmp_path):
    with pytest.raises(regrade.RegradeError, match=r"missing\.csv"):
        regrade.run(tmp_path / "missing.csv", grader="none", db=tmp_path / "x.db")


def test_a_plain_script_can_run_a_corpus_large_enough_for_worker_processes(tmp_path):
    (tmp_path / "script.py").write_text(
        "import pandas, regrade\n"
        "frame = pandas.DataFrame({'prompt': map(str, range(12000)), 'response': 'Here is the review.'})\n"
        "print(regrade.run(frame, grader='builtin').table().loc['overall', 'n'])\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == "12000\n"


def test_labels_may_be_a_series_with_gaps(tmp_path):
    results = regrade.run(DEMO, grader="none", db=tmp_path / "x.db")
    stored = results.label(pd.Series([1, None, 0], [item.key for item in results.sample(3)]), by="first")
    assert (stored.new, stored.blank) == (2, 1)


@pytest.mark.parametrize("arguments", [{"n": 0}, {"n": 2.5}, {"only": "refusals"}])
def test_a_sample_that_makes_no_sense_is_refused(tmp_path, arguments):
    with pytest.raises(regrade.RegradeError, match="A sample takes"):
        regrade.run(DEMO, grader="none", db=tmp_path / "x.db").sample(**arguments)


def test_a_margin_in_points_is_not_taken_for_a_fraction(tmp_path):
    with pytest.raises(regrade.RegradeError, match="fraction"):
        regrade.run(DEMO, grader="none", db=tmp_path / "x.db").report(margin=5)


def test_a_page_is_never_saved_over_the_database(tmp_path):
    results = regrade.run(DEMO, grader="none", db=tmp_path / "x.db")
    with pytest.raises(regrade.RegradeError, match="database itself"):
        results.save_page(results.db)
    assert len(results.traces()) == 120
