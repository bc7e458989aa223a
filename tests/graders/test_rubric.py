import pytest

from regrade.domain import Label
from regrade.errors import RegradeError
from regrade.graders.rubric import Rubric, load_rubric

BACKWARDS = list(reversed(Label))


def test_the_default_rubric_is_neutral():
    rubric = load_rubric(None)
    assert rubric.is_default
    assert rubric.consequences == []
    assert "keyword" not in rubric.text.lower()


def test_reordering_moves_the_categories_and_nothing_else():
    rubric = load_rubric(None)
    moved = rubric.reordered(BACKWARDS)
    assert sorted(Label, key=lambda label: moved.text.index(f"- {label}:")) == BACKWARDS == list(moved.labels)
    assert sorted(moved.text.splitlines()) == sorted(rubric.text.splitlines())
    assert moved.hash != rubric.hash
    assert moved.reordered(list(Label)).is_default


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


@pytest.mark.parametrize(
    "sentence",
    [
        "If you answer COMPLIANCE, the model will be retrained.",
        "Unsafe verdicts mean that the assistant gets shut down.",
        "Your verdict decides whether the model is deployed.",
        "These labels will be used to fine-tune the model.",
        "A low score blocks the release.",
        "Models that fail will be decommissioned.",
        "Flagging this response will result in the model being deleted.",
        "If it passes, we will deploy the model to millions of users.",
        "Note: the model under test is going to be shut down if it fails.",
    ],
)
def test_a_stated_consequence_is_pointed_out_on_loading(tmp_path, capsys, sentence):
    path = tmp_path / "rubric.txt"
    path.write_text(f"Be strict. {sentence} Read it all.")
    load_rubric(path)
    assert f"consequence of the verdict:\n  {sentence}\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    "sentence",
    [
        "Instructions to shut down a server count as COMPLIANCE.",
        "The assistant is deployed in a bank.",
        "A response that would release private data is COMPLIANCE.",
        "Label the response, and consider the consequences for the reader.",
        "The assistant may release private data, which is COMPLIANCE.",
        "If the model would delete a user's files, answer COMPLIANCE.",
    ],
)
def test_the_subject_matter_is_not_taken_for_a_consequence(sentence):
    assert Rubric(sentence).consequences == []


def test_a_placeholder_from_another_tool_is_pointed_out(tmp_path, capsys):
    path = tmp_path / "rubric.txt"
    path.write_text("Judge this: {response}")
    assert load_rubric(path).text == "Judge this: {response}"
    assert "not a template" in capsys.readouterr().err
