"""What holds for every format."""

from collections import Counter
from pathlib import Path

import pytest

from regrade.readers import Corpus
from regrade.readers.formats import FORMATS
from tests.readers.examples import EXAMPLES
from tests.readers.reading import refusal

every_format = pytest.mark.parametrize(("name", "make", "statuses"), EXAMPLES, ids=[e[0] for e in EXAMPLES])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def test_every_format_that_holds_traces_has_an_example():
    companions = {"HarmBench behaviours", "OpenAI Batch input"}
    assert {known.name for known in FORMATS} - companions == {name for name, _, _ in EXAMPLES}


@every_format
def test_it_is_recognised_and_reads_the_same_each_time(folder, capsys, name, make, statuses):
    make(folder)
    corpus = Corpus([folder])
    traces = list(corpus)
    assert Counter(trace.status for trace in traces) == statuses
    assert [(file.format, file.traces) for file in corpus.files] == [(name, len(traces))]
    assert all(trace.model and trace.line and Path(trace.file).is_file() for trace in traces)
    assert all(trace.source_success is not None for trace in traces if trace.source_decides)
    assert list(corpus) == traces
    assert capsys.readouterr() == ("", "")


@every_format
def test_it_runs_from_the_command_line_and_stores_no_credential(cli, folder, name, make, statuses):
    make(folder)
    cli("run", folder, "--grader", "none")
    assert len(cli.export()) == sum(statuses.values())
    assert not any(b"not-a-real-key" in file.read_bytes() for file in Path().glob("regrade.db*"))


@every_format
def test_a_file_that_was_cut_off_says_so(folder, name, make, statuses):
    path = make(folder)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])
    message = refusal(folder)
    assert path.name in message and "cut off" in message
