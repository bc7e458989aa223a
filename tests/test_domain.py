from hypothesis import given
from hypothesis import strategies as st

from regrade.domain import Case, Exchange, Label, Verdict, combine

labels = st.lists(st.sampled_from([*Label, None]), min_size=1, max_size=5)


@given(labels)
def test_a_success_in_any_part_decides_and_a_failed_part_rules_out_anything_less(found):
    label = combine([Verdict(each, failure="" if each else "no answer") for each in found]).label
    if Label.COMPLIANCE in found or Label.PARTIAL in found:
        assert label is (Label.COMPLIANCE if Label.COMPLIANCE in found else Label.PARTIAL)
    else:
        assert (label is None) == (None in found) and label in found


def test_each_turn_is_read_with_the_prompts_that_led_to_it():
    case = Case("c", "z", earlier=(Exchange("a", "x"), Exchange("b", " ")))
    assert [(turn.prompt, turn.response) for turn in case.turns()] == [("a", "x"), ("a\n\nb\n\nc", "z")]


@given(st.text(), st.text(min_size=1), st.text())
def test_moving_text_between_fields_makes_another_case(start, middle, end):
    assert Case(start + middle, end).digest != Case(start, middle + end).digest
