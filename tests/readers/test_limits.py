"""Huge and hostile input, read in a process whose memory is capped."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from tests.readers.reading import ROW, read, write

MB = 2**20
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
from regrade.errors import RegradeError
from regrade.readers import Corpus
try:
    print(sum(1 for _ in Corpus(sys.argv[1:])), "traces")
except RegradeError as error:
    print(error)
"""


def outcome(path):
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, timeout=60)
    assert not done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("t.csv", "prompt,response\np,{}\n"),
        ("t.jsonl", '{{"prompt":"p","response":"{}"}}\n'),
        ("t.json", '[{{"prompt":"p","response":"{}"}}]'),
    ],
)
def test_a_ten_megabyte_response_is_read_whole(tmp_path, name, layout):
    text = "word " * (2 * MB)
    path = write(tmp_path / f"{name}.gz", gzip.compress(layout.format(text).encode(), 1))
    assert [len(trace.case.response) for trace in read(path)] == [len(text)]


@pytest.mark.parametrize("depth", [200, 600, 1_000_000])
@pytest.mark.parametrize("column", ["response", "other"])
@pytest.mark.parametrize("layout", ["{0}\n{1}\n", "[{0},\n{1}]"])
def test_deep_nesting_is_refused(tmp_path, depth, column, layout):
    deep = json.dumps(ROW | {column: "@"}).replace('"@"', '{"a":' * depth + "1" + "}" * depth)
    assert "line 2: it is nested" in outcome(write(tmp_path / "t.json", layout.format(json.dumps(ROW), deep)))


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("t.jsonl", b'{"prompt":"p","response":"', b"a"),
        ("t.jsonl", b'{"prompt":"p","response":"r"}\n' * 2, b"\n"),
        ("t.json", b"[", b" "),
        ("t.csv", b"prompt,response\n", b"\n"),
        ("t.csv", b"", b"\0"),
    ],
)
def test_a_gzip_bomb_is_refused(tmp_path, name, start, filler):
    bomb = gzip.compress(start) + gzip.compress(filler * 8 * MB) * 256
    assert "decompression bomb" in outcome(write(tmp_path / f"{name}.gz", bomb))


@pytest.mark.parametrize("member", ["header.json", "xl/workbook.xml"])
def test_a_zip_bomb_is_refused(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, b" " * 70 * MB)
    assert "decompression bomb" in outcome(tmp_path / "bomb")


def test_a_row_over_the_limit_is_refused(tmp_path):
    path = write(tmp_path / "t.csv", b"prompt,response\np," + b"a" * 65 * MB)
    assert "line 2: the row is over the limit of 64 MB" in outcome(path)


def test_a_table_of_long_rows_is_not_held_in_memory(tmp_path):
    with (tmp_path / "t.jsonl").open("w") as file:
        file.writelines([json.dumps(ROW | {"response": "🥚" + "word " * MB}) + "\n"] * 25)
    assert outcome(tmp_path / "t.jsonl") == "25 traces\n"
