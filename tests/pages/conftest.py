import shutil
import signal

import pytest

from tests.pages.served import Served

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    """A page that notes each address that it asks for, and fails the test on an error in a script."""
    with chromium.new_context(viewport={"width": 1280, "height": 760}) as context:
        page, errors = context.new_page(), []
        page.asked = []
        page.on("request", lambda request: page.asked.append(request))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def serve(cli):
    """Serve regrade.db from a thread of this process."""
    started = []

    def start(labeller="first"):
        started.append(Served(labeller))
        return started[-1]

    yield start
    for served in started:
        served.stop()


@pytest.fixture
def review_command(cli):
    """Start the real `regrade review --web`. The process has the address that it printed."""
    started = []

    def start(*args, **options):
        process = cli.start("review", "--web", "--by", "first", *args, **options)
        started.append(process)
        process.address = process.stdout.readline().strip()
        return process

    yield start
    for process in started:
        process.send_signal(signal.SIGKILL)
        process.communicate()
