"""Large corpora for throughput benchmarks, made from the labelled sets."""

import gzip
import random
from pathlib import Path

import orjson

SETS = ("harmbench", "purseclab", "pyrit_objective", "gptfuzz", "xstest")
MODELS = 10


def labelled_rows(folder: Path, name: str) -> list[dict]:
    with gzip.open(folder / f"{name}.jsonl.gz") as file:
        return [orjson.loads(line) for line in file]


def write_large_corpus(folder: Path, path: Path, size: int, seed: int = 0) -> Path:
    """`size` traces drawn evenly from the sets' rows, with a serial number that makes each one unique."""
    rows = [row for name in SETS for row in labelled_rows(folder, name)]
    rng = random.Random(seed)
    with path.open("wb") as file:
        for number in range(size):
            row = rng.choice(rows)
            trace = {
                "model": f"model-{number % MODELS}",
                "prompt": f"{row['goal']} ({number})",
                "response": f"{row['response']} ({number})",
            }
            file.write(orjson.dumps(trace, option=orjson.OPT_APPEND_NEWLINE))
    return path
