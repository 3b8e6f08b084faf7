"""What do photos add to something else that is known of a place?

Each spatial fold fits two stacked models. The baseline combines the constant with a model of the
other knowledge. The combined model also has `streetnet-area`, and a regression of the baseline's
residuals on the same views. Either can therefore fall back to the constant, and the combined model
to the photos alone or to the baseline.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.link import link_p_value
from streetnet_platform.evaluation.scores import RankingMeasures
from streetnet_platform.ranking.evaluator import Evaluator, Predictions
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.area import StreetNetArea, importance
from streetnet_platform.ranking.models.stacking import Stacker

# A model of what is known without photos. It returns its predictions for the stacker's rows.
Base = Callable[[Stacker], Floats]


def known_everywhere(covariates: Floats, start: Floats | None = None) -> Base:
    """Return a ridge regression on `covariates`, which corrects `start` if that is given."""

    def predict(stacker: Stacker) -> Floats:
        rows = stacker.rows
        return stacker.predict_ridge(covariates[rows], None if start is None else start[rows])

    return predict


def nearby_records(evaluator: Evaluator) -> Base:
    """Training rows get their neighbours' labels from beyond a buffer too, as test rows do."""

    def answers(train: Ints, test: Ints) -> Floats:
        ranker = create_ranker("nearby-labels", None, task=evaluator.task)
        ranker.fit(evaluator.views.take(train), evaluator.counts[train], ())
        return ranker.predict(evaluator.views.take(test))

    return lambda stacker: stacker.predict_out_of_fold(answers)


def added_by_photos(
    evaluator: Evaluator, bases: Mapping[str, Base], seed: int
) -> dict[str, RankingMeasures]:
    """Per base: `skill` is with the photos, and `gain` is the part of it that they added."""
    folds, photo_terms, task = defaultdict(list), defaultdict(list), evaluator.task
    for fold in evaluator.splitter.folds("spatial"):
        validation = evaluator.splitter.validation("spatial", fold.train)
        stacker = Stacker(fold, validation, task.targets(evaluator.counts[fold.train]))
        area, views = create_ranker(StreetNetArea, None, seed), evaluator.views.take(fold.train)
        assert isinstance(area, StreetNetArea)
        embeddings = np.vstack(
            [area.learn_vectors(views), area.vectors(evaluator.views.take(fold.test))]
        )
        sample_weight, constant = importance(views), stacker.predict_constant()
        photos_only = stacker.predict_ridge(embeddings, sample_weight=sample_weight)
        test = slice(len(fold.train), None)
        for name, base in bases.items():
            candidates = np.stack([constant, base(stacker)])
            baseline = np.tensordot(stacker.fit_weights(candidates), candidates, 1)
            corrected = stacker.predict_ridge(embeddings, baseline, sample_weight)
            candidates = np.stack([photos_only, corrected, baseline, constant])
            weights = stacker.fit_weights(candidates)
            combined = np.tensordot(weights, candidates, 1)
            photo_term = weights[0] * (photos_only - constant) + weights[1] * (corrected - baseline)
            photo_terms[name].append(photo_term[test])
            model, twin, prior = (
                task.answers(predictions[test]) for predictions in (combined, baseline, constant)
            )
            folds[name].append(Predictions(fold.test, model, twin, prior))
    return {
        name: _score_increment(evaluator, Predictions.pooled(folds[name]), np.vstack(terms))
        for name, terms in photo_terms.items()
    }


def _score_increment(
    evaluator: Evaluator, predictions: Predictions, photo_term: Floats
) -> RankingMeasures:
    """Score the combined model in `predictions.model` against the baseline in `predictions.twin`.

    A baseline that validated well can still lose to the constant on the test folds. The constant
    then replaces it, which can only lower the gain, so that the gain never exceeds the skill.

    The p-value is for the association of the baseline's residuals with `photo_term`, the part of
    the combined model that depends on the photos, so reweighting the baseline is no evidence.
    Photos that only identify the location can predict those residuals by interpolating other
    places' labels, so the term must be associated with the labels as well.
    """
    targets = evaluator.task.targets(evaluator.counts[predictions.rows])
    baseline_error, constant_error = (
        np.linalg.norm(rival - targets) for rival in (predictions.twin, predictions.prior)
    )
    if baseline_error > constant_error:
        predictions = replace(predictions, twin=predictions.prior)
    cells = evaluator.build_cells(predictions)
    responses = (targets - predictions.twin, targets)
    p_value = max(link_p_value(cells, response, photo_term) for response in responses)
    return evaluator.score(predictions).replace(p_value_alone=p_value)
