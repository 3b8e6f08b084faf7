import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from streetnet_platform.features.tags import TagTopics, split_tags
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.multimodal.fusion import locality
from streetnet_platform.geolocation.multimodal.tfidf import TfIdf


@pytest.mark.parametrize(
    "text",
    [
        "sao paulo 東京",
        "São, Paulo,東京",
        "#SAO #paulo #東京",
        "sao; paulo;; 東京 geo:lat=-23.5",
        "“Sao”  paulo! 東京 sao",
    ],
)
def test_tags_as_people_type_them(text):
    assert split_tags(text) == ["sao", "paulo", "東京"]


def documents(rng, count=300):
    theme = rng.integers(3, size=count)
    return theme, [sorted({f"{t}w{n}" for n in rng.integers(12, size=4)}) for t in theme]


def test_plsa_finds_planted_topics_and_folds_in_new_rows():
    theme, lists = documents(np.random.default_rng(0))
    topics = TagTopics(3).number(lists)
    mix = topics.fit(topics.terms(lists[:200])).transform(topics.terms(lists[200:]))
    assert mix.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert topics.word_chances_.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert len(set(zip(theme[200:], mix.argmax(axis=1), strict=True))) == 3
    assert mix.max(axis=1).min() > 0.9
    assert topics.transform(topics.terms([["unheard"]])) == pytest.approx(1 / 3)


def test_the_baseline_equals_scikit_learns_tf_idf():
    rng = np.random.default_rng(0)
    lists = [[*tags, f"rare{n % 70}"] for n, tags in enumerate(documents(rng)[1])]
    lists[-1].append("onlyasked")
    terms = TagTopics().number(lists).terms(lists)
    entries = Entries({"tags": np.ones(300, bool)}, {"tags": np.ones((300, 2))}, terms)
    locator = TfIdf().index(entries.take(slice(250)), rng.random((250, 2)), np.arange(250))
    theirs = TfidfVectorizer(analyzer=list).fit(lists[:250])
    expected = (theirs.transform(lists[250:]) @ theirs.transform(lists[:250]).T).toarray()
    np.testing.assert_allclose(
        locator.similarity(entries.take(slice(250, None))), expected, atol=1e-6
    )


def test_a_tag_counts_by_how_near_its_different_users_are():
    rng = np.random.default_rng(0)
    positions, groups = rng.uniform(-60, 60, (300, 2)), np.arange(300)
    positions[:20], positions[40:60], groups[40:60] = (48.9, 2.3), (10, 10), 40
    terms = np.repeat([0, 1, 2, -1], [20, 20, 20, 240])[:, None]
    paris, sunset, own_album = locality(terms, positions, groups, [25, 750])
    assert paris > 0.9 > own_album == pytest.approx(0.3)
    assert sunset < 0.05
