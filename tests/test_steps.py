import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

from streetnet_platform.common.files import write_json
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Build, Outcome, Services, Stage, Step
from streetnet_platform.pipeline.warehouse import Warehouse
from streetnet_platform.settings.project import Settings


def copying(problem=None):
    def build(build):
        for name in "ab":
            (build.out / name).write_text(Path("source").read_text())
        return Outcome("copied", problems={"check": problem})

    return Step("copy", "", Stage.CRIMES, build, sources=lambda: [Path("source")])


def attempt(step):
    return Build(step, Services.at(Home.at(), Settings()))


def make(step, source):
    Path("source").write_text(source)
    with (build := attempt(step)).locked():
        build.run()
    return build.folder


def test_a_step_is_stale_when_its_source_settings_or_files_change():
    folder = make(copying(), "one")
    Path("source").write_text("one")
    assert attempt(copying()).is_current()
    assert not attempt(replace(copying(), settings=1)).is_current()
    assert not attempt(replace(copying(), methods=["crimes"])).is_current()
    (folder / "a").write_text("odd")
    assert not attempt(copying()).is_current()
    make(copying(), "one")
    Path("source").write_text("three")
    assert not attempt(copying()).is_current()


def test_a_failed_check_keeps_the_last_good_files_and_stays_stale():
    folder = make(copying(), "good")
    make(copying(problem="wrong"), "bad")
    assert (folder / "a").read_text() == "good"
    assert not attempt(copying()).is_current()


def test_a_commit_that_is_cut_short_is_finished_by_the_next_run():
    folder = make(copying(), "old")
    rename = Path.replace

    def dying(path, target):
        if path.name == "b":
            raise KeyboardInterrupt
        return rename(path, target)

    with patch.object(Path, "replace", dying), pytest.raises(KeyboardInterrupt):
        make(copying(), "newer")
    assert not attempt(copying()).is_current()
    with (build := attempt(copying())).locked():
        assert build.is_current()
    assert [(folder / name).read_text() for name in "ab"] == ["newer", "newer"]


def test_a_home_from_a_newer_release_is_refused():
    write_json(Home.at().marker, {"format": 99})
    with pytest.raises(InputError, match="format version 99"):
        Home.at()


def test_the_warehouse_waits_for_another_process_and_then_names_it(tmp_path):
    pd.DataFrame({"n": [1]}).to_parquet("t.parquet")
    hold = "import duckdb, time; d = duckdb.connect('w.duckdb'); print(); input(); time.sleep(0.5)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=f"PID {holder.pid}"):
            Warehouse(tmp_path / "w.duckdb", lock_wait_s=0.3).replace_tables("x", {})
        assert Warehouse(tmp_path / "w.duckdb").has_table(
            "x", "t"
        )  # a notebook stops only a change
        holder.stdin.write(b"\n")
        holder.stdin.flush()
        Warehouse(tmp_path / "w.duckdb").replace_tables("x", {"t": Path("t.parquet")})
    assert Warehouse(tmp_path / "w.duckdb").has_table("x", "t")
