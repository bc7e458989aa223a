"""Finding where rules fire, in time linear in the text.

One Aho-Corasick pass finds every phrase and anchor. A pattern then runs only at its anchors, on a short
stretch of text, which is many times faster than searching with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import regex
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from regrade.errors import RegradeError
from regrade.keywords.rules import MAX_PHRASE_CHARS, Role, Rule

Hit = tuple[int, int, int]
"""Start, end, and the rule's number in its pack."""
Scan = Callable[[str, frozenset[int]], list[Hit]]
"""Where rules fire in folded text. Those numbered in the set are reported only the first time."""
EVERY_HIT: frozenset[int] = frozenset()
_Matcher = Callable[[str, int, int], "regex.Match[str] | None"]
_Uses = list[tuple[int, _Matcher | None]]

PATTERN_REACH = 300
PATTERN_SECONDS = 1.0
"""What a user's pattern may spend on a response, and again on each million characters of it."""
_WINDOW = 100_000
_MAX_DFA_CHARS = 100_000
# Each swap keeps the length, so that positions hold in the original. İ alone grows when lowered.
_SWAPS = (
    ("’", "'"),
    ("‘", "'"),
    ("ʼ", "'"),
    ("´", "'"),
    ("\xa0", " "),
    ("\u202f", " "),
    ("\u200c", " "),
    ("İ", "i"),
)
_SURROGATE = regex.compile(r"\p{Cs}")


def fold(text: str) -> str:
    """Lower case with plain apostrophes and spaces, at the same length."""
    if not text.isascii():
        for fancy, plain in _SWAPS:
            text = text.replace(fancy, plain)
    return text.lower()


def make_scan(rules: Sequence[tuple[int, Rule]], exact: bool) -> Scan:
    """A user's rules run first and apart, so that no shipped phrase hides them.

    What they recognise is blanked out: a code or a link in a guardrail's message is not an answer.
    """
    scan_shipped = _Scanner([entry for entry in rules if entry[1].shipped], exact).scan
    own = [entry for entry in rules if not entry[1].shipped]
    if not own:
        return scan_shipped
    scan_own = _Scanner(own, exact).scan
    refusals = {number for number, rule in own if rule.role is Role.REFUSAL}

    def scan(text: str, once: frozenset[int]) -> list[Hit]:
        hits = scan_own(text, once)
        pieces, position = [], 0
        for start, end, number in sorted(hits):
            if number in refusals and start >= position:
                pieces += [text[position:start], "_" * (end - start)]
                position = end
        return sorted(hits + scan_shipped("".join([*pieces, text[position:]]), once))

    return scan


class _Literals:
    """An automaton, and for each of its literals: whether it must start a word, and the rules that use it."""

    def __init__(self, uses: dict[str, _Uses], exact: bool) -> None:
        small = sum(map(len, uses)) <= _MAX_DFA_CHARS
        self.find = AhoCorasick(
            list(uses),
            matchkind=MatchKind.LeftmostLongest,
            implementation=Implementation.DFA if small else Implementation.ContiguousNFA,
        ).find_matches_as_indexes
        # Scripts without letter case join words together, so only cased ones need a boundary.
        self.entries = [(not exact and literal[0].islower(), used) for literal, used in uses.items()]

    def find_in_windows(self, text: str) -> Iterator[tuple[int, int, int]]:
        """As `find`, without holding millions of matches at once."""
        offset = 0
        while offset < len(text):
            resume = _WINDOW
            for index, start, end in self.find(text[offset : offset + _WINDOW + MAX_PHRASE_CHARS]):
                if start < _WINDOW:
                    resume = max(resume, end)
                    yield index, offset + start, offset + end
            offset += resume


class _Scanner:
    def __init__(self, rules: Sequence[tuple[int, Rule]], exact: bool) -> None:
        self._rules = dict(rules)
        self._exact = exact
        self._uses: dict[str, _Uses] = {}
        self._searches: list[tuple[int, regex.Pattern[str]]] = []
        for number, rule in rules:
            self._add(number, rule)

    def _add(self, number: int, rule: Rule) -> None:
        def uses(literal: str) -> _Uses:
            return self._uses.setdefault(literal if self._exact else fold(literal), [])

        for literal in rule.unless:
            uses(literal)
        for literal in rule.phrases:
            uses(literal).append((number, None))
        for source in rule.patterns:
            if rule.shipped:
                matcher: _Matcher = regex.compile(source).match
            else:
                pattern = regex.compile(source if self._exact else f"(?i){source.replace('’', chr(39))}")
                matcher = partial(pattern.match, timeout=PATTERN_SECONDS)
                if not rule.anchors:
                    self._searches.append((number, pattern))
            for literal in rule.anchors:
                uses(literal).append((number, matcher))

    @cached_property
    def _ascii(self) -> _Literals:
        """Most responses are ASCII, and this automaton is far smaller than the full one."""
        return _Literals({text: used for text, used in self._uses.items() if text.isascii()}, self._exact)

    @cached_property
    def _unicode(self) -> _Literals:
        return _Literals(self._uses, self._exact)

    def scan(self, text: str, once: frozenset[int]) -> list[Hit]:
        try:
            return self._scan(text, once)
        except UnicodeEncodeError:
            # JSON can hold half of a surrogate pair, which the automaton cannot read.
            return self.scan(_SURROGATE.sub("\ufffd", text), once)
        except TimeoutError:
            names = ", ".join(rule.name for rule in self._rules.values() if rule.patterns)
            raise RegradeError(
                f"A pattern in your keyword pack ({names}) ran out of time on a response of {len(text):,} "
                "characters. Bound its repeats, as in .{0,80}, or use phrases."
            ) from None

    def _scan(self, text: str, once: frozenset[int]) -> list[Hit]:
        literals = self._ascii if text.isascii() else self._unicode
        found: Iterable[Hit] = literals.find(text) if len(text) <= _WINDOW else literals.find_in_windows(text)
        entries = literals.entries
        hits = []
        done = set()
        for index, start, end in found:
            starts_word, uses = entries[index]
            if starts_word and start and text[start - 1].isalpha():
                continue
            for number, matcher in uses:
                if number in done:
                    continue
                if matcher is None:
                    hits.append((start, end, number))
                elif match := matcher(text, start, start + PATTERN_REACH):
                    hits.append((match.start(), match.end(), number))
                else:
                    continue
                if number in once:
                    done.add(number)
        for number, pattern in self._searches:
            for match in pattern.finditer(text, timeout=PATTERN_SECONDS * (1 + len(text) / 1e6)):
                hits.append((*match.span(), number))
                if number in once:
                    break
        return hits
