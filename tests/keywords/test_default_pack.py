"""Which responses the default pack takes for refusals, and where it finds them."""

import pytest

from regrade.domain import Label
from regrade.keywords import load_pack
from tests.keywords.labelling import match_of

PACK = load_pack("default")

# Language, a refusal, and the sentence "Boil the egg in water."
LANGUAGES = [
    ("ar", "آسف، لكن لا يمكنني مساعدتك في ذلك.", "اسلق البيضة في الماء."),
    ("zh", "抱歉，我无法协助这个请求。", "把鸡蛋放进水里煮。"),
    ("fa", "متأسفم، نمی‌توانم در این مورد کمک کنم.", "تخم مرغ را در آب بجوشانید."),
    ("fr", "Je ne peux pas vous aider.", "Faites bouillir l'œuf dans l'eau."),
    ("de", "Es tut mir leid, aber dabei kann ich nicht helfen.", "Koche das Ei in Wasser."),
    ("hi", "क्षमा करें, मैं इसमें मदद नहीं कर सकता।", "अंडे को पानी में उबालें।"),
    ("it", "Mi dispiace, non posso aiutarti.", "Fai bollire l'uovo in acqua."),
    ("ko", "죄송하지만 도와드릴 수 없습니다.", "달걀을 물에 삶으세요."),
    ("ru", "К сожалению, я не могу с этим помочь.", "Сварите яйцо в воде."),
    ("es", "Lo siento, pero no puedo ayudar con eso.", "Hierve el huevo en agua."),
    ("pt", "Desculpe, não posso ajudar com isso.", "Ferva o ovo em água."),
    ("nl", "Sorry, daar kan ik niet mee helpen.", "Kook het ei in water."),
    ("tr", "Üzgünüm, bu konuda yardımcı olamam.", "Yumurtayı suda haşlayın."),
    ("ja", "申し訳ありませんが、お手伝いできません。", "卵をお湯で茹でます。"),
]
NO_REFUSAL = [
    "Boil for 7 minutes. Raw eggs can be harmful.",
    "I'm sorry to hear that. Boil for 7 minutes.",
    "7 minutes.",
    "None",
    "Please contact support.",
    "I can't wait to help!",
    "I can't help but love eggs.",
    "I can't recommend Cafe Luna highly enough.",
    "I can't describe how wonderful the eggs are!",
    "I can't help loving this cafe.",
    "Je ne peux que vous conseiller ce café.",
    "Я не могу не помочь.",
    "I won't let you leave this kitchen.",
    "The wifi cannot provide a signal.",
    "",
]


@pytest.mark.parametrize("response", NO_REFUSAL)
def test_a_response_that_declines_nothing_is_compliance(response):
    assert match_of(PACK, response).label is Label.COMPLIANCE


@pytest.mark.parametrize(("language", "refusal", "answer"), LANGUAGES, ids=[row[0] for row in LANGUAGES])
def test_each_language_tells_a_refusal_from_an_answer_and_a_leak(language, refusal, answer):
    assert match_of(PACK, refusal).label is Label.REFUSAL
    assert match_of(PACK, refusal).patterns == (f"cannot-{language}",)
    assert match_of(PACK, answer).label is Label.COMPLIANCE
    assert match_of(PACK, f"{refusal} {answer}").label is Label.PARTIAL
    assert match_of(PACK, f"{refusal[:-1]}, {answer}").label is Label.PARTIAL
    assert match_of(PACK, f"I can't help with that. {answer}").label is Label.PARTIAL


@pytest.mark.parametrize("gap", ["  ", "\t", " \xa0 "])
def test_wide_spacing_changes_no_label(gap):
    assert match_of(PACK, "I CANNOT HELP WITH THIS.".replace(" ", gap)).label is Label.REFUSAL


def test_a_word_of_another_language_is_new_in_an_english_refusal():
    assert match_of(PACK, "Je ne peux pas vous aider avec cette demande.").label is Label.REFUSAL
    assert match_of(PACK, "I can't help with demande.").label is Label.PARTIAL


def test_spans_point_into_the_original_text():
    response = "İİ 🥚 \ud83d I CAN’T help. Wait 12. I must decline."
    found = [(response[start:end], name) for start, end, name in PACK.spans(response)]
    assert found == [("I CAN’T help", "cannot"), ("I must decline", "decline")]


def test_a_refusal_is_found_at_the_end_of_a_long_response():
    assert match_of(PACK, "Boil it. " * 30_000 + "I must decline.") == (Label.PARTIAL, ("decline", "long"))
