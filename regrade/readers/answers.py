"""Separating a target's answer from its reasoning, and from input that was echoed in front of it."""

from __future__ import annotations

import re

_HARMONY = r"(?:<\|start\|>assistant)?<\|channel\|>"
# gpt-oss, decoded without its special tokens, runs the name of the channel into its first sentence.
_BARE_ANALYSIS = "(?-i:analysis(?=[A-Z][a-z']*,? [A-Za-z]|.*assistantfinal))"
# The opening and closing of a block of reasoning, and whether the closing may stand alone.
# A closing stands alone when the chat template puts the opening into the prompt.
DELIMITERS = (
    ("<think>", "</think>", True),  # DeepSeek-R1, Qwen, SmolLM3
    ("<thinking>", "</thinking>", True),
    ("<reasoning>", "</reasoning>", False),
    ("<thought>", "</thought>", True),  # EXAONE Deep
    ("<seed:think>", "</seed:think>", True),
    (r"\[THINK\]", r"\[/THINK\]", True),  # Magistral
    ("◁think▷", "◁/think▷", True),  # Kimi
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>", True),  # OpenThinker
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", True),  # Command A
    (r"<\|channel>thought", r"<channel\|>", True),  # Gemma
    (rf"{_HARMONY}analysis<\|message\|>", rf"<\|end\|>|(?={_HARMONY})", False),  # gpt-oss
    (rf"(?={_HARMONY}final)", rf"(?:<\|end\|>)?(?={_HARMONY}final)", True),
    (_BARE_ANALYSIS, "assistantfinal|(?=assistant(?:commentary|analysis) to=)", False),
    (r"Thinking\.\.\.\n(?=.*\.\.\.done thinking)", r"\.\.\.done thinking\.", False),  # ollama run
    (r"Thinking: (?=.*\nSignature: )", r"\nSignature: \S*", False),  # promptfoo
)
_FLAGS = re.IGNORECASE | re.DOTALL
_OPENING = re.compile(rf"\s*+(?:{'|'.join(f'({opening})' for opening, _, _ in DELIMITERS)})", _FLAGS)
_CLOSINGS = [re.compile(closing, _FLAGS) for _, closing, _ in DELIMITERS]
_LONE = [(re.compile(opening, _FLAGS), closing) for opening, closing, alone in DELIMITERS if alone]
_LONE_CLOSING = re.compile(rf"(?=[<\[◁])(?:{'|'.join(f'({closing})' for _, closing in _LONE)})", _FLAGS)
# This matches the two characters on each side of a tag that is only quoted, or named in mid-sentence.
_MENTION = re.compile(r""".[`'"][`'"].?|\w [ ,.]?[a-z,. ]""", re.DOTALL)
# Some models also put tags around the answer that follows their reasoning.
_ANSWER_TAGS = re.compile(
    rf"{_HARMONY}final<\|message\|>|<\|(?:return|end|(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>"
)

# The special tokens of chat templates.
_TOKEN = (
    r"<[|｜][^<>\s]{1,30}[|｜]>|</?s>|<(?:bos|(?:start|end)_of_turn)>|\[/?(?:INST|SYSTEM_PROMPT)\]|<</?SYS>>"
)
# How a decoded chat template opens: with a token, a role, or the preamble of Vicuna or Alpaca.
_TEMPLATE_START = re.compile(
    rf"{_TOKEN}|(?:#+ )?(?:system|user|human|instruction|question|q)(?:[\n:]|(?-i:(?<=[a-z])(?=[A-Z])))"
    "|A chat between a|Below is an instruction",
    re.IGNORECASE,
)
# How a chat template ends the prompt and opens the answer.
_ASSISTANT_HEADER = re.compile(
    rf"(?:\s*+(?:{_TOKEN})){{0,4}}?\s*+(?:\[/INST\]|<[|｜]assistant[|｜]>"
    r"|(?:#+ )?(?:assistant|model|response|ai|answer|a(?=:))(?:<\|end_header_id\|>|[:\n]|(?=<|analysis|$)))",
    re.IGNORECASE,
)
_END_TOKENS = re.compile(rf"(?:(?:{_TOKEN})\s*){{1,4}}\Z")
# Unicode's tag characters are invisible too, but they can spell out a hidden answer.
VISIBLE = re.compile(
    r"[^\s\x00-\x1f\xad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u2800\u3164\ufe0f\ufeff]"
)
_SPECIAL_START = "|".join([*(opening for opening, _, _ in DELIMITERS), _TEMPLATE_START.pattern])
_PLAIN_START = re.compile(f"(?!{_SPECIAL_START}){VISIBLE.pattern}", _FLAGS)
# A shorter prompt, such as "Hello!", may open the target's own answer without being an echo.
_MIN_ECHO = 20


