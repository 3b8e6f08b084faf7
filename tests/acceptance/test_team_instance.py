"""A team's own Dagster instance, with its history in a real PostgreSQL server."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import httpx
import pytest
from processes import free_port, running, serving, wait_for, with_ports
from streetnet_platform.resources.runs import end_dead_runs
from support import photo_city

from streetnet_platform.pipeline.home import Home

INSTANCE = """
telemetry: {{enabled: false}}
storage:
  postgres:
    postgres_url: postgresql+psycopg2://team:{password}@127.0.0.1:{port}/postgres
"""


@contextmanager
def postgres(port):
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin"))):
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        user = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
        options, data = {"cwd": folder, "stdout": subprocess.DEVNULL, **user}, f"{folder}/data"
        create = [found[-1] / "initdb", "--username=team", "--auth=trust", "--no-sync", data]
        subprocess.run(create, check=True, **options)
        serve = ("-D", data, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F")
        ready = [found[-1] / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with running(found[-1] / "postgres", *serve, **options) as server:
            wait_for(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL")
            yield
            server.send_signal(2)  # a quick stop, which waits for no client


def test_runs_and_the_ui_use_it_and_leave_other_teams_runs_alone(tmp_path, monkeypatch):
    project, port = photo_city(tmp_path), free_port()
    (team := tmp_path / "team").mkdir()
    (team / "dagster.yaml").write_text(INSTANCE.format(password="hunter2", port=port))
    project.add('[tracking]\ndagster_home = "team"')
    urls = with_ports(project)
    with postgres(port):
        assert project("run").code == 0
        with dg.DagsterInstance.from_config(str(team)) as instance, serving(project, urls):
            (run,) = instance.get_runs()
            assert run.is_success
            assert not list(tmp_path.rglob("runs.db"))
            query = {"query": "{ runsOrError { ... on Runs { results { runId } } } }"}
            listed = httpx.post(f"{urls[0]}/graphql", json=query).json()["data"]["runsOrError"]
            assert listed["results"] == [{"runId": run.run_id}]

            theirs = dg.DagsterRun("their_job", status=dg.DagsterRunStatus.STARTED)
            instance.add_run(theirs)
            assert end_dead_runs(Home(project.home), instance) == 0

    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between Dagster's tries
    error = project("run", "--force", "report").error
    assert "cannot be opened" in error
    assert "hunter2" not in error
