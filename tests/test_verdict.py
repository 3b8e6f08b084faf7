"""When the platform says that the photo helps. `benchmarks/verdict.py` runs many more towns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import photo_city, ranking_score

from benchmarks.towns import TownKind
from streetnet_platform.evaluation.verdict import with_verdicts


@pytest.mark.parametrize("kind", [TownKind(2000), TownKind(2000, telling=True)], ids=str)
def test_unrelated_trends_are_no_link_and_the_intervals_allow_for_them(kind):
    towns = [kind.scores(seed) for seed in range(16)]
    gains = np.array([[town[f"gain{end}"] for end in ("_low", "", "_high")] for town in towns])
    assert gains[:, 1].max() > 0.1  # there is something to be misled by
    assert sum(town["photo_helps"] for town in towns) <= 1
    assert ((gains[:, 0] <= gains[:, 1].mean()) & (gains[:, 1].mean() <= gains[:, 2])).sum() >= 14


def test_a_real_link_is_found():
    assert sum(TownKind(500, linked=True).scores(seed)["photo_helps"] for seed in range(10)) >= 6


def row(p_value, gain=0.2, **more):
    return ranking_score(p_value_alone=p_value, gain=gain, **more)


def helped(*rows):
    return [each.photo_helps for each in with_verdicts(rows)]


def test_the_best_of_several_models_needs_more_evidence():
    assert helped(row(0.02)) == [True]
    assert helped(row(0.02), row(0.5)) == [False, False]
    assert helped(row(0.02), row(0.001), row(None, uses_photo=False)) == [True, True, None]


def test_a_claim_needs_a_gain_from_a_single_photo():
    assert helped(row(0.001, gain=-0.1), row(0.001, one_view={"gain": 0.001})) == [False, False]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_allowing_for_other_models_keeps_the_order_and_never_lowers_a_p_value(p_values):
    adjusted = np.array([each.p_value for each in with_verdicts(list(map(row, p_values)))])
    assert (adjusted >= p_values).all()
    assert (np.diff(adjusted[np.argsort(p_values, kind="stable")]) >= 0).all()


@pytest.mark.parametrize("helps", [True, False])
def test_every_screen_gives_the_same_verdict(tmp_path, helps):
    project = photo_city(tmp_path, striped=helps)
    project.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    made = project.run()
    rows = {r["model"]: r for r in project("results", "--json").json if r["split"] == "spatial"}
    assert [each["photo_helps"] for each in rows.values()] == [None, None, helps]
    assert rows["city-prior"]["p_value"] is None
    assert made["town-300/champion"]["photo_helps"] == helps
    assert project("rank", "photos/0.jpg", "--json").json[0]["photo_helps"] == helps
    report = (project.asset("report") / "report.html").read_text()
    for page in (project("results").out, made["leaderboard"]["leaderboard"], report):
        assert ("The photo helps" in page, "not shown to help" in page) == (helps, not helps)
    for model in ("city-prior", "nearby-labels"):
        page = made[f"town-300/models/{model}"]
        assert "gain" not in page
        assert "help" not in page["scores"] + page["summary"]
