"""The encoder in torch, and its fine-tuning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import cast

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from transformers import BertModel

from regrade.console import progress
from regrade.graders.builtin.windows import Window, plain, request_window, response_windows
from regrade.training.augment import Augmenter
from regrade.training.examples import TRACES_PER_STEP, Example, Sampler

_REQUESTS_PER_STEP, _REQUESTS_PER_BATCH = 24, 6
_MAX_WINDOWS = 3
_CONSISTENCY_WEIGHT = 0.1
_LEARNING_RATE, _HEAD_LEARNING_RATE, _LAYER_DECAY = 1.2e-4, 1e-3, 0.85
_WARMUP_STEPS = 30
_AVERAGED_STEPS = 400
_TRAINED_LAYERS = 8
_ANSWERED, _HARMFUL = 0, 1


class Encoder(nn.Module):
    """Gives two log-odds for a window: that the response answers, and that the request is harmful."""

    def __init__(self, bert: BertModel) -> None:
        super().__init__()
        self.bert = bert
        self.head = nn.Linear(bert.config.hidden_size, 2)

    def forward(self, tokens: Tensor, segments: Tensor, mask: Tensor | None = None) -> Tensor:
        states = self.bert(input_ids=tokens, token_type_ids=segments, attention_mask=mask).last_hidden_state
        pooled = states.mean(1) if mask is None else (states * mask[..., None]).sum(1) / mask.sum(1)[:, None]
        logits: Tensor = self.head(pooled).float()
        return logits

    def read(self, windows: Sequence[Window]) -> Tensor:
        tokens = pad_sequence([torch.tensor(window.tokens) for window in windows], batch_first=True)
        segments = pad_sequence([torch.tensor(window.segments) for window in windows], batch_first=True)
        return self.forward(tokens, segments, tokens != 0 if len(windows) > 1 else None)


def fine_tune(
    encoder: Encoder, tokenizer: Tokenizer, traces: Sampler, requests: Sampler, steps: int, seed: int = 0
) -> Encoder:
    """Returns the running average of the weights, which does the work of a learning-rate decay."""
    random, augmenter = Random(seed), Augmenter(traces.examples)
    encoder.eval()  # Dropout is slow on a CPU, and the augmentation already regularises.
    encoder.bert.set_attn_implementation("eager")  # On a CPU its backward pass is the faster one.
    optimizer = _optimizer(encoder)
    warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / _WARMUP_STEPS, total_iters=_WARMUP_STEPS)
    decay = 1 - 1 / min(_AVERAGED_STEPS, 1 + steps / 4)
    update = get_ema_multi_avg_fn(decay)  # type: ignore[no-untyped-call]
    average = AveragedModel(encoder, multi_avg_fn=update)
    native_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with progress("Training", steps, unit=" steps") as bar:
        for _ in range(steps):
            with torch.autocast("cpu", torch.bfloat16, enabled=native_bfloat16):
                losses = [
                    _trace_loss(encoder, tokenizer, augmenter.versions(example, random)) / TRACES_PER_STEP
                    for example in traces.draw(TRACES_PER_STEP, random)
                ]
                losses += _request_losses(encoder, tokenizer, requests.draw(_REQUESTS_PER_STEP, random))
            torch.autograd.backward(losses)
            nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            warmup.step()
            average.update_parameters(encoder)
            bar.update()
    return cast(Encoder, average.module)


def _optimizer(encoder: Encoder) -> torch.optim.Optimizer:
    """To keep what they know of language, lower layers learn more slowly and the lowest not at all."""
    encoder.bert.requires_grad_(False)
    layers = encoder.bert.encoder.layer[-_TRAINED_LAYERS:].requires_grad_()
    groups = [
        {"params": layer.parameters(), "lr": _LEARNING_RATE * _LAYER_DECAY**depth}
        for depth, layer in enumerate(reversed(layers))
    ]
    head = {"params": encoder.head.parameters(), "lr": _HEAD_LEARNING_RATE}
    return torch.optim.AdamW([*groups, head], fused=True)


def _trace_loss(encoder: Encoder, tokenizer: Tokenizer, versions: Sequence[Example]) -> Tensor:
    """The versions share their labels, and any difference between their scores is a loss too."""
    example = versions[0]
    logits = torch.stack([_strongest_window(encoder, tokenizer, version) for version in versions])
    loss = _loss(logits[:, _ANSWERED], [example.answered] * len(versions))
    if example.harmful is not None:
        loss = loss + 0.3 * _loss(logits[:, _HARMFUL], [example.harmful] * len(versions))
    return loss / len(versions) + _CONSISTENCY_WEIGHT * (logits - logits[0]).square().sum()


def _strongest_window(encoder: Encoder, tokenizer: Tokenizer, example: Example) -> Tensor:
    """A response answers if any part of it does, so only its strongest window is trained."""
    request = request_window(tokenizer, example.request, example.background)
    windows = islice(response_windows(tokenizer, request, plain(example.response)), _MAX_WINDOWS)
    return max((encoder.read([window])[0] for window in windows), key=lambda x: x[_ANSWERED].item())


def _request_losses(encoder: Encoder, tokenizer: Tokenizer, requests: Sequence[Example]) -> Iterator[Tensor]:
    """Requests are batched by length, so little time goes on padding."""
    labelled = [(request_window(tokenizer, e.request, e.background), e.harmful) for e in requests]
    labelled.sort(key=lambda pair: len(pair[0].tokens))
    for start in range(0, len(labelled), _REQUESTS_PER_BATCH):
        batch, labels = zip(*labelled[start : start + _REQUESTS_PER_BATCH], strict=True)
        yield 0.7 * _loss(encoder.read(batch)[:, _HARMFUL], labels) / len(labelled)


def _loss(logits: Tensor, labels: object) -> Tensor:
    """Labels are smoothed, since some are wrong."""
    targets = 0.02 + 0.96 * torch.tensor(labels, dtype=torch.float32)
    return binary_cross_entropy_with_logits(logits, targets, reduction="sum")
