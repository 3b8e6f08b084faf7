"""Does a model beat last year's counts? Learn from one period, and score on the next."""

from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.experiments.studies.runner import StudyRunner
from streetnet_platform.labels.label_set import Labeller
from streetnet_platform.labels.periods import format_day
from streetnet_platform.ranking.evaluator import Predictions
from streetnet_platform.ranking.ranker import as_shares
from streetnet_platform.settings.project import Dataset


def score_later_period(
    runner: StudyRunner, dataset: Dataset, labeller: Labeller
) -> list[RankingScore]:
    """The folds are spatial too: a model scored where it trained could recite the past counts.

    The later period is the last label window, or the later half of the records if that is shorter.
    """
    cut_us = max(labeller.latest_end_us - 2 * labeller.half_window_us, labeller.middle_us)
    earlier, later_counts = labeller.label_two_periods(dataset.radius_m, cut_us)
    variant = f"after {format_day(cut_us, dataset.city.timezone)}"

    def experiment(model: str) -> Experiment:
        return runner.experiment(dataset, earlier, model, later_counts=later_counts)

    rows = runner.score([(experiment(model), variant) for model in runner.models], "temporal")
    past = experiment("past-counts")
    with runner.tracked(past, variant, "baseline"):
        return [*rows, _past_counts(past).replace(variant=variant)]


def _past_counts(experiment: Experiment) -> RankingScore:
    """Answer each image with its own earlier label."""
    try:
        evaluator = experiment.evaluator
        folds = evaluator.splitter.folds("spatial")
    except NotRunError as reason:
        return experiment.row("temporal", reason)
    past = as_shares(evaluator.counts)
    answers = [Predictions.of(f.test, past[f.test], past[f.train], past[f.train]) for f in folds]
    return experiment.row("temporal", evaluator.score(Predictions.pooled(answers)))
