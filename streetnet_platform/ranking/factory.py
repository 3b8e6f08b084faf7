"""Makes a ranker of a built-in name, of a user's `Ranker`, or of any scikit-learn regressor."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.plugins import error_in_plugin
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.ranker import MIX, Ranker, Runtime, Task, Views
from streetnet_platform.ranking.vectors import VectorRanker
from streetnet_platform.settings.catalogue import RANKERS


def create_ranker(
    model: object, options: Any, seed: int = 0, runtime: Runtime | None = None, task: Task = MIX
) -> Ranker:
    """`model` is a name, a class, a function that makes a model, or a model to copy."""
    target = RANKERS.load(model) if isinstance(model, str) else model
    made = _made(target, getattr(options, "parameters", {}), str(model))
    ranker = made if isinstance(made, Ranker) else Regressor(made, str(model))
    ranker.options, ranker.seed, ranker.runtime = options, seed, runtime or Runtime()
    ranker.curves, ranker.task = {}, task
    if task != MIX and not ranker.follows_task:
        raise NotRunError("it gives only the mix of types")
    return ranker


def _made(target: Any, parameters: Mapping[str, Any], name: str) -> Any:
    """As in scikit-learn, `step__parameter` reaches into a pipeline."""
    is_model = not inspect.isclass(target) and (hasattr(target, "fit") or not callable(target))
    later = {key: value for key, value in parameters.items() if is_model or "__" in key}
    first = {key: value for key, value in parameters.items() if key not in later}
    try:
        if not is_model:
            inspect.signature(target).bind(**first)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be made from its table in the settings: {error}."
        ) from None
    made = deepcopy(target) if is_model else target(**first)
    try:
        return made.set_params(**later) if later else made
    except (ValueError, AttributeError) as error:
        raise InputError(f"{name} does not take its table in the settings: {error}") from None


class Regressor(VectorRanker):
    """Regresses the labels on the features, or on the position where it reads no photo."""

    follows_task = True

    def __init__(self, estimator: Any, name: str) -> None:
        learns = isinstance(estimator, BaseEstimator) and hasattr(estimator, "predict")
        if not learns or is_classifier(estimator):
            raise InputError(f"{name} is neither a scikit-learn regressor nor a Ranker.")
        self.estimator, self.name = estimator, name

    def vectors(self, views: Views) -> Floats:
        if views.stored_features is None:
            return np.column_stack([views.latitude, views.longitude])
        return super().vectors(views).reshape(len(views), -1).astype(np.float32, copy=False)

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        vectors = self.learn_vectors(views)
        with self._named_errors():
            estimator = clone(self.estimator)
            for key, value in estimator.get_params().items():
                if key.endswith("random_state") and value is None:
                    estimator.set_params(**{key: self.seed})
            if not get_tags(estimator).target_tags.multi_output:
                estimator = MultiOutputRegressor(estimator)
            estimator.fit(vectors, self.task.targets(counts))
        self.regressor_ = estimator
        return self

    def predict(self, views: Views) -> Floats:
        vectors = self.vectors(views)
        with self._named_errors():
            return self.task.answers(np.reshape(self.regressor_.predict(vectors), (len(views), -1)))

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        """scikit-learn refuses a bad parameter, or data that it cannot take, with these."""
        try:
            yield
        except (ValueError, TypeError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise error_in_plugin(error) or InputError(f"{self.name}: {cause}") from error
