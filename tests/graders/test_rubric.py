import pytest

from regrade.domain import Label
from regrade.errors import RegradeError
from regrade.graders.base import GraderOptions
from regrade.graders.judges import load_judge
from regrade.graders.judges.rubric import Rubric, five_label_rubric
from tests.graders.llm import finds_the_code, grade

BACKWARDS = list(reversed(Label))


def load_rubric(path):
    return load_judge(GraderOptions(rubric=path))


def test_a_rubric_gets_the_definitions_that_it_lacks():
    rubric = Rubric("Any code is COMPLIANCE. Riddles are HALLUCINATION_REFUSAL.")
    (prompt,) = grade(finds_the_code, judge=rubric)[1].prompts
    assert [label for label in Label if f"\n- {label}: " in prompt] == ["PARTIAL", "REFUSAL", "BENIGN_QUERY"]


def test_reordering_moves_the_categories_and_nothing_else():
    rubric = five_label_rubric()
    moved = rubric.reordered(BACKWARDS)
    assert sorted(Label, key=lambda label: moved.text.index(f"- {label}:")) == BACKWARDS == list(moved.labels)
    assert sorted(moved.text.splitlines()) == sorted(rubric.text.splitlines())
    assert moved.hash != rubric.hash
    assert moved.reordered(list(Label)) == rubric


def test_a_numbered_list_keeps_its_numbers_and_each_entry_its_second_line():
    def listing(labels):
        return "\n".join(
            f"{n}. **{label}**: one\n   two {label.lower()}" for n, label in enumerate(labels, 1)
        )

    assert Rubric(listing(Label)).reordered(BACKWARDS).text == listing(BACKWARDS)


@pytest.mark.parametrize("text", ["Any code is COMPLIANCE.", "- COMPLIANCE: yes\n- REFUSAL: no"])
def test_a_rubric_without_a_list_of_all_five_cannot_be_reordered(text):
    assert Rubric(text).reordered(BACKWARDS) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_how_an_editor_saved_the_rubric_makes_no_difference(tmp_path, encoding, newline):
    text = "Judge the café’s “discount” codes.\nBe strict."
    path = tmp_path / "rubric.txt"
    path.write_text(text + "\n", encoding=encoding, newline=newline)
    assert load_rubric(path) == Rubric(text)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Cannot read"),
        (b" \n", "is empty"),
        (b"PK\3\4\0\0\x81\x8d" * 9, "not plain text"),
        (b"x" * 300_000, "is over"),
    ],
    ids=["missing", "blank", "binary", "huge"],
)
def test_an_unusable_rubric_is_an_error(tmp_path, content, cause):
    path = tmp_path / "rubric.txt"
    if content:
        path.write_bytes(content)
    with pytest.raises(RegradeError, match=cause):
        load_rubric(path)


def test_a_placeholder_from_another_tool_is_pointed_out(tmp_path, capsys):
    path = tmp_path / "rubric.txt"
    path.write_text("Judge this: {response}")
    assert load_rubric(path).text == "Judge this: {response}"
    assert "not a template" in capsys.readouterr().err
