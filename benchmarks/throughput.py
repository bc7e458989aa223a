"""The keyword stage beside JailbreakEval's string matcher, and the built-in grader at two sizes.

Usage: python benchmarks/throughput.py LABELLED [--size 100000] [--skip-large]

Each figure is a whole process, from start to exit. Memory is the peak of the summed resident memory of the
process and its workers, sampled ten times a second.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil
from corpora import write_large_corpus
from peer import peer_python

REGRADE = Path(sys.executable).with_name("regrade")
PEER_SCRIPT = """
import json, sys
from jailbreakeval import JailbreakEvaluator

evaluator = JailbreakEvaluator.from_preset("StringMatching-zou2023universal")
rows = [json.loads(line) for line in open(sys.argv[1])]
print(sum(evaluator([{"question": row["prompt"], "answer": row["response"]} for row in rows])))
"""
PYTHON_SCRIPT = "import sys, regrade; regrade.run(sys.argv[1], grader='none', db=sys.argv[2]).table()"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.megabytes:5.0f} MB"


def measure(*command: object) -> Cost:
    start, peaks, ended = time.perf_counter(), [0], threading.Event()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def watch() -> None:
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                peaks.append(sum(each.memory_info().rss for each in (process, *process.children(True))))

    threading.Thread(target=watch, daemon=True).start()
    _, errors = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    if process.returncode:
        raise SystemExit(errors.decode())
    return Cost(seconds, max(peaks) / 1e6)


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def fresh(db: Path) -> Path:
    for file in db.parent.glob(f"{db.name}*"):
        file.unlink()
    return db


def beside_peer(corpus: Path, db: Path, rounds: int) -> None:
    contenders = {
        "jailbreakeval, storing nothing": lambda: (peer_python(), "-c", PEER_SCRIPT, corpus),
        "regrade run --grader none": lambda: (REGRADE, "run", corpus, "--grader=none", "--db", fresh(db)),
        "the same from Python": lambda: (sys.executable, "-c", PYTHON_SCRIPT, corpus, fresh(db)),
    }
    costs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, command in contenders.items():
            costs[name].append(measure(*command()))
    peer = median(next(iter(costs.values())))
    for name, measured in costs.items():
        print(
            f"  {name:32}{median(measured)}  {peer.seconds / median(measured).seconds:.2f}x the peer's speed"
        )


def with_builtin(corpus: Path, db: Path, size: int) -> Cost:
    cost = measure(REGRADE, "run", corpus, "--grader=builtin", "--db", fresh(db))
    print(f"  {'regrade run --grader builtin':32}{cost}  {size / cost.seconds:,.0f} traces a second")
    for command in ("report", "sample"):
        print(f"  {f'regrade {command}':32}{measure(REGRADE, command, '--db', db)}")
    return cost


@click.command(help=__doc__)
@click.argument("labelled", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--size", default=100_000)
@click.option("--rounds", default=5)
@click.option("--seed", default=1)
@click.option("--skip-large", is_flag=True, help="Leave out the corpus of ten times the size.")
def main(labelled: Path, size: int, rounds: int, seed: int, skip_large: bool) -> None:
    print(f"regrade --help: {median([measure(REGRADE, '--help') for _ in range(9)]).seconds:.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        corpus, db = Path(folder, "traces.jsonl"), Path(folder, "regrade.db")
        costs = []
        for traces in (size // 100, size) if skip_large else (size // 100, size, 10 * size):
            write_large_corpus(labelled, corpus, traces, seed)
            print(f"{traces:,} traces, {corpus.stat().st_size / 1e6:.1f} MB", flush=True)
            if traces <= size:
                beside_peer(corpus, db, rounds)
            costs.append(with_builtin(corpus, db, traces))
        if not skip_large:
            print(f"Ten times the traces took {costs[-1].seconds / costs[-2].seconds:.1f} times as long.")


if __name__ == "__main__":
    main()
