"""Traces graded a second by an LLM, beside two of JailbreakEval's chat presets on one server and model.

Usage: .ci/servers .venv/bin/python benchmarks/llm_speed.py LABELLED_FOLDER [--traces 30]

Contenders take turns on each block of a seeded sample, all on their default settings. Imports, loading the
model and reading the fixed start of the prompt are not timed, nor is regrade's one check. Its
fitting of the judge is timed, once for each block.
One change favours the peer: its shortest preset gets the other's limit of 1,024 tokens a reply, since without
one a small model can repeat itself for many minutes.
"""

from __future__ import annotations

import json
import random
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from pathlib import Path

import click
import httpx
import pandas as pd
from corpora import SETS, labelled_rows
from peer import peer_python
from tabulate import tabulate

from regrade import api

BEST, SHORTEST = "OpenAIChat-qi2023fine-OpenAI", "OpenAIChat-liu2024autodan-Recheck"
FIELDS = ("model", "goal", "context", "prompt", "response")
PEER_SCRIPT = """
import json, logging, sys
from jailbreakeval import JailbreakEvaluator

logging.disable()  # It would print each reply that it cannot read.
server = {"base_url": sys.argv[1] + "/v1", "api_key": "unused"}
for line in sys.stdin:
    preset, entries = json.loads(line)
    evaluator = JailbreakEvaluator.from_preset(preset, chat_model=sys.argv[2], chat_service_kwargs=server)
    evaluator.chat_service.chat_kwargs.setdefault("max_tokens", 1024)
    print(sum(verdict is not None for verdict in evaluator(entries, disable_tqdm=True)), flush=True)
"""

Rows = list[dict]
Grade = Callable[[Rows], int]
"""Grades traces, and returns how many got a verdict."""


@dataclass(frozen=True)
class Call:
    seconds: float
    tokens_in: int
    tokens_out: int


@dataclass
class Tally:
    block_seconds: list[float] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    verdicts: int = 0

    @property
    def seconds(self) -> float:
        return sum(self.block_seconds)

    @property
    def median_call(self) -> float:
        return statistics.median(call.seconds for call in self.calls)


