"""Real servers and a real browser, for the acceptance tests."""

import multiprocessing
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from streetnet_platform import cli
from streetnet_platform.common.locks import holder_note

BIN = Path(sys.executable).parent
# None of these starts a thread as it is imported, so a fork is safe.
PRELOADED = [
    *(
        "streetnet_platform.cli",
        "dagster",
        "mlflow.pyfunc",
        "mlflow.store.tracking.sqlalchemy_store",
    ),
    *(
        "pytorch_lightning",
        "torch._dynamo",
        "sklearn.cluster",
        "matplotlib.figure",
        "scipy.signal",
        "numba",
    ),
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, timeout_s=240, every_s=0.5):
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(every_s)
    pytest.fail(f"waited {timeout_s} s for {what}")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def command(project, *arguments):
    return [BIN / "streetnet", *arguments, "--config", project.config, "--home", project.home]


def forked_run(project):
    """`streetnet run` as a process of its own, but spared the seconds that its imports take."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    arguments = list(map(str, command(project, "run")))
    return context.Process(target=run_logged, args=(arguments, project.folder / "log"))


def run_logged(arguments, log):
    sys.argv, sys.stdout = arguments, log.open("a", buffering=1)
    sys.stderr = sys.stdout
    cli.main()


def wait_until_making(project, key, process):
    """Return at the moment that the process starts on this asset."""
    note, wanted = holder_note(project.home, key), f"process {process.pid}, which is making {key}"
    while not (note.exists() and note.read_text() == wanted):
        assert process.poll() is None, f"it ended before {key}"
        time.sleep(0.002)


def with_ports(project):
    """Give the project free ports, and return the addresses of Dagster and MLflow."""
    ports = free_port(), free_port(), free_port()
    with project.config.open("a") as settings:
        settings.write(
            "\n[ui]\ndagster_port = {}\nmlflow_port = {}\nreport_port = {}\n".format(*ports)
        )
    return [f"http://127.0.0.1:{port}" for port in ports[:2]]


@contextmanager
def serving(project, urls, streetnet=BIN / "streetnet"):
    with running(streetnet, "ui", "--config", project.config, "--home", project.home) as process:
        for url in urls:
            wait_for(lambda url=url: httpx.get(url).status_code == 200, url)
        yield process


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        context = browser.new_context(viewport={"width": 1500, "height": 900})
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        context.set_default_timeout(60_000)
        yield context.new_page()
        browser.close()
