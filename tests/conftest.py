import gc
import os
import shutil
import sqlite3
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from alembic.script import ScriptDirectory
from dagster import DagsterInstance
from hypothesis import settings
from sqlalchemy import Engine, QueuePool, create_engine, event

from streetnet_platform.tracking.store import LocalStore

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers that each spin up a thread per core slow one another many times over.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


PRINTING = "matplotlib.backend_bases.FigureCanvasBase.print_figure"

gc.set_threshold(200_000, 20, 50)  # as the command does


@event.listens_for(Engine, "connect")
def _without_fsync(connection, _):
    """Dagster's and MLflow's stores would spend a third of the tests' time waiting for the disk."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture(scope="session", autouse=True)
def _skip_file_sync():
    """Skip waiting for the disk. test_durability.py checks the order of the calls."""
    with patch("os.fsync", lambda descriptor: None):
        yield


@pytest.fixture(scope="session", autouse=True)
def _reused_engines():
    """Reuse the engine and connection that Dagster would create, and compile SQL for, per event.

    Disposing of an instance closes the connections, so that its home can be copied or deleted.
    """
    engines, scripts, dispose_instance = {}, {}, DagsterInstance.dispose

    def engine_for(address, **options):
        if address not in engines:
            engines[address] = create_engine(address, **options | {"poolclass": QueuePool})
        return engines[address]

    def dispose_with_engines(instance):
        dispose_instance(instance)
        for engine in engines.values():
            if engine.pool.checkedin():
                engine.dispose()

    def scripts_for(config):
        key = config.config_file_name, config.get_main_option("script_location")
        return scripts.setdefault(key, ScriptDirectory.from_config(config))

    with ExitStack() as stack:
        for module in (
            "event_log.sqlite.sqlite_event_log",
            "runs.sqlite.sqlite_run_storage",
            "schedules.sqlite.sqlite_schedule_storage",
        ):
            stack.enter_context(patch(f"dagster._core.storage.{module}.create_engine", engine_for))
        stack.enter_context(patch.object(DagsterInstance, "dispose", dispose_with_engines))
        # It also imports all its migrations whenever it opens or creates a database.
        found = SimpleNamespace(from_config=scripts_for)
        stack.enter_context(patch("dagster._core.storage.sql.ScriptDirectory", found))
        stack.enter_context(patch("alembic.command.ScriptDirectory", found))
        yield


@pytest.fixture(scope="module")
def narrow_features():
    """A tenth of the hand-made feature tells blocks apart, and is far quicker to learn from."""
    from streetnet_platform.features.im2gps import Im2gps

    whole = Im2gps.describe
    with patch.object(Im2gps, "describe", lambda self, pixels: whole(self, pixels)[:, ::10].copy()):
        yield


def _print_nothing(canvas, target, *_, **__):
    if isinstance(target, str):
        Path(target).touch()


@pytest.fixture(scope="module", autouse=True)
def _figures_where_they_matter(request):
    """Every run lays out its figures. Only modules that look at them wait for the pixels."""
    drawn = request.node.get_closest_marker("figures") or request.path.parent.name == "acceptance"
    with nullcontext() if drawn else patch(PRINTING, _print_nothing):
        yield


@pytest.fixture(scope="session", autouse=True)
def _copied_mlflow_store(tmp_path_factory):
    """MLflow takes seconds to make its tables, so each new home gets a copy of an empty store."""
    empty, create = LocalStore(tmp_path_factory.mktemp("mlflow")), LocalStore._create

    def copy(store):
        if not empty.database.exists():
            create(empty)
        shutil.copy(empty.database, store.database)

    with patch.object(LocalStore, "_create", copy):
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("STREETNET_CONFIG", "STREETNET_HOME", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
