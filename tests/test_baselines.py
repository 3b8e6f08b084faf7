"""Every model in the registry, on pictures whose district decides the mix of crime."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from scipy.optimize import check_grad
from sklearn.linear_model import Ridge
from support import degrees

from streetnet_platform.demo.districts import DISTRICTS
from streetnet_platform.demo.fronts import paint_front
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.features.extractor import describe
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.imagery.photos import encode_jpeg
from streetnet_platform.ranking.evaluator import Evaluator
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.kernels import similarity, whitening
from streetnet_platform.ranking.models.least_squares import ridge_path
from streetnet_platform.ranking.models.svm import _pair_loss
from streetnet_platform.ranking.ranker import Views, as_shares
from streetnet_platform.ranking.saved import RankerCard, SavedRanker
from streetnet_platform.settings.catalogue import RANKERS
from streetnet_platform.settings.ranking import RankingSettings

RNG = np.random.default_rng(0)
KINDS = np.repeat(RNG.choice(["downtown", "suburb"], 80), 2)
COUNTS = np.array([RNG.multinomial(200, as_shares(np.array(DISTRICTS[k].mix))) for k in KINDS])
XY_M = np.repeat(RNG.uniform(0, 3000, (80, 2)), 2, axis=0)


@cache
def pictures():
    return [encode_jpeg(paint_front(kind, 128, seed)) for seed, kind in enumerate(KINDS)]


@pytest.fixture(scope="module")
def ranking(tmp_path_factory):
    """Untrained weights of the real layouts are enough to tell two districts apart."""
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    torch.save(timm.create_model("test_convnext").state_dict(), folder / "backbone.pth")
    state = torchvision.models.alexnet().state_dict()
    for tensor in state.values():
        torch.nn.init.kaiming_normal_(tensor) if tensor.ndim > 1 else tensor.zero_()
    torch.save(state, folder / "alexnet.pth")
    return RankingSettings(
        streetnet={"max_steps": 72, "image_px": 32},
        streetnet_plus={"backbone": "test_convnext", "weights": folder / "backbone.pth"},
        streetnet_area={"features": "hog"},
        geoprior_codes={
            "backbone": "test_convnext",
            "weights": folder / "backbone.pth",
            "atoms": [32, 16],
            "non_zeros": 3,
        },
        rsvm_sift={"image_px": 128, "words": 32, "loss": "logistic"},
        rls_sift={"image_px": 128, "words": 32},
        alexnet={
            "weights": folder / "alexnet.pth",
            "image_px": 64,
            "max_steps": 48,
            "learning_rate": 3e-4,
        },
    )


def fitted(model, options):
    feature = options.feature()
    features = FeatureRows.of(describe(feature, pictures())) if feature else None
    views = Views(np.arange(160) // 2, **degrees(XY_M), stored_features=features)
    evaluator = Evaluator(views, COUNTS, Splitter(XY_M, views.place, 20, seed=0))
    fold = evaluator.splitter.folds("spatial")[0]
    ranker = evaluator.fit(lambda: create_ranker(model, options, 0), "spatial", fold.train)
    return evaluator, fold, ranker


# The other two fine-tuned networks share AlexNet's code, and their loaders have their own tests.
# So does the model that reads roads.
@pytest.mark.parametrize("model", sorted(RANKERS.keys() - {"vgg16", "placesnet", "roads"}))
def test_it_learns_gives_shares_and_survives_saving(model, ranking):
    evaluator, fold, ranker = fitted(model, ranking.options(model))
    answers = evaluator.predict(ranker, fold)
    assert answers.model.min() >= 0
    assert answers.model.sum(axis=1) == pytest.approx(1)
    sees = ranking.options(model).feature() is not None
    assert (evaluator.score(answers).gain > 0.25) == sees
    about = {"dataset": "", "synthetic": True, "types": [], "city_shares": [], "stored_px": 128}
    card = RankerCard(model=model, options=ranker.options.model_dump(), seed=0, **about)
    SavedRanker(ranker, card).save(Path())
    again = SavedRanker.load(Path()).ranker.predict(evaluator.views.take(fold.test))
    assert again == pytest.approx(answers.model, abs=1e-6)


def test_fine_tuning_everything_moves_the_first_layer(ranking):
    options = ranking.alexnet.model_copy(
        update={"fine_tune": "all", "max_steps": 1, "batch_size": 4}
    )
    first = next(fitted("alexnet", options)[2].network.parameters())
    assert first.shape == (64, 3, 11, 11)
    assert not torch.equal(first, torch.load(options.weights)["features.0.weight"])


def test_pooled_views_share_an_answer_and_are_also_scored_alone(ranking):
    evaluator, fold, ranker = fitted("streetnet-plus", ranking.streetnet_plus)
    answers = evaluator.predict(ranker, fold)
    assert (answers.model[::2] == answers.model[1::2]).all()
    assert (answers.one_view.model[::2] != answers.one_view.model[1::2]).any()
    scores = evaluator.score(answers)
    assert 0 < scores.one_view.gain < scores.gain


def test_the_sift_vocabulary_never_sees_test_images(ranking):
    evaluator, fold, ranker = fitted("rls-sift", ranking.rls_sift)
    evaluator.views.features.parts[0][fold.test] = 255
    again = evaluator.fit(
        lambda: create_ranker("rls-sift", ranking.rls_sift, 0), "spatial", fold.train
    )
    assert again.vocabulary_ == pytest.approx(ranker.vocabulary_)


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
def test_ridge_equals_scikit_learns(shape):
    vectors, targets = RNG.normal(size=shape), RNG.normal(size=(shape[0], 2))
    importance = RNG.dirichlet(np.ones(shape[0]))
    ((weights, offset),) = ridge_path(vectors, targets, [0.1], importance)
    variance = np.trace(np.cov(vectors.T, aweights=importance, bias=True))
    expected = Ridge(0.1 * variance).fit(vectors, targets, importance)
    assert vectors @ weights + offset == pytest.approx(expected.predict(vectors))


def test_the_kernel_is_exact_on_its_landmarks():
    landmarks = RNG.normal(size=(40, 6))
    kernel = similarity(landmarks, landmarks)
    coordinates = kernel @ whitening(landmarks)
    assert coordinates @ coordinates.T == pytest.approx(kernel, abs=1e-3)


@pytest.mark.parametrize(("logistic", "at_zero"), [(False, 1), (True, np.log(2))])
def test_the_pair_loss_and_its_gradient(logistic, at_zero):
    counts = np.array([[5, 2, 2, 0]])  # five pairs with an order

    def loss(scores):
        return _pair_loss(scores[None], counts, logistic)

    assert loss(np.zeros(4))[0] == pytest.approx(5 * at_zero)
    assert check_grad(lambda s: loss(s)[0], lambda s: loss(s)[1][0], RNG.normal(size=4)) < 1e-5
