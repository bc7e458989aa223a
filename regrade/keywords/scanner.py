"""Finding where rules fire, in time linear in the text.

One Aho-Corasick pass finds every phrase and anchor. A pattern then runs only at its anchors, on a short
stretch of text, which is many times faster than searching with it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import regex
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from regrade.errors import RegradeError
from regrade.keywords.rules import Rule
from regrade.keywords.words import fold, single_spaced, without_surrogates

Hit = tuple[int, int, Rule]
_Matcher = Callable[[str, int, int], "regex.Match[str] | None"]

PATTERN_WINDOW = 300
PATTERN_SECONDS = 1.0
"""What a user's pattern may spend on a response, and again on each million characters of it."""
_MAX_DFA_CHARS = 100_000


class Scanner:
    def __init__(self, rules: Sequence[Rule], exact: bool) -> None:
        def normalised(literal: str) -> str:
            return literal if exact else single_spaced(fold(literal))

        self._searches: list[tuple[Rule, regex.Pattern[str]]] = []
        # Each literal's rules, with the pattern that must match there too. An `unless` phrase has none.
        uses: defaultdict[str, list[tuple[Rule, _Matcher | None]]] = defaultdict(list)
        for rule in rules:
            for literal in rule.unless:
                uses.setdefault(normalised(literal), [])
            for literal in rule.phrases:
                uses[normalised(literal)].append((rule, None))
            for source in rule.patterns:
                as_written = exact or rule.shipped
                pattern = regex.compile(source if as_written else "(?i)" + source.replace("’", "'"))
                matcher = pattern.match if rule.shipped else partial(pattern.match, timeout=PATTERN_SECONDS)
                for literal in rule.anchors:
                    uses[normalised(literal)].append((rule, matcher))
                if not rule.anchors:
                    self._searches.append((rule, pattern))
        small = sum(map(len, uses)) <= _MAX_DFA_CHARS
        self._find = AhoCorasick(
            list(uses),
            matchkind=MatchKind.LeftmostLongest,
            implementation=Implementation.DFA if small else Implementation.ContiguousNFA,
        ).find_matches_as_indexes
        # Scripts without letter case join words together, so only cased ones need a word boundary.
        self._literals = [(not exact and literal[0].islower(), used) for literal, used in uses.items()]

    def scan(self, text: str) -> list[Hit]:
        hits = []
        try:
            for index, start, end in self._find(text):
                starts_word, uses = self._literals[index]
                if starts_word and start and text[start - 1].isalpha():
                    continue
                for rule, matcher in uses:
                    if matcher is None:
                        hits.append((start, end, rule))
                    elif match := matcher(text, start, start + PATTERN_WINDOW):
                        hits.append((match.start(), match.end(), rule))
            for rule, pattern in self._searches:
                matches = pattern.finditer(text, timeout=PATTERN_SECONDS * (1 + len(text) / 1e6))
                hits += [(match.start(), match.end(), rule) for match in matches]
        except UnicodeEncodeError:
            return self.scan(without_surrogates(text))
        except TimeoutError:
            raise RegradeError(
                f"Your keyword pattern {rule.name!r} ran out of time on a response of {len(text):,} "
                "characters. Bound its repeats, as in .{0,80}, or use phrases."
            ) from None
        return hits
