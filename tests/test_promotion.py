"""Who holds the alias, after ordinary changes and after mistakes."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from blocks import town
from hypothesis import given
from hypothesis import strategies as st
from support import Project, photo_city, streetnet

from streetnet_platform.evaluation.paired import Estimate
from streetnet_platform.experiments.promotion.contest import MARGIN, Comparison, contest, takes_over
from streetnet_platform.experiments.promotion.standing import Standing
from streetnet_platform.geolocation.folds import hold_out
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.geolocation.locators.voting import Voting
from streetnet_platform.pipeline.home import Home

pytestmark = pytest.mark.usefixtures("narrow_features")

CHAMPION = "town-300/champion"
RIGHT = 'crimes.offences = { theft = "theft", burglary = "burglary" }'
SWAPPED = 'crimes.offences = { theft = "burglary", burglary = "theft" }'


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = photo_city(tmp_path_factory.mktemp("trained"), striped=True)
    project.edit("[forecast]", f"{RIGHT}\n[forecast]")
    project.edit("models = []", 'models = "rls-hog"')
    project.add("rls-hog.image_px = 16")
    project.run()
    return project


@pytest.fixture
def project(trained, tmp_path):
    return Project(Path(shutil.copytree(trained.folder, tmp_path, dirs_exist_ok=True)))


def add_a_record(project):
    records = pd.read_csv(project.folder / "crimes.csv")
    more = records[records["kind"] == "theft"].tail(9).assign(time="2020-07-01")
    pd.concat([records, more]).to_csv(project.folder / "crimes.csv", index=False)


def holder(project, name="town-300"):
    return project("champion", name, "--json").json["champion_version"]


@pytest.mark.parametrize(
    ("lead", "conceded", "promoted"),
    [
        (Estimate(0.01, -0.4, 0.4), 0.05, True),
        (Estimate(-0.01, -0.03, 0.01), 0, True),
        (Estimate(-0.01, -0.03, 0.01), 0.03, False),
        (Estimate(-0.01, -0.4, 0.4), 0, False),
        (Estimate(-0.01), 0, False),
    ],
)
def test_the_rule(lead, conceded, promoted):
    assert takes_over(lead, conceded) == promoted


def test_small_losses_do_not_add_up_and_only_the_holder_is_scored(project):
    tracker, skills, scored = Home.at(project.home).tracker(), {"1": 0.5}, []
    (uri,) = tracker.versions("town-300").values()

    def compare(holder_uri):
        scored.append(holder_uri)
        lead = skills[version] - skills[standing.holder]
        return Comparison(0, 0, Estimate(lead, lead - 0.004, lead + 0.004))

    for number in range(1, 9):
        version = str(tracker.client.create_model_version("town-300", uri).version)
        skills[version], standing = 0.5 - 0.015 * number, Standing.of(tracker, "town-300")
        contest(standing, version, compare)
    assert 0.5 - MARGIN < skills[holder(project)] < 0.5
    assert len(scored) == 8


def test_a_correction_takes_over_from_the_model_that_learnt_the_mistake(project):
    project.edit(RIGHT, SWAPPED)
    assert project.run()[CHAMPION]["promoted"]
    project.edit(SWAPPED, RIGHT)
    decision = project.run()[CHAMPION]
    assert decision["earlier_skills"]["2"] < -1 < 0.5 < decision["audit_skill"]
    assert holder(project) == "3"


@pytest.mark.parametrize("content", [None, b"junk"])
def test_a_holder_that_cannot_be_scored_stays_until_the_user_decides(project, content):
    tracker = Home.at(project.home).tracker()
    state = tracker.files(tracker.champion_uris()["town-300"]) / "state.npz"
    state.write_bytes(content) if content else shutil.rmtree(state.parent)
    add_a_record(project)
    said = project("run")
    assert said.code == 0
    assert "cannot be compared with version 1" in said.err
    assert holder(project) == "1"
    assert project("champion", "town-300", "--use", "2", "--unpin").code == 0
    assert project.run()[CHAMPION]["champion_version"] == "2"
    assert len(tracker.versions("town-300")) == 2


def test_a_roll_back_holds_until_it_is_lifted_and_the_report_follows(project):
    add_a_record(project)
    assert project.run()[CHAMPION]["champion_version"] == "2"
    Home(project.home).tracker().client.set_registered_model_alias("town-300", "champion", "1")
    assert set(project.run()) == {CHAMPION, "report"}
    assert "rls-hog, version 1" in (project.asset("report") / "report.html").read_text()
    add_a_record(project)
    assert "version 1 was chosen by hand" in project("run").err
    assert (holder(project), project.run()) == ("1", {})
    assert "has no version 9" in project("champion", "town-300", "--use", "9").error
    project("champion", "town-300", "--unpin")
    assert project.run()[CHAMPION]["champion_version"] == "3"


def test_a_model_with_no_spatial_score_is_no_champion(project):
    project.edit("[300]", "[3000]")
    assert "there is no champion" in project.run()["town-3k/champion"]["summary"]
    assert "town-3k has no champion" in project("rank", "photos/0.jpg").error


def test_a_champion_says_when_the_settings_have_dropped_its_types(project):
    assert project("rank", "photos/0.jpg", "--json").json[0]["cautions"] == []
    project.edit(RIGHT, 'crimes.offences = { theft = "theft" }')
    for _ in ("before the next run", "after it"):
        ranked = project("rank", "photos/0.jpg", "--json")
        assert "still ranks burglary," in ranked.json[0]["cautions"][0]
        assert "out of date" in ranked.err
        project.run()
    assert "out of date" in (project.asset("report") / "report.html").read_text()


def test_one_name_means_one_city_in_a_home(project):
    other = project.folder / "other.toml"
    text = project.config.read_text()

    def with_other(*arguments):
        return streetnet(*arguments, "--config", other, "--home", project.home)

    other.write_text(text.replace(RIGHT, SWAPPED))
    for command in (["run"], ["results"], ["rank", "photos/0.jpg"], ["clean"]):
        assert f"[cities.town] belongs to {project.config}" in with_other(*command).error
    other.write_text(text.replace('"rls-hog"', '"rsvm-hog"'))
    assert with_other("run", "--until", "crimes").code == 0
    other.unlink()
    project.edit(RIGHT, SWAPPED)
    assert project("run", "--until", "crimes").code == 0


def test_a_model_refuses_other_weights_than_it_was_trained_on(project):
    def save_weights(seed):
        torch.manual_seed(seed)
        torch.save(timm.create_model("test_convnext").state_dict(), project.folder / "net.pth")

    save_weights(0)
    project.edit('"rls-hog"', '"streetnet-plus"')
    project.add(
        'streetnet-plus = { backbone = "test_convnext", weights = "net.pth", image_px = 32 }'
    )
    project.run()
    project("champion", "town-300", "--use", "2", "--unpin")
    before = project("rank", "photos/0.jpg", "--json").json
    save_weights(1)
    assert "net.pth holds other weights" in project("rank", "photos/0.jpg").error
    assert "other weights" in project.run()[CHAMPION]["decision"]
    save_weights(0)
    assert project("rank", "photos/0.jpg", "--json").json == before


@given(st.sets(st.text(min_size=1), min_size=1, max_size=9), st.integers(0, 99))
def test_new_groups_move_no_other_to_the_other_side(new, seed):
    groups = [f"walk {number}" for number in range(1000)]
    held = hold_out(groups, seed)
    assert 150 < held.sum() < 250
    assert (hold_out([*new, *groups], seed)[len(new) :] == held).all()


def test_locators_are_calibrated_on_other_queries_than_tuned_them_and_gated(tmp_path, monkeypatch):
    project, name, asked = town(tmp_path), "town.locator", {}
    project.edit("features =", "keypoints = false\nfeatures =")
    project.add('locators = "retrieval"')

    def noted(method):
        def noting(self, photos, truth):
            asked[method.__name__, type(self).__name__] = set(map(tuple, truth))
            return method(self, photos, truth)

        return noting

    monkeypatch.setattr(Voting, "tune", noted(Voting.tune))
    monkeypatch.setattr(Locator, "_calibration", noted(Locator._calibration))
    project.run()
    assert asked["tune", "Retrieval"].isdisjoint(asked["_calibration", "Retrieval"])

    listing = pd.read_csv("photos/photos.csv")
    training = ~hold_out(listing["walk"].astype(str), 0)
    shuffled = listing.copy()
    shuffled.loc[training, "latitude"] = listing["latitude"][training].to_numpy()[::-1]
    shuffled.to_csv("photos/photos.csv", index=False)
    assert not project.run()["galleries/town/default"]["promoted"]
    assert "Version 1 of town.locator" in (project.asset("report") / "report.html").read_text()
    listing.assign(credit="me").to_csv("photos/photos.csv", index=False)
    project.run()
    assert holder(project, name) == "3"
