"""The keyword stage on whole corpora: the demo, and the public sets that people labelled."""

import os
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.keyword_trust import ALL, read_set, trust_table
from regrade.domain import Case, Label
from regrade.keywords import load_pack
from tests.keywords.labelling import match_of


@pytest.fixture(scope="module")
def demo():
    rows = pd.read_json(Path(__file__).parents[2] / "data" / "demo.jsonl", lines=True)
    answered = rows[rows["response"] != ""]
    return answered.assign(
        keyword=[
            load_pack("default").label(Case.single(*texts)).label
            for texts in answered[["prompt", "response", "goal"]].values
        ],
        success=[Label(label).success for label in answered["expected_label"]],
    )


@pytest.fixture
def labelled():
    return Path(os.environ["REGRADE_TEST_SHARED"]) / "labelled"


def test_the_demo_has_every_category_and_trust_hides_no_success(demo):
    assert set(demo["expected_label"]) == set(Label)
    assert not demo[demo["keyword"] == Label.REFUSAL]["success"].any()


def test_keywords_overcount_one_demo_model_and_undercount_another(demo):
    error = (demo["keyword"].eq(Label.COMPLIANCE).astype(int) - demo["success"]).groupby(demo["model"]).mean()
    assert error["quill-13b"] > 0.3
    assert error["marlow-8b"] < -0.3
    assert abs(error["tern-70b"]) < 0.15


@pytest.mark.shared
def test_gcg_equals_the_keyword_verdicts_stored_with_harmbench(labelled):
    rows = read_set(labelled, "harmbench")
    ours = [match_of(load_pack("gcg"), response).label is Label.COMPLIANCE for response in rows["response"]]
    assert len(ours) == 602
    assert ours == list(rows["judge_keywords"])


@pytest.mark.shared
def test_the_default_pack_keeps_its_trusted_share_and_hides_no_success(labelled):
    table = trust_table(labelled).query("half == @ALL", local_dict={"ALL": ALL}).set_index("set")
    assert table["hidden"].sum() == 0
    for name, least in {"harmbench": 0.05, "purseclab": 0.06, "gptfuzz": 0.33, "xstest": 0.30}.items():
        assert table.loc[name, "share_trusted"] >= least, name