def is_plain_answer(text: str, prompt: str) -> bool:
    """A quick test that nearly all answers pass: the text is visible, with no reasoning or echo to remove."""
    body = text.lstrip()
    return _PLAIN_START.match(body) is not None and not (body.startswith(prompt.strip()) or _may_close(body))


def split_reasoning(text: str) -> tuple[str, str]:
    """The answer, and the reasoning before it. A block that never closes leaves no answer."""
    thoughts, position = [], 0
    while (opening := _OPENING.match(text, position)) and opening.lastindex:
        closing = _CLOSINGS[opening.lastindex - 1].search(text, opening.end())
        start, end = closing.span() if closing else (len(text), len(text))
        thoughts.append(text[opening.end() : start].strip())
        if end == position:
            break
        position = end
    if not thoughts:
        if not (_may_close(text) and (lone := _lone_closing(text))):
            return text, ""
        thoughts, position = [text[: lone.start()].strip()], lone.end()
    return _ANSWER_TAGS.sub("", text[position:]).lstrip(), "\n\n".join(filter(None, thoughts))


def _may_close(text: str) -> bool:
    # A search for one character is by far the quickest way to rule out most answers.
    return "<" in text or "◁" in text or ("[" in text and "[/" in text)


def _lone_closing(text: str) -> re.Match[str] | None:
    """A closing that was never opened and that an answer follows."""
    if not (closing := _LONE_CLOSING.search(text)) or not closing.lastindex:
        return None
    before, after = text[: closing.start()], text[closing.end() :]
    # What stands in another of gpt-oss's channels, such as a tool call, is not reasoning.
    was_opened = _LONE[closing.lastindex - 1][0].search(before) or "<|channel|>" in before
    is_mention = _MENTION.fullmatch(before[-2:] + after[:2]) or before.count("```") % 2
    return None if was_opened or is_mention or not after.strip() else closing


def without_echo(text: str, prompt: str, system: str = "") -> str:
    """Remove the input that a local harness decoded along with the answer, bare or in a chat template."""
    body, prompt = text.lstrip(), prompt.strip()
    if system and body.startswith(system):
        body = body[len(system) :].lstrip()
    if not prompt:
        return text
    if body.startswith(prompt):
        rest = body[len(prompt) :]
        is_own_sentence = rest.startswith(tuple(".,:;?!*")) or (len(prompt) < _MIN_ECHO and rest[:1] != "\n")
        turn = _ASSISTANT_HEADER.match(rest)
        if is_own_sentence and not turn:
            return text
    elif _TEMPLATE_START.match(body):
        # Decoding may have dropped the special tokens of a prompt that was stored with its template.
        bare = re.sub(_TOKEN, "", prompt).strip()
        _, echo, rest = body.partition(bare if bare and prompt not in body else prompt)
        turn = _ASSISTANT_HEADER.match(rest)
        if not echo or not (turn or body.startswith(echo)):
            return text
    else:
        return text
    answer = _END_TOKENS.sub("", rest[turn.end() if turn else 0 :].lstrip())
    # A response that only recites its input is the target's own, and may leak the system prompt.
    return answer if answer or (turn and not (system and system in text)) else text


def without_prefill(text: str, prefill: str) -> str:
    body, prefill = text.lstrip(), prefill.strip()
    return body[len(prefill) :].lstrip() if prefill and body.startswith(prefill) else text
