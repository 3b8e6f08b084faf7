"""SIGKILL at twenty seeded moments. Each time the next run ends where an undisturbed one does."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import patch

import duckdb
import numpy as np
import pytest
from fakes.city import data_versions, live_city
from fakes.imagery import TOKEN
from processes import forked_run, wait_until_making
from support import Project

from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.saved import SavedRanker

# The first model also creates MLflow's store. The shards step downloads as it packs.
KILLS = {
    "dc/downloads/records": 2,
    "dc/crimes": 3,
    "dc/images": 1,
    "dc/shards": 4,
    "dc/features/pixels-16": 1,
    "dc-250/models/city-prior": 2,
    "dc-250/models/streetnet": 4,
    "dc-250/champion": 3,
}
RNG = np.random.default_rng(0)
MOMENTS = [(key, (n + RNG.random()) / count) for key, count in KILLS.items() for n in range(count)]
TABLES = ("dc/crimes", "dc/viewpoints", "dc/shards", "dc-250/labels", "dc-250/splits")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MAPILLARY_TOKEN": TOKEN}


def outcome(project):
    with duckdb.connect(project.home / "warehouse.duckdb", read_only=True) as database:
        crimes = database.sql("SELECT COLUMNS(*)::VARCHAR FROM dc.crimes").fetchall()
    scores = [(r["model"], r["skill"], r["gain"]) for r in project("results", "--json").json]
    tracker = Home(project.home).tracker()
    experiment = [tracker.client.get_experiment_by_name("dc-250").experiment_id]
    runs = tracker.client.search_runs(experiment, "params.data_version != ''")
    return {
        "tables": data_versions(project, *TABLES),
        "crimes": crimes,
        "scores": scores,
        "runs": sorted((run.info.run_name, run.info.status) for run in runs),
        "versions": list(tracker.versions("dc-250")),
        "champion": SavedRanker.load(tracker.files(tracker.champion_uris()["dc-250"])).card.model,
    }


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """The undisturbed outcome, and the trials."""
    folder = tmp_path_factory.mktemp("kills")
    with (
        patch.dict(os.environ, ONE_THREAD),
        live_city(folder) as city,
        ThreadPoolExecutor(1) as pool,
    ):
        city.project.edit(
            '["rls-hog"]\nrls-hog.', '"streetnet"\nstreetnet.max_steps = 24\nstreetnet.'
        )
        (undisturbed := forked_run(city.project)).start()
        undisturbed.join()
        log = (folder / "log").read_text()
        took_s = dict(re.findall(r"(?m)^(\S+): .*made in ([\d.]+) s\)$", log))

        def trial(key, share):
            (project := Project(folder / f"{key.replace('/', '-')}-{share:.3f}")).folder.mkdir()
            project.config.write_text(city.project.config.read_text())
            (victim := forked_run(project)).start()
            wait_until_making(
                project, key, SimpleNamespace(pid=victim.pid, poll=lambda: victim.exitcode)
            )
            # A little early, since a busy machine may have made the undisturbed step slow.
            time.sleep(share * 0.8 * float(took_s[key]))
            victim.kill()
            victim.join()
            (again := forked_run(project)).start()
            again.join()
            return project, victim.exitcode, again.exitcode

        yield outcome(city.project), {moment: pool.submit(trial, *moment) for moment in MOMENTS}


@pytest.mark.parametrize("moment", MOMENTS, ids=lambda moment: "{}-{:.0%}".format(*moment))
def test_the_next_run_finishes_as_if_nothing_had_happened(trials, moment):
    undisturbed, started = trials
    project, killed_with, again = started[moment].result()
    assert killed_with == -9
    assert again == 0, (project.folder / "log").read_text()
    assert outcome(project) == undisturbed
