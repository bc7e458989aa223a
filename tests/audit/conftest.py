import pytest

from tests.audit.planted import Bench, fair
from tests.scripted import ScriptedServer


@pytest.fixture
def bench(cli):
    with ScriptedServer(fair) as server:
        yield Bench(cli, server)
