"""Files reach the disk before the commit that lists them, and damage to them is detected."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from streetnet_platform.common.files import atomic_write, file_digest
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import STAMP, Build, Outcome, Services, Stage, Step
from streetnet_platform.settings.project import Settings
from streetnet_platform.tracking.store import LocalStore


@pytest.fixture
def disk_events(monkeypatch):
    """Record ("sync", inode) for each fsync, and ("rename", target) for each rename."""
    events, replace = [], Path.replace

    def record_rename(source, target):
        events.append(("rename", target))
        return replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda fd: events.append(("sync", os.fstat(fd).st_ino)))
    monkeypatch.setattr(Path, "replace", record_rename)
    return events


def get_sync_event(path):
    return "sync", path.stat().st_ino


def assert_in_order(events, *expected_events):
    remaining_events = iter(events)
    for expected_event in expected_events:
        assert expected_event in remaining_events


def write_outputs(build):
    (build.out / "staged").write_text("staged contents")
    (build.folder / "kept").write_text("kept contents")
    return Outcome("written", kept_files=["kept"])


def create_build(home_directory="home"):
    services = Services.at(Home.at(Path(home_directory)), Settings())
    return Build(Step("city/asset", "", Stage.CRIMES, write_outputs), services)


def test_atomic_write_syncs_contents_then_renames_then_syncs_the_directory(disk_events, tmp_path):
    with atomic_write(target := tmp_path / "new" / "model") as temporary:
        temporary.mkdir()
        (temporary / "weights").write_text("contents")
    assert disk_events == [
        *map(get_sync_event, (tmp_path, target / "weights", target)),
        ("rename", target),
        get_sync_event(target.parent),
    ]


@pytest.mark.parametrize("name", ["staged", "kept"])
def test_a_commit_syncs_each_file_before_the_stamp(disk_events, name):
    (build := create_build()).ensure()
    assert_in_order(
        disk_events,
        get_sync_event(build.folder.parent),
        get_sync_event(build.folder / name),
        get_sync_event(build.folder / STAMP),
        ("rename", build.out / STAMP),
        ("rename", build.folder / "staged"),
        get_sync_event(build.folder),
        ("rename", build.folder / STAMP),
        get_sync_event(build.folder),
    )


def test_a_logged_model_is_synced_with_its_parent_directories(disk_events, tmp_path):
    store = LocalStore(tmp_path)
    (model_directory := store.artifacts / "town" / "models" / "m-1").mkdir(parents=True)
    store.database.touch()
    (weights := model_directory / "weights").touch()
    store.sync_model("m-1")
    assert_in_order(disk_events, *map(get_sync_event, (weights, *weights.parents[:5])))


@pytest.mark.parametrize("name", ["staged", "kept"])
def test_damage_that_keeps_size_and_mtime_is_detected_and_repaired(name):
    (build := create_build()).ensure()
    status = (path := build.folder / name).stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the clock may advance in 4 ms steps
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not create_build().is_current()
    create_build().ensure()
    assert path.read_text() == f"{name} contents"


def test_outputs_are_hashed_again_only_once_after_a_copy():
    create_build().ensure()
    shutil.copytree("home", "copy")
    with patch("streetnet_platform.pipeline.digest_cache.file_digest", wraps=file_digest) as spy:
        for home_directory, expected_hash_count in [("home", 0), ("copy", 2), ("copy", 0)]:
            spy.reset_mock()
            assert create_build(home_directory).is_current()
            assert spy.call_count == expected_hash_count
