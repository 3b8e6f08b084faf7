"""The one evaluator: every model meets the same folds and the same measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.geometry import cell_keys
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.evaluation.cells import Cells
from streetnet_platform.evaluation.intervals import skill_and_gain
from streetnet_platform.evaluation.link import link_p_value
from streetnet_platform.evaluation.metrics import ranking_metrics
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.evaluation.scores import RankingMeasures, Skill
from streetnet_platform.evaluation.splits import Fold, Splitter, refuse_leakage
from streetnet_platform.ranking.ranker import MIX, Ranker, Task, Views
from streetnet_platform.ranking.training.curves import Curves

# The blind twin's answer is the mean of the model's, over this many of its training images.
TWIN_IMAGES = 10_000


@dataclass(frozen=True)
class Predictions:
    """Answers for the images `rows`, from the model, its blind twin and the city prior."""

    rows: Ints
    model: Floats
    twin: Floats
    prior: Floats
    # For a model that pools a place's views: its answers when shown each photo on its own.
    one_view: Predictions | None = None
    # Which fold each row was tested in, where several are pooled.
    fold: Ints | None = None

    @classmethod
    def of(cls, rows: Ints, answers: Floats, on_training: Floats, targets: Floats) -> Predictions:
        """`on_training` and `targets` are the answers and the labels of the training images."""
        twin, prior = on_training.mean(axis=0), targets.mean(axis=0)
        return cls(rows, answers, np.tile(twin, (len(rows), 1)), np.tile(prior, (len(rows), 1)))

    @classmethod
    def pooled(cls, folds: Sequence[Predictions]) -> Predictions:
        parts = zip(*((f.rows, f.model, f.twin, f.prior) for f in folds), strict=True)
        rows, model, twin, prior = map(np.concatenate, parts)
        alone = [fold.one_view for fold in folds if fold.one_view]
        fold = np.repeat(np.arange(len(folds)), [len(each.rows) for each in folds])
        one_view = cls.pooled(alone) if alone else None
        return cls(rows, model, twin, prior, one_view, fold if len(folds) > 1 else None)


# What comes of one fold: its answers and training curves, or why there are none.
Fitted = tuple[Predictions, Curves] | NotRunError


def predict(ranker: Ranker, rows: Ints, test: Views, train: Views, counts: Ints) -> Predictions:
    """The answers for `test`, of a ranker that was fitted on `train` and `counts`."""

    sample = train.take(train.sample(TWIN_IMAGES))

    def answers(pooling: bool) -> Predictions:
        shown = (views if pooling else views.one_by_one() for views in (test, sample))
        on_test, on_training = (_answers(ranker, views, counts.shape[1]) for views in shown)
        return Predictions.of(rows, on_test, on_training, ranker.task.targets(counts))

    alone = answers(pooling=False)
    return replace(answers(pooling=True), one_view=alone) if ranker.pools_views else alone


def _answers(ranker: Ranker, views: Views, n_types: int) -> Floats:
    """A model that reads photos is not told where they are, as `rank` could not tell it either."""
    shown = views if views.stored_features is None else views.without_positions()
    shares = np.asarray(ranker.predict(shown), float)
    name = getattr(ranker, "name", type(ranker).__name__)
    if shares.shape != (wanted := (len(views), n_types)):
        raise InputError(f"{name} must predict an array of shape {wanted}, and not {shares.shape}.")
    if ranker.task != MIX and not np.isfinite(shares).all():
        raise InputError(f"{name} must predict counts with no NaN.")
    if ranker.task == MIX and not (
        (shares >= 0).all() and np.allclose(shares.sum(axis=1), 1, atol=1e-3)
    ):
        raise InputError(
            f"{name} must predict shares that sum to one, as `as_shares` makes them, and no NaN. "
            "A model that reads photos is given no positions when it predicts."
        )
    return shares


@dataclass(frozen=True)
class Evaluator:
    """Labelled images, and how they are split."""

    views: Views
    counts: Ints
    splitter: Splitter
    # What answers are scored against, where that is not `counts`.
    later_counts: Ints | None = None
    types: Sequence[str] = ()
    task: Task = MIX

    def fit(self, create: Callable[[], Ranker], split: str, train: Ints) -> Ranker:
        """A model that has seen, for tuning too, nothing but the rows `train`."""
        validation = self.splitter.validation(split, train)
        return create().fit(self.views.take(train), self.counts[train], validation)

    def predict(self, ranker: Ranker, fold: Fold) -> Predictions:
        test, train = self.views.take(fold.test), self.views.take(fold.train)
        return predict(ranker, fold.test, test, train, self.counts[fold.train])

    def try_fold(self, create: Callable[[], Ranker], split: str, fold: Fold) -> Fitted:
        refuse_leakage(self.splitter, split, fold)
        try:
            ranker = self.fit(create, split, fold.train)
            return self.predict(ranker, fold), ranker.curves
        except NotRunError as reason:
            return reason

    def build_cells(self, predictions: Predictions) -> Cells:
        """Pool the rows of `predictions` into grid cells that each lie within one spatial fold."""
        rows, fold = predictions.rows, predictions.fold
        district = self.splitter.districts[rows] if fold is None else fold
        return Cells.of(self.splitter.xy_m[rows], district, self.splitter.radius_m)

    def score(self, predictions: Predictions, test_link: bool = False) -> RankingMeasures:
        """`test_link` adds `p_value_alone`, for single photos of places that were never seen."""
        counts = self.counts if self.later_counts is None else self.later_counts
        labels, xy_m = (
            self.task.targets(counts[predictions.rows]),
            self.splitter.xy_m[predictions.rows],
        )
        radius_m, cells = self.splitter.radius_m, self.build_cells(predictions)

        def skill(answers: Predictions) -> tuple[Skill, Contributions | None]:
            return skill_and_gain(labels, answers.model, answers.twin, answers.prior, cells)

        alone = predictions.one_view or predictions
        p_value = link_p_value(cells, labels, alone.model - alone.twin) if test_link else None
        figures, parts = skill(predictions)
        rmse = np.sqrt(((predictions.model - labels) ** 2).mean(axis=0))
        ranked = ranking_metrics(labels, predictions.model) if self.task == MIX else {}
        return RankingMeasures(
            contributions=parts,
            n_test=len(labels),
            n_blocks=len(np.unique(cell_keys(xy_m - xy_m.min(axis=0), 2 * radius_m))),
            p_value_alone=p_value,
            rmse_by_type=dict(zip(self.types, rmse, strict=False)),
            one_view=skill(alone)[0] if predictions.one_view else None,
        ).replace(**dict(figures), **ranked)