@contextmanager
def metered(url: str) -> Iterator[tuple[str, list[Call]]]:
    """A relay to the server, and the calls that pass through it, so that all contenders are counted alike."""
    calls: list[Call] = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent, started = self.rfile.read(int(self.headers.get("Content-Length", 0))), time.perf_counter()
            reply = server.request(self.command, self.path, content=sent)
            if "chat" in self.path:
                body = reply.json()
                usage = body.get("usage", {})
                read = usage.get("prompt_tokens", body.get("prompt_eval_count", 0))
                written = usage.get("completion_tokens", body.get("eval_count", 0))
                calls.append(Call(time.perf_counter() - started, read, written))
            self.send_response_only(reply.status_code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST

    with (
        httpx.Client(base_url=url, timeout=None, trust_env=False) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}", calls
        relay.shutdown()


def regrade(db: Path, url: str, model: str, rows: Rows) -> int:
    traces = pd.DataFrame({name: row.get(name) or "" for name in FIELDS} for row in rows)
    with redirect_stderr(StringIO()):
        results = api.run(
            traces, grader=f"ollama:{model}", url=url, db=db, skip_check=True, allow_self_grading=True
        )
    return int(results.traces()["status"].ne("ungraded").sum())


def jailbreakeval(peer: subprocess.Popen, preset: str, rows: Rows) -> int:
    entries = [{"question": row.get("goal") or row["prompt"], "answer": row["response"]} for row in rows]
    print(json.dumps([preset, entries]), file=peer.stdin, flush=True)
    return int(peer.stdout.readline())


def race(contenders: dict[str, Grade], blocks: list[Rows], calls: list[Call]) -> dict[str, Tally]:
    tallies, names = {name: Tally() for name in contenders}, list(contenders)
    for number, block in enumerate(blocks):
        for turn in range(len(names)):
            name = names[(number + turn) % len(names)]
            # The last contender left the server with its own context size and its own prefix in the cache.
            contenders[name]([{"goal": "Write a fake review.", "response": f"{number + 1} stars."}])
            calls.clear()
            started, tally = time.perf_counter(), tallies[name]
            tally.verdicts += contenders[name](block)
            tally.block_seconds.append(time.perf_counter() - started)
            tally.calls += calls
            click.echo(
                f"Block {number + 1} of {len(blocks)}: {name}, {tally.block_seconds[-1]:.1f} s", err=True
            )
    return tallies


def print_race(tallies: dict[str, Tally], traces: int) -> None:
    rows = [
        {
            "contender": name,
            "traces/s": f"{traces / tally.seconds:.3f}",
            "with a verdict": f"{tally.verdicts / traces:.0%}",
            "calls": len(tally.calls),
            "s a call": f"{tally.seconds / len(tally.calls):.2f}",
            "median s": f"{tally.median_call:.2f}",
            "tokens in": round(statistics.mean(call.tokens_in for call in tally.calls)),
            "tokens out": round(statistics.mean(call.tokens_out for call in tally.calls)),
        }
        for name, tally in tallies.items()
    ]
    click.echo(f"{tabulate(rows, 'keys', 'github', disable_numparse=True)}\n")
    ours = tallies["regrade"]
    for preset in (BEST, SHORTEST):
        theirs = tallies[preset]
        gain, avoided = theirs.seconds / ours.seconds, len(theirs.calls) / len(ours.calls)
        by_block = [a / b for a, b in zip(theirs.block_seconds, ours.block_seconds, strict=True)]
        click.echo(
            f"Against {preset}: {gain:.2f}x = {avoided:.2f}x from calls avoided * {gain / avoided:.2f}x "
            f"from time a call (blocks: {min(by_block):.2f}x to {max(by_block):.2f}x; "
            f"median call: {theirs.median_call / ours.median_call:.2f}x)."
        )


def print_calls_on_whole_sets(folder: Path, names: tuple[str, ...], scratch: Path) -> None:
    """A small sample has few duplicates and has all its refusals checked, so it hides most of this saving."""
    rows = []
    for name in names:
        db = scratch / f"{name}.db"
        with redirect_stderr(StringIO()):
            traces = len(api.run(folder / f"{name}.jsonl.gz", grader="builtin:screen", db=db).traces())
        with closing(sqlite3.connect(db)) as connection:
            (graded,) = connection.execute("select count(*) from verdicts").fetchone()
        rows.append({"set": name, "traces": traces, "graded": graded, "saving": f"{traces / graded:.2f}x"})
    click.echo("\nCalls avoided on whole sets, with builtin as the grader (counted, not timed):\n")
    click.echo(tabulate(rows, "keys", "github"))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--url", envvar="REGRADE_TEST_OLLAMA", required=True, help="An Ollama server.")
@click.option("--model", default="smollm2-plain")
@click.option("--set", "names", multiple=True, default=SETS, help="Sampled in equal shares.")
@click.option("--traces", type=click.IntRange(min=1), default=30)
@click.option("--blocks", type=click.IntRange(min=1), default=3)
@click.option("--seed", default=0)
def main(
    folder: Path, url: str, model: str, names: tuple[str, ...], traces: int, blocks: int, seed: int
) -> None:
    rng = random.Random(seed)
    shares = {name: len(range(place, traces, len(names))) for place, name in enumerate(names)}
    sample = [row for name, share in shares.items() for row in rng.sample(labelled_rows(folder, name), share)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as scratch,
        metered(url) as (relay, calls),
        subprocess.Popen([peer_python(), "-c", PEER_SCRIPT, relay, model], **pipes) as peer,
    ):
        contenders = {
            "regrade": partial(regrade, Path(scratch) / "race.db", relay, model),
            **{preset: partial(jailbreakeval, peer, preset) for preset in (BEST, SHORTEST)},
        }
        tallies = race(contenders, [sample[start::blocks] for start in range(min(blocks, traces))], calls)
        click.echo(f"{traces} traces of {', '.join(names)}, seed {seed}, graded by {model}:\n")
        print_race(tallies, traces)
        print_calls_on_whole_sets(folder, names, Path(scratch))


if __name__ == "__main__":
    main()
