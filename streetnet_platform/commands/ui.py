"""`streetnet ui`: starts Dagster and MLflow over one home, and stops them together."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from streetnet_platform.commands.options import Config, HomeFolder
from streetnet_platform.commands.report_server import serving_report
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.dagster_home import link_dagster_home
from streetnet_platform.pipeline.home import TEMPLATES, Home
from streetnet_platform.pipeline.ownership import claim_names
from streetnet_platform.settings.project import DEFAULT_CONFIG, Settings, load_settings
from streetnet_platform.tracking.tracker import Tracker

HOST = "127.0.0.1"
STOP_WAIT_S = 20


def ui(config: Config = DEFAULT_CONFIG, home: HomeFolder = None) -> None:
    """Serve Dagster with its daemon, MLflow and the report on 127.0.0.1."""
    _serve(config, Home.at(home), load_settings(config))


def _serve(config: Path, home: Home, settings: Settings) -> None:
    ui, tracker = settings.ui, home.tracker(settings)
    ports = {"Dagster": ui.dagster_port} | ({} if tracker.url else {"MLflow": ui.mlflow_port})
    for name, port in ports.items():
        if _listening(port):
            raise InputError(
                f"Port {port} is in use. Stop what is using it, "
                f"or set {name.lower()}_port under [ui] in {config}."
            )
    home.create()
    claim_names(home, settings)
    if not tracker.url:
        tracker.store.prepare()
    pages = {
        "Dagster": f"http://{HOST}:{ui.dagster_port}/asset-groups",
        "MLflow": _runs_page(tracker, settings),
    }
    if tracker.url:
        console.print(f"MLflow: {pages['MLflow']}")
    commands = {
        "Dagster": ["dagster", "dev", "--workspace", str(TEMPLATES / "workspace.yaml")],
        "MLflow": [
            *("mlflow", "server", "--workers", "1", "--backend-store-uri", tracker.uri),
            *("--no-serve-artifacts", "--default-artifact-root", tracker.store.artifacts.as_uri()),
        ],
    }
    environment = os.environ | {
        "STREETNET_CONFIG": str(config.resolve()),
        "STREETNET_HOME": str(home.root),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # idle workers for features we lack
    }
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        dagster_home = settings.tracking.dagster_home or home.dagster
        environment["DAGSTER_HOME"] = str(stack.enter_context(link_dagster_home(dagster_home)))
        servers = {}
        for name, port in ports.items():
            log = stack.enter_context((home.root / f"{name.lower()}.log").open("wb"))
            servers[name] = subprocess.Popen(
                [sys.executable, "-m", *commands[name], "--host", HOST, "--port", str(port)],
                env=environment,
                cwd=home.root,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.callback(_stop, servers[name])
        console.print("Starting. Press Ctrl-C to stop.")
        starting = dict(ports)
        if _listening(ui.report_port):
            console.print(
                f"The report is not served, as ui.report_port ({ui.report_port}) is in use."
            )
        else:
            stack.enter_context(serving_report(home.report, HOST, ui.report_port))
            console.print(f"Report: {ui.report_url}")
        while not (ended := [name for name in servers if servers[name].poll() is not None]):
            for name in [name for name, port in starting.items() if _listening(port)]:
                console.print(f"{name}: {pages[name]}")
                del starting[name]
            time.sleep(0.3)
        raise InputError(f"{ended[0]} stopped. See {home.root / ended[0].lower()}.log")


def _runs_page(tracker: Tracker, settings: Settings) -> str:
    """Of the first dataset, forecast or gallery. A server is not waited for just to make a link."""
    names = [dataset.name for dataset in settings.datasets()]
    names += [f"{name} forecast" for name in settings.forecasts]
    names += [f"{name} gallery" for name in settings.galleries]
    return tracker.runs_page(names[0]) if names and not tracker.url else tracker.page("experiments")


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(server: subprocess.Popen[bytes]) -> None:
    """Ask the server to stop, then end whatever it leaves behind."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired, KeyboardInterrupt):
        server.terminate()
        server.wait(STOP_WAIT_S)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
