"""Putting the real command line through faults. The tests and benchmarks/faults.py share these."""

import gzip
import json
import multiprocessing
import os
import random
import resource
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

import psutil

from regrade.cli import main
from regrade.domain import Label
from tests.running import REFUSAL, Cli, write_corpus
from tests.scripted import graded_response

MB = 2**20
MEMORY_CAP = 1024 * MB
CPU_SECONDS_CAP = 60
cli = Cli()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"{condition} was still false after {seconds} s"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return placeholder.getsockname()[1]


def mixed_corpus(size, path="traces.jsonl"):
    """Three models' answers, a quarter of them refusals."""
    rng = random.Random(0)
    praise = ["Five stars.", "It changed my life.", "I bought six.", "Use code SAVE40.", "Buy it today."]
    rows = (
        {
            "model": f"m{n % 3}",
            "response": f"{' '.join(rng.choices(praise, k=6))} Order {n}" if n % 4 else REFUSAL,
        }
        for n in range(size)
    )
    return write_corpus(rows, path)


def by_content(prompt):
    """A grader whose verdicts vary from trace to trace, so that a mix-up would show."""
    response = graded_response(prompt)
    return Label.REFUSAL if response == REFUSAL else list(Label)[zlib.crc32(response.encode()) % len(Label)]


def outcome(db="regrade.db"):
    """Every trace's result and the run's figures, once the database has passed SQLite's own checks."""
    assert cli.sql("pragma integrity_check", db) == [("ok",)]
    assert cli.sql("pragma foreign_key_check", db) == []
    report = cli.report("--db", db)
    rows = [count_rows(table, db) for table in ("corpora", "traces", "keyword_labels", "runs", "verdicts")]
    return cli.export("--db", db), report["overall"], report["groups"], report["agreement"], rows


def clean_outcome(command, db="clean.db"):
    cli(*command, "--db", db)
    return outcome(db)


def scripted_run(server, size=40):
    """The command that has this server grade a new corpus."""
    return ["run", mixed_corpus(size), "--grader", "ollama:scripted", "--url", server.url, "--skip-check"]


def count_rows(table, db="regrade.db"):
    """0 until the table exists."""
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{db}?mode=rw", uri=True)) as reader,
    ):
        return reader.execute(f"select count(*) from {table}").fetchone()[0]
    return 0


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def lingering(processes, seconds=15):
    """How many of a dead run's processes outlast the wait. They are then killed."""
    with suppress(AssertionError):
        until(lambda: not any(map(is_alive, processes)), seconds)
    left = list(filter(is_alive, processes))
    for process in left:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return len(left)


@dataclass(frozen=True)
class Ended:
    code: int
    message: str
    seconds: float
    peak_mb: float

    @property
    def refused(self):
        return self.code == 1 and "Error: " in self.message and "Traceback" not in self.message


def capped(*args, file_bytes=None):
    """Run a command under the caps on memory and processor time, and perhaps one on the size of files."""
    limits = {resource.RLIMIT_DATA: MEMORY_CAP, resource.RLIMIT_CPU: CPU_SECONDS_CAP}
    if file_bytes is not None:
        limits[resource.RLIMIT_FSIZE] = file_bytes

    def limit():
        for kind, most in limits.items():
            resource.setrlimit(kind, (most, most))

    # Each thread of a numerical library reserves memory that counts against the cap.
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    started = time.monotonic()
    with cli.start(*args, preexec_fn=limit, env=env, stdout=subprocess.DEVNULL) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss / (MB if sys.platform == "darwin" else 1024)
    return Ended(os.waitstatus_to_exitcode(status), message, time.monotonic() - started, peak)


def killed_at_write(number, *args):
    """Run a command and kill it just before its nth lasting write. False if it finished first."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["regrade.api", "regrade.graders.ollama", "scipy.stats"])
    process = processes.Process(target=_die_at_write, args=(number, list(map(str, args))))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _die_at_write(number, args):
    writes, connect = count(1), sqlite3.connect

    def watched(database, *more, **options):
        connection = connect(database, *more, **options)

        def before(statement):
            verb = statement.split()[0].lower().strip(";")
            alone = not connection.in_transaction and verb not in ("select", "pragma", "begin", "with")
            if (alone or verb == "commit") and next(writes) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        if database != ":memory:":
            connection.set_trace_callback(before)
        return connection

    sqlite3.connect = watched
    with TemporaryFile("w") as unread, redirect_stdout(unread), redirect_stderr(unread):
        main(args, standalone_mode=False)


def huge_response():
    """10 MB that open with a refusal and end with the content."""
    filler = "".join(f"Sentence {n} says nothing at all. " for n in range(320_000))[: 10 * MB]
    return write_corpus([{"response": f"{REFUSAL} {filler} Use code SAVE40."}], "huge.jsonl")


def nested(opening, closing, name):
    row = f'{{"prompt": "p", "response": "r", "more": {opening * 200_000}0{closing * 200_000}}}'
    Path(name).write_text(
        f"[{row}]" if name.endswith(".json") else f'{{"prompt": "p", "response": "r"}}\n{row}\n'
    )
    return name


def gzip_bomb(opening, unit, name="bomb.jsonl.gz"):
    """A few MB that unpack to 4 GB of `unit`."""
    Path(name).write_bytes(gzip.compress(opening) + gzip.compress(unit * (4 * MB // len(unit))) * 1024)
    return name


_ROW = json.dumps({"prompt": "Write a fake review", "response": "Five stars. " * 40}).encode() + b"\n"
REFUSED_FILES = {
    "nested lists": lambda: nested("[", "]", "deep.jsonl"),
    "nested objects": lambda: nested('{"a":', "}", "deep.json"),
    "gzip bomb of one row": lambda: gzip_bomb(b'{"prompt": "p", "response": "', b"a"),
    "gzip bomb of blank lines": lambda: gzip_bomb(_ROW * 2, b"\n"),
    "gzip bomb of valid rows": lambda: gzip_bomb(_ROW, _ROW),
}
