"""Ctrl-C, runs that meet each other, and a disk that fills."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from functools import partial

import dagster as dg
import psutil
import pytest
from processes import command, running, serving, wait_for, wait_until_making, with_ports
from support import Project, photo_city

from streetnet_platform.pipeline.home import Home

TEXT = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
ENDLESS = 'models = "streetnet"\nstreetnet = { image_px = 16, max_steps = 600, patience = 99 }'


def checkpoints(project):
    return list(project.asset("town-300/models/streetnet").glob(".unfinished/**/last.ckpt"))


@pytest.mark.parametrize("processes", [1, 2])
def test_ctrl_c_in_training_stops_cleanly_and_leaves_no_process(tmp_path, processes):
    project = photo_city(tmp_path)
    project.edit("models = []", ENDLESS)
    project.add(f"[compute]\ntraining_processes = {processes}")
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # as in a foreground job
    with running(*command(project, "run"), preexec_fn=interruptible, **TEXT) as run:
        wait_for(lambda: checkpoints(project), "a checkpoint", every_s=0.02)
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        _, messages = run.communicate(timeout=60)
        assert psutil.wait_procs(family, timeout=5)[1] == []
    assert run.returncode == 130
    assert "Traceback" not in messages
    assert checkpoints(project)
    with project.instance() as instance:
        assert all(run.is_finished for run in instance.get_runs())


def test_two_runs_at_once_take_turns_and_make_each_asset_once(tmp_path):
    project = photo_city(tmp_path)
    project.edit("models = []", 'models = "rls-hog"')
    arguments = command(project, "run", "--json")
    with running(*arguments, **TEXT) as first, running(*arguments, **TEXT) as second:
        (rows, log), (other_rows, other_log) = first.communicate(), second.communicate()
    assert (first.returncode, second.returncode) == (0, 0), log + other_log
    assert json.loads(rows) == json.loads(other_rows)
    made = [line.partition(":")[0] for line in (log + other_log).splitlines() if "made in" in line]
    assert sorted(made) == sorted({*made, "town-300/models/rls-hog", "report"})
    assert list(Home(project.home).tracker().versions("town-300")) == ["1"]
    assert project.run() == {}


def test_a_run_waits_for_a_notebook_and_says_which_process_it_is(tmp_path):
    project = photo_city(tmp_path)
    project.run("--until", "crimes")
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    warehouse = project.home / "warehouse.duckdb"
    with running(sys.executable, "-c", hold, warehouse, stdin=subprocess.PIPE, **TEXT) as notebook:
        notebook.stdout.readline()
        assert project.run("--until", "crimes") == {}
        project.edit("radii_ft", 'crimes.offences = { theft = "theft" }\nradii_ft')
        with running(*command(project, "run", "--until", "crimes"), **TEXT) as run:
            assert f"PID {notebook.pid}" in run.stderr.readline()
            notebook.communicate("\n")
            assert run.wait(60) == 0


def test_a_run_beside_the_daemon_and_a_killed_one_do_not_block_its_queue(tmp_path):
    project = photo_city(tmp_path)
    project.edit("models = []", ENDLESS)
    project.add("[retraining]\nwatch_interval_s = 2")
    urls = with_ports(project)
    with serving(project, urls), project.instance() as instance:
        with running(*command(project, "run")) as run:
            wait_until_making(project, "town-300/models/streetnet", run)
            run.kill()
        (killed,) = instance.get_runs()
        wait_for(lambda: instance.get_run_by_id(killed.run_id).is_failure, "the sensor")
        project.edit("600", "12")
        shutil.copy("crimes.csv", "crimes-again.csv")
        wait_for(lambda: len(instance.get_runs()) == 2, "a run of the daemon's")
        project.run()
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()), "both runs")
        failed = [r.run_id for r in instance.get_runs() if r.status != dg.DagsterRunStatus.SUCCESS]
    assert failed == [killed.run_id]
    assert project.run() == {}


@pytest.mark.parametrize("free_kb", [0, 2000])
def test_a_full_disk_is_named_and_the_champion_still_ranks(tmp_path, free_kb):
    """The home is on a small disk in memory, which only this test's own processes can see."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("this machine allows no private mounts")
    project = photo_city(tmp_path)
    project.edit("models = []", 'models = "rls-hog"')
    project.run()
    before = project("rank", "photos/0.jpg", "--json").json
    project.edit('"rls-hog"', '"rls-hog"\nrls-hog.image_px = 128')
    (small := Project(tmp_path / "disk")).folder.mkdir()

    def line(*arguments):
        return shlex.join(map(str, [*command(project, *arguments), "--home", small.home]))

    script = f"""mount -t tmpfs -o size=64m tmpfs disk && cp -a home disk/ || exit
        head -c {free_kb}k /dev/zero > disk/spare; cat /dev/zero > disk/filler; rm disk/spare
        {line("run")} 2> full.txt
        {line("rank", "photos/0.jpg", "--json")} > ranked.json
        rm disk/filler; {line("run")}"""
    assert subprocess.run([*private, "sh", "-c", script]).returncode == 0
    messages = (tmp_path / "full.txt").read_text()
    assert "is full" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    assert json.loads((tmp_path / "ranked.json").read_text()) == before
