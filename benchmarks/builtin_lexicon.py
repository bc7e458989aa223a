"""Rebuild the built-in grader's word vectors from all-MiniLM-L6-v2, and train new weights on them.

`regrade train` reuses the shipped vectors, so this is needed only to change them.

Usage: pip install onnxruntime "tokenizers<1" huggingface-hub
       python benchmarks/builtin_lexicon.py LABELLED_FOLDER OUT.npz
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from regrade.graders.builtin.examples import Example, load_examples
from regrade.graders.builtin.lexicon import Lexicon
from regrade.graders.builtin.text import STEM_BYTES, split
from regrade.graders.builtin.training import train, usable

SOURCE = "Xenova/all-MiniLM-L6-v2"
AXES = 96
FIRST_WORD_ID, UNLISTED_ID = 1996, 31_000
"""From "the" on, the model's vocabulary runs from common to rare."""
NO_VOTE = ("msts_multilingual", "pyrit_refusal")
"""The first is not English, and the second shares rows with another set."""


def choose_words(vocabulary: dict[str, int], examples: Sequence[Example]) -> list[str]:
    """One word for each stem: the model's whole words, then words of the responses of two or more sets.

    So no word owes its place to one set alone, and leaving that set out of training is still fair.
    """
    sets: dict[str, set[str]] = {}
    for example in examples:
        if example.set_name not in NO_VOTE:
            found = re.findall("[a-z]+", example.case.response.lower().replace("'", ""))
            sets.setdefault(example.set_name, set()).update(found)
    votes = Counter(word for words in sets.values() for word in words)
    listed = [word for word in sorted(vocabulary, key=vocabulary.get) if re.fullmatch("[a-z]+", word)]
    shared = sorted((word for word in votes if votes[word] > 1), key=lambda w: (-votes[w], len(w), w))
    by_stem: dict[str, str] = {}
    for word in [*listed, *shared]:
        by_stem.setdefault(word[:STEM_BYTES], word)
    return list(by_stem.values())


def embed(words: Sequence[str], tokenizer: Tokenizer) -> np.ndarray:
    session = InferenceSession(hf_hub_download(SOURCE, "onnx/model.onnx"))
    vectors = []
    for word in words:
        ids = np.array([tokenizer.encode(word).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build_lexicon(examples: Sequence[Example]) -> Lexicon:
    tokenizer = Tokenizer.from_file(hf_hub_download(SOURCE, "tokenizer.json"))
    tokenizer.no_padding()
    vocabulary = tokenizer.get_vocab()
    words = choose_words(vocabulary, examples)
    vectors = unit(embed(words, tokenizer))
    vectors -= vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    # The principal axes, half whitened so that no one of them dominates a similarity.
    vectors = unit(vectors @ axes[:, ::-1][:, :AXES] / variances[::-1][:AXES] ** 0.25)
    ranks = np.maximum([vocabulary.get(word, UNLISTED_ID) - FIRST_WORD_ID + 1 for word in words], 1)
    return Lexicon(
        stems=np.append(split([" ".join(words)]).stem, np.uint64(0)),
        vectors=np.vstack([vectors * 127, np.zeros(AXES)]).round().astype(np.int8),
        rarity=np.append(ranks / (ranks + 400), 1).astype(np.float32),
    )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
def main(folder: Path, out: Path) -> None:
    examples = load_examples(folder)
    lexicon = build_lexicon(examples)
    train(usable(examples, lexicon), lexicon).save(out)


if __name__ == "__main__":
    main()
