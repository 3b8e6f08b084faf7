"""A real Dask cluster, real DDP ranks and a real MLflow server, all on loopback."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import mlflow
import numpy as np
import pandas as pd
import pytest
from blocks import SETTINGS, town
from distributed import Client, get_task_stream
from fakes.city import data_versions
from processes import BIN, command, free_port, running, wait_for, wait_until_making
from spy import Spy
from support import ROOT, Project, photo_city

from streetnet_platform.common.compute import Compute
from streetnet_platform.evaluation.splits import Fold, Splitter
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.ranker import Around, Runtime, Views
from streetnet_platform.settings.ranking import StreetNetSettings

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
NETWORK = "streetnet = { image_px = 16, max_steps = 120, patience = 99 }"


@contextmanager
def cluster():
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = (BIN / "dask", "worker", address, *local, "--no-nanny", "--nthreads", 1)
    with ExitStack() as stack:
        stack.enter_context(running(BIN / "dask", "scheduler", "--port", port, *local, **QUIET))
        workers = [stack.enter_context(running(*worker, "--name", n, **QUIET)) for n in range(2)]
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, 60)
        yield client, workers


def without_links(rows):
    return [
        {k: v for k, v in row.items() if k not in ("mlflow_run_id", "model_uri")} for row in rows
    ]


def test_two_workers_give_the_local_results_though_one_is_killed(tmp_path, monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "1")  # the order of a sum depends on the number of threads
    local = photo_city(tmp_path / "local")
    local.edit("models = []", f'models = ["rls-hog", "streetnet"]\n{NETWORK}')
    (local.folder / "gallery").mkdir()
    town(local.folder / "gallery")
    local.add(SETTINGS.replace('"photos"', '"gallery/photos"') + 'locators = "geoprior-paper"')
    local.add('[studies]\nradius_sweep = { radii_ft = [200, 300], models = "rls-hog" }')
    spread = Project(Path(shutil.copytree(local.folder, tmp_path / "spread")))
    with running(*command(local, "run"), **QUIET) as alone, cluster() as (client, workers):
        spread.add(f'[compute]\nscheduler = "{client.scheduler.address}"')
        with running(*command(spread, "run")) as run:
            wait_until_making(spread, "town-300/models/streetnet", run)
            checkpoints = spread.asset("town-300/models/streetnet") / ".unfinished"
            wait_for(
                lambda: len(list(checkpoints.glob("**/last.ckpt"))) == 2,
                "both workers to be in the middle of a fold",
                every_s=0.01,
            )
            workers[0].kill()
            assert (run.wait(), alone.wait()) == (0, 0)
        assert len(client.nthreads()) == 1

        for number in range(1100):
            shutil.copy(local.folder / f"photos/{number % 100}.jpg", f"{number}.jpg")
        files = [f"{number}.jpg" for number in range(1100)]
        shares = [
            [answer["ranking"][0]["share"] for answer in each("rank", *files, "--json").json]
            for each in (local, spread)
        ]
        assert shares[0] == pytest.approx(shares[1], abs=0.01)

    assert without_links(spread("results", "--json").json) == without_links(
        local("results", "--json").json
    )
    keys = ("town/features/hog-64", "galleries/town/codes")
    assert data_versions(spread, *keys) == data_versions(local, *keys)
    sweeps = [
        pd.read_json(p.asset("town/studies/radius-sweep") / "study.json") for p in (local, spread)
    ]
    pd.testing.assert_series_equal(*(sweep["skill"] for sweep in sweeps))

    spread.edit("[compute]", "[compute]\nwait_s = 1")
    spread.edit("max_steps = 120", "max_steps = 12")
    assert "Dask scheduler at tcp://127.0.0.1" in spread("run").error


@pytest.mark.parametrize("model", ["streetnet-plus", "streetnet-area"])
def test_workers_add_up_a_regressions_sums(model, monkeypatch):
    rng = np.random.default_rng(0)
    xy_m, looks = rng.uniform(0, 3000, (600, 2)), rng.normal(size=(600, 8)).astype(np.float32)
    features, rows = FeatureRows.of(looks), np.arange(600)
    views = Views(rows, *xy_m.T, features, Around(features, xy_m, xy_m, 100))
    known = (
        rng.poisson(20 * np.exp(looks[:, :3] / 2)),
        Splitter(xy_m, rows, 100, 0).validation("spatial", rows),
    )
    for module in ("ranker", "models.plus", "models.area", "models.ridge"):
        monkeypatch.setattr(f"streetnet_platform.ranking.{module}.ROWS_AT_ONCE", 100)
    with cluster() as (client, _), get_task_stream(client) as stream:
        runtime = Runtime(Compute(scheduler=client.scheduler.address))
        spread = create_ranker(model, None, runtime=runtime).fit(views, *known).predict(views)
    assert len({task["worker"] for task in stream.data}) == 2
    alone = create_ranker(model, None).fit(views, *known)
    assert spread == pytest.approx(alone.predict(views), abs=1e-4)


def test_two_ranks_see_every_image_once_an_epoch(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    rows = np.arange(240)
    pixels = np.broadcast_to(rows.astype(np.uint8)[:, None, None, None], (240, 16, 16, 3))
    views = Views(rows, rows, rows, FeatureRows(np.split(pixels.copy(), 8), rows // 30, rows % 30))
    fold = Fold(rows[rows % 6 > 0][1:], rows[::6])  # 199 rows, in four steps
    options = StreetNetSettings(max_steps=12, batch_size=50, patience=99)
    counts = np.column_stack([rows, 240 - rows])
    create_ranker(Spy, options, runtime=Runtime(Compute(training_processes=2))).train_once(
        views, counts, fold, 12, stops_early=False
    )

    logs = sorted(Path().glob("seen-by-*"))
    assert [log.name.split("-")[2] for log in logs] == ["0", "1"]
    assert not any(log.stem.endswith(f"-{os.getpid()}") for log in logs)
    steps = [log.read_text().splitlines() for log in logs]
    assert list(map(len, steps)) == [12, 12]
    for start in (0, 4, 8):
        first, second = (np.array(" ".join(own[start : start + 4]).split(), int) for own in steps)
        assert sorted([*first, *second]) == list(fold.train)
        assert len(set(first // 30) & set(second // 30)) <= 1  # they split the shards


def test_a_run_with_two_ranks_logs_one_run_to_a_server_and_outlives_it(tmp_path):
    project = photo_city(tmp_path)
    project.edit("models = []", f'models = "streetnet"\n{NETWORK}'.replace("120", "48"))
    project.edit("[300]", "[2000]")  # too wide for spatial folds, which leaves two fits
    url = f"http://127.0.0.1:{(port := free_port())}"
    project.add(f'[compute]\ntraining_processes = 2\n[tracking]\nurl = "{url}"')
    serve = (BIN / "mlflow", "server", "--workers", 1, "--host", "127.0.0.1", "--port", port)
    store = ("--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "served")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running(*serve, *store, env=environment, **QUIET):
        wait_for(lambda: httpx.get(f"{url}/health").status_code == 200, "MLflow")
        made = project.run()["town-2k/models/streetnet"]
        assert made["mlflow_url"].startswith(url)
        assert not Home(project.home).tracker().store.database.exists()
        client = mlflow.MlflowClient(url, url)
        experiment = [client.get_experiment_by_name("town-2k").experiment_id]
        (run,) = client.search_runs(experiment, "run_name = 'streetnet'")
        assert (
            len(client.get_metric_history(run.info.run_id, "training/final/validation_rmse")) >= 12
        )
        project.edit("[2000]", "[300]")  # a champion needs spatial folds
        project.edit('models = "streetnet"', 'models = "rls-hog"')
        project.run()
        ranked = project("rank", "photos/0.jpg", "--json").json
        (colleague := Project(tmp_path / "colleague")).folder.mkdir()
        shutil.copy(project.config, colleague.config)
        assert colleague("rank", "photos/0.jpg", "--json").json == ranked

    offline = project("rank", "photos/0.jpg", "--json")
    assert offline.json == ranked
    assert "as last seen" in offline.err
    assert project.run() == {}
    project.edit('"rls-hog"', '"rsvm-hog"')
    assert f"The MLflow server at {url} does not answer" in project("run").error
    assert project("rank", "photos/0.jpg", "--json").json == ranked
