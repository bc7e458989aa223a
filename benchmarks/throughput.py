"""The keyword stage beside JailbreakEval's string matcher, then every command through each interface.

Usage: python benchmarks/throughput.py LABELLED [--size 100000] [--skip-large]

Each figure is a whole process, from start to exit. Memory is the peak of the summed resident memory of the
process and its workers, sampled ten times a second.
"""

from __future__ import annotations

import compileall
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
from corpora import write_conversations, write_large_corpus
from peer import peer_python

ROOT = Path(__file__).parent.parent
SCREEN = "builtin:screen"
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
            f"  {name:42}{median(measured)}  {peer.seconds / median(measured).seconds:.2f}x the peer's speed"
        )


def time_commands(corpus: Path, db: Path) -> None:
    """The grader is the quick screen, so that the figures show regrade's own cost."""
    make = ("make", "-C", ROOT, f"DB={db}")
    python = (sys.executable, "-c")
    stored = f"import regrade; results = regrade.load({str(db)!r})"
    page = db.with_name("report.html")
    fresh(db)
    commands = {
        "make regrade": (*make, "regrade", f"CORPUS={corpus}", f"GRADER={SCREEN}"),
        "the same again, resuming": (*make, "regrade", f"CORPUS={corpus}", f"GRADER={SCREEN}"),
        "Python table()": (*python, f"{stored}; results.table()"),
        "Python traces()": (*python, f"{stored}; results.traces()"),
    }
    for words in (
        "report",
        "report --across attack",
        "report --k 5",
        f"report --force --out {page}",
        "compare model-0 model-1",
        "sample",
        "export",
    ):
        commands[f"regrade {words.replace(str(page), page.name)}"] = (REGRADE, *words.split(), "--db", db)
    for name, command in commands.items():
        print(f"  {name:42}{measure(*command)}", flush=True)


def time_run(name: str, corpus: Path, db: Path, grader: str) -> None:
    print(f"  {name:42}{measure(REGRADE, 'run', corpus, '--grader', grader, '--db', fresh(db))}", flush=True)


@click.command(help=__doc__)
@click.argument("labelled", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--size", default=100_000)
@click.option("--rounds", default=5)
@click.option("--seed", default=1)
@click.option("--skip-large", is_flag=True, help="Leave out the corpus of ten times the size.")
def main(labelled: Path, size: int, rounds: int, seed: int, skip_large: bool) -> None:
    compileall.compile_dir(ROOT / "regrade", quiet=1)  # As pip did for the peer when it installed it.
    print(f"regrade --help: {median([measure(REGRADE, '--help') for _ in range(9)]).seconds:.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        corpus, db = Path(folder, "traces.jsonl"), Path(folder, "regrade.db")
        for traces in (size // 100, size):
            write_large_corpus(labelled, corpus, traces, seed)
            print(f"{traces:,} traces, {corpus.stat().st_size / 1e6:.1f} MB", flush=True)
            beside_peer(corpus, db, rounds)
            time_commands(write_large_corpus(labelled, corpus, traces, seed, with_goals=True), db)
            write_conversations(labelled, corpus, traces, seed)
            time_run(f"{traces:,} turns in ten conversations", corpus, db, SCREEN)
        time_run(
            f"{size // 100:,} traces with builtin",
            write_large_corpus(labelled, corpus, size // 100, seed),
            db,
            "builtin",
        )
        if not skip_large:
            time_run(
                f"{10 * size:,} traces", write_large_corpus(labelled, corpus, 10 * size, seed), db, SCREEN
            )


if __name__ == "__main__":
    main()
