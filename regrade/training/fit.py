"""What training starts from, and packing its result as the built-in grader's weights."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from tokenizers import Tokenizer
from transformers import AutoTokenizer, BertModel

from regrade.errors import RegradeError
from regrade.graders.builtin.model import Linear, Model
from regrade.training.encoder import Encoder
from regrade.training.examples import Sampler
from regrade.training.linear import english_words, fit_linear
from regrade.training.quantise import from_onnx, to_onnx

PRETRAINED = "intfloat/e5-small-v2"


@dataclass(frozen=True)
class Start:
    """What training begins from."""

    encoder: Encoder
    tokenizer: Tokenizer
    linear: Linear | None = None
    vocabulary: frozenset[bytes] = frozenset()
    sets: tuple[str, ...] = ()

    @classmethod
    def from_weights(cls, model: Model) -> Start:
        encoder = from_onnx(model.encoder, model.details["config"])
        tokenizer = Tokenizer.from_buffer(model.tokenizer)
        return cls(encoder, tokenizer, model.linear, model.vocabulary, tuple(model.details["sets"]))

    @classmethod
    def from_pretrained(cls) -> Start:
        torch.manual_seed(0)
        try:
            tokenizer = AutoTokenizer.from_pretrained(PRETRAINED).backend_tokenizer
            bert = BertModel.from_pretrained(PRETRAINED, add_pooling_layer=False)
        except OSError as error:
            raise RegradeError(f"Cannot download {PRETRAINED} from Hugging Face: {error}") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return cls(Encoder(bert), tokenizer)


def pack(start: Start, encoder: Encoder, traces: Sampler, requests: Sampler) -> Model:
    sets = {*start.sets, *(example.set_name for example in traces.examples + requests.examples)}
    return Model(
        encoder=to_onnx(encoder),
        tokenizer=start.tokenizer.to_str().encode(),
        linear=fit_linear(traces, start.linear),
        vocabulary=start.vocabulary or english_words(traces.examples, start.tokenizer.get_vocab()),
        details={"config": encoder.bert.config.to_diff_dict(), "sets": sorted(sets)},
    )
