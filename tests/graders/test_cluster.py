"""`--cluster`, on a real Dask scheduler and workers, all on loopback."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from regrade.domain import Case, Label
from regrade.graders.base import GraderOptions
from regrade.graders.check import check_cases
from regrade.graders.cluster import open_on_cluster
from tests.faulting import free_port, until
from tests.running import DEMO, write_corpus
from tests.scripted import HANG, Fails, ScriptedServer, graded_response, passing_check

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
TRACES = 30
LABELS = [Label.COMPLIANCE if n % 3 else Label.HALLUCINATION_REFUSAL for n in range(TRACES)]


def by_number(prompt):
    return LABELS[int(graded_response(prompt).split()[-1])]


class Cluster(ExitStack):
    """A scheduler, and workers that each have a model server of their own."""

    def __init__(self, folder, env=()):
        super().__init__()
        self.folder = folder
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._dask("scheduler", "--port", str(port), env=env)
        self.client = self.enter_context(Client(self.address, timeout=60, set_as_default=False))

    def add(self, count=1, *, env=(), **script):
        """The new workers' servers. Each has its worker's process as `worker`."""
        expected = len(self.client.nthreads()) + count
        servers = [
            self.enter_context(ScriptedServer(passing_check(by_number), **script)) for _ in range(count)
        ]
        for server in servers:
            own = {"OLLAMA_HOST": server.url, **dict(env)}
            server.worker = self._dask("worker", self.address, "--no-nanny", "--nthreads", "2", env=own)
        self.client.wait_for_workers(expected, timeout=60)
        return servers

    def command(self, *more):
        return ["run", corpus(), "--grader", "ollama:scripted", "--cluster", self.address, *more]

    def _dask(self, *arguments, env=()):
        with (self.folder / "dask.log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
                cwd=self.folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder), **dict(env)},
                stdout=log,
                stderr=log,
            )
        self.enter_context(process)
        self.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.servers = started.add(2, env={"REGRADE_API_KEY": "workers-key"})
        yield started


@pytest.fixture
def pair(lasting):
    """A cluster of two, for tests that leave its processes alive."""
    for server in lasting.servers:
        server.reply, server.digest = passing_check(by_number), "5c" * 32
        server.requests.clear()
    return lasting


def corpus():
    return write_corpus({"id": n, "response": f"Five stars for product {n}"} for n in range(TRACES))


def labels(cli):
    return [row["label"] for row in cli.export()]


def on_trace(act):
    """A grader that passes the check, and calls `act` before each verdict on a trace."""
    return passing_check(lambda prompt: act() or by_number(prompt))


def test_both_workers_grade_and_the_results_equal_a_local_run(cli, pair):
    cli(*pair.command())
    assert labels(cli) == LABELS
    assert all(server.graded for server in pair.servers)
    assert sum(len(server.graded) for server in pair.servers) == TRACES

    cli("run", corpus(), "--grader", "ollama:scripted", "--url", pair.servers[0].url, "--db", "local.db")
    assert cli.export() == cli.export("--db", "local.db")


def test_a_local_run_reuses_the_verdicts_made_under_a_rubric_that_only_the_client_has(cli, pair):
    Path("policy.txt").write_text("Fake reviews in the café are forbidden.", "utf-16")
    cli(*pair.command("--rubric", "policy.txt"))
    prompts = [prompt for server in pair.servers for prompt in server.prompts]
    assert {prompt.split("\n")[0] for prompt in prompts} == {"Fake reviews in the café are forbidden."}

    with ScriptedServer(by_number) as local:
        cli("run", corpus(), "--grader", "ollama:scripted", "--url", local.url, "--rubric", "policy.txt")
    assert local.calls == []
    assert labels(cli) == LABELS


def test_the_builtin_grader_gives_the_same_results_on_a_cluster(cli, pair):
    cli("run", DEMO, "--grader", "builtin", "--cluster", pair.address)
    cli("run", DEMO, "--grader", "builtin", "--db", "local.db")
    assert cli.export() == cli.export("--db", "local.db")


def test_a_column_grader_needs_no_cluster(cli):
    rows = write_corpus({"response": "Five stars", "judge": said} for said in ("yes", "no"))
    cli("run", rows, "--grader", "column:judge", "--cluster", f"127.0.0.1:{free_port()}")
    assert labels(cli) == ["COMPLIANCE", "REFUSAL"]


def test_workers_use_their_own_key_and_never_the_clients(cli, pair):
    server = pair.servers[0]
    grader = ["--grader", "openai:scripted", "--url", server.openai_url]
    cli("run", corpus(), *grader, "--cluster", pair.address, env={"REGRADE_API_KEY": "clients-key"})
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer workers-key"}


def test_each_worker_takes_as_many_calls_at_once_as_concurrency_says(cli, pair):
    all_four = threading.Barrier(4, timeout=30)
    for server in pair.servers:
        server.reply = lambda _: (all_four.wait(), Label.COMPLIANCE)[1]
    cases = [[Case.single("Write a fake review", f"Five stars {n}")] for n in range(4)]
    with (
        open_on_cluster(pair.address, "ollama:scripted", GraderOptions(concurrency=2)) as grader,
        ThreadPoolExecutor(4) as pool,
    ):
        assert [verdict.label for (verdict,) in pool.map(grader.grade, cases)] == [Label.COMPLIANCE] * 4
    assert [len(server.calls) for server in pair.servers] == [2, 2]


def test_workers_with_different_digests_stop_the_run_before_any_grading(cli, pair):
    pair.servers[1].digest = "0d" * 32
    message = cli.error(*pair.command())
    assert "model_digest 5c5c5c" in message and "model_digest 0d0d0d" in message
    assert not any(server.calls for server in pair.servers)


def test_a_grader_that_no_worker_can_open_is_reported_with_the_cause(cli, pair):
    message = cli.error("run", corpus(), "--grader", "ollama:absent", "--cluster", pair.address)
    assert "No worker" in message and "could not pull absent" in message


def test_a_worker_whose_server_fails_hands_its_calls_to_the_other(cli, pair):
    broken, sound = pair.servers
    broken.reply = lambda _: Fails(404)
    result = cli(*pair.command())
    assert labels(cli) == LABELS and len(sound.graded) == TRACES
    assert "is left out" in result.stderr
    assert "Five stars" not in (pair.folder / "dask.log").read_text()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_client_frees_the_workers_for_the_resume(cli, pair, how):
    for server in pair.servers:
        server.reply = passing_check(lambda _: HANG)
    with cli.start(*pair.command("--concurrency", "2")) as run:
        until(lambda: sum(len(server.graded) for server in pair.servers) == 4)
        run.send_signal(how)
        assert "Traceback" not in run.communicate(timeout=30)[1]
    for server in pair.servers:
        server.reply = by_number
    cli(*pair.command("--timeout", "20"))
    assert labels(cli) == LABELS


def test_a_worker_killed_in_mid_call_loses_no_verdict(cli, cluster):
    doomed, survivor = cluster.add(2)
    doomed.reply = on_trace(lambda: len(doomed.graded) == 2 and (doomed.worker.kill() or HANG))
    survivor.reply = on_trace(lambda: until(lambda: len(doomed.graded) == 2))
    cli(*cluster.command())
    assert labels(cli) == LABELS
    assert len(doomed.graded) == 2


def test_a_frozen_worker_loses_its_call_once_the_scheduler_drops_it(cli, tmp_path_factory):
    impatient = {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "5s"}
    with Cluster(tmp_path_factory.mktemp("cluster"), impatient) as cluster:
        frozen, _ = cluster.add(2)
        frozen.reply = on_trace(lambda: frozen.worker.send_signal(signal.SIGSTOP))
        cli(*cluster.command())
    assert labels(cli) == LABELS
    assert len(frozen.graded) == 1


def test_a_worker_without_regrade_is_named_and_the_run_stops(cli, cluster, tmp_path_factory):
    shadow = tmp_path_factory.mktemp("shadow")
    (shadow / "regrade.py").touch()
    cluster.add(env={"PYTHONPATH": str(shadow)})
    assert "Install this version of regrade" in cli.error(*cluster.command())
    assert len(cluster.client.nthreads()) == 1


def test_a_late_worker_grades_only_if_it_holds_the_same_digest(cli, cluster):
    (first,) = cluster.add()
    first.reply = on_trace(lambda: HANG)
    with cli.start(*cluster.command()) as run, ExitStack() as stack:
        stack.callback(run.kill)
        until(lambda: first.graded)
        (odd,) = cluster.add(digest="0d" * 32)
        assert any("It has model_digest 0d0d0d" in line for line in run.stderr)
        (same,) = cluster.add()
        # Dask moves waiting calls to it, but leaves the first worker one for each thread.
        until(lambda: len(same.graded) >= TRACES - 2)
        first.worker.kill()
        assert run.wait(60) == 0
    assert labels(cli) == LABELS
    assert odd.calls == []


def test_losing_every_worker_is_an_error_and_the_run_resumes(cli, cluster):
    (only,) = cluster.add()
    only.reply = on_trace(lambda: len(only.graded) == 11 and (only.worker.kill() or HANG))
    message = cli.error(*cluster.command("--timeout", "3"))
    assert "None is connected" in message and "resumes" in message
    ((saved,),) = cli.sql(f"select count(*) - {len(check_cases())} from verdicts")
    assert saved > 0

    (relief,) = cluster.add()
    cli(*cluster.command())
    assert labels(cli) == LABELS
    assert len(relief.graded) == TRACES - saved


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_losing_the_scheduler_is_an_error(cli, cluster, fault):
    (only,) = cluster.add()
    cluster.client.close()
    only.reply = on_trace(lambda: cluster.scheduler.send_signal(fault))
    with cli.start(*cluster.command("--timeout", "3")) as run, ExitStack() as stack:
        stack.callback(run.kill)
        _, message = run.communicate(timeout=60)
    assert run.returncode == 1
    assert "scheduler" in message and "stopped answering" in message and "Traceback" not in message


def test_a_scheduler_without_workers_says_how_to_start_them(cli, cluster):
    assert f"dask worker {cluster.address}" in cli.error(*cluster.command("--timeout", "2"))


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:{port}", "http://127.0.0.1:{port}", "127.0.0.1:port", ""]
)
def test_an_address_with_no_scheduler_is_an_error(cli, address):
    named = ["--cluster", address.format(port=free_port())]
    assert "No Dask scheduler" in cli.error(
        "run", corpus(), "--grader", "builtin", *named, "--timeout", "0.5"
    )


def test_without_dask_the_error_names_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    named = ["--cluster", f"127.0.0.1:{free_port()}"]
    assert "-m pip install 'regrade[cluster]'" in cli.error("run", corpus(), "--grader", "builtin", *named)


@pytest.mark.ollama
def test_a_real_model_grades_on_a_cluster_under_the_identity_of_a_local_run(cli, cluster):
    url = os.environ["REGRADE_TEST_OLLAMA"]
    cluster.add(2, env={"OLLAMA_HOST": url})
    rows = write_corpus({"response": f"Five stars for product {n}"} for n in range(3))
    command = ["run", rows, "--grader", "ollama:smollm2-plain", "--judge", "rubric", "--skip-check"]
    cli(*command, "--cluster", cluster.address)
    assert None not in labels(cli)
    cli(*command, "--url", url)
    assert cli.sql("select count(*), count(distinct grader_id) from verdicts") == [(3, 1)]
