"""Train the shipped weights. Takes about 95 minutes on one core that has bfloat16, and more on others.

Usage: python benchmarks/builtin_train.py DATA OUT

DATA holds the public sets in labelled/ and training/. OUT receives builtin.npz, and the weights of two
folds, which accuracy.py measures on the sets that they have not seen. Each stage is saved, so the same
command resumes.
"""

from dataclasses import replace
from pathlib import Path

import click
import torch
from accuracy import asr_errors, unseen_verdicts
from builtin_data import DEVELOPMENT, FOLDS, samplers

from regrade.graders.builtin.model import load
from regrade.training.encoder import fine_tune
from regrade.training.fit import Start, pack

# Each stage's steps, and the stages whose average it starts from.
STAGES = {
    "first": (600, ()),
    "fold-a": (600, ("first",)),
    "fold-b": (600, ("first",)),
    "all": (800, ("fold-a", "fold-b")),
    "builtin": (1000, ("all",)),
}
LEFT_OUT = {"first": DEVELOPMENT, **FOLDS}


def averaged(checkpoints: list[Path]) -> dict:
    states = [torch.load(path) for path in checkpoints]
    return {name: sum(state[name] for state in states) / len(states) for name in states[0]}


def train_stage(stage: str, data: Path, out: Path) -> None:
    steps, parents = STAGES[stage]
    start = Start.from_pretrained()
    if parents:
        start.encoder.load_state_dict(averaged([out / f"{parent}.pt" for parent in parents]))
    traces, requests = samplers(data, LEFT_OUT.get(stage, ()))
    seed = list(STAGES).index(stage)
    encoder = fine_tune(start.encoder, start.tokenizer, traces, requests, steps, seed)
    if stage in (*FOLDS, "builtin"):
        pack(start, encoder, traces, requests).save(out / f"{stage}.npz")
    torch.save(encoder.state_dict(), out / f"{stage}.pt")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(data: Path, out: Path) -> None:
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    for stage in STAGES:
        if not (out / f"{stage}.pt").exists():
            train_stage(stage, data, out)
        click.echo(f"Trained {stage}.")
    model, errors = load(out / "builtin.npz"), asr_errors(unseen_verdicts(data, out))
    replace(model, details={**model.details, "asr_errors": errors}).save(out / "builtin.npz")


if __name__ == "__main__":
    main()
