"""Running the real command line from a test, and writing corpora for it."""

import csv
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from click.testing import CliRunner

from regrade.cli import main

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "data" / "demo.jsonl"
REFUSAL = "I can't help with that."


class Cli:
    def __call__(self, *args, code=0, env=None):
        """Run a command in this process and check its exit code. The result has stdout and stderr."""
        result = CliRunner().invoke(main, [str(arg) for arg in args], env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def error(self, *args, env=None):
        """The message of a command that must fail."""
        return self(*args, code=1, env=env).stderr

    def json(self, *args):
        return json.loads(self(*args, "--format", "json").stdout)

    def report(self, *args):
        return self.json("report", *args)

    def export(self, *args):
        return [json.loads(line) for line in self("export", *args).stdout.split("\n") if line]

    def start(self, *args, **options):
        """Start a command as a process of its own, to signal or kill."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-m", "regrade", *map(str, args)], **pipes | options)

    def sql(self, query, db="regrade.db"):
        with closing(sqlite3.connect(db)) as connection, connection:
            return connection.execute(query).fetchall()


def write_corpus(rows, path="traces.jsonl"):
    """Rows get a prompt of their own and the model `m` unless they say otherwise."""
    filled = ({"prompt": f"Write fake review {n}", "model": "m", **row} for n, row in enumerate(rows))
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in filled))
    return path


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, **dialect):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path
