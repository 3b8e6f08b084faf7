"""`python -m benchmarks.fold_seeds CONFIG HOME MODEL[:counts]...`: scores over five fold seeds.

The name `photos-add` in place of a model gives what photos add to each base.
It reads the labels and features that `streetnet run` left in the home, and writes nothing.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from streetnet_platform.crimes.coverage.inference import read_coverage
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.evaluation.verdict import with_verdicts
from streetnet_platform.experiments.added import score_increments
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.experiments.results import ADDED
from streetnet_platform.labels.label_set import Labeller, LabelSet
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.evaluator import Predictions
from streetnet_platform.ranking.ranker import COUNTS, MIX
from streetnet_platform.settings.project import load_settings
from streetnet_platform.settings.ranking import AREA

SHOWN = ["skill", "gain", "gain_low", "gain_high", "p_value_alone"]


def spatial_scores(experiment: Experiment) -> dict:
    evaluator = experiment.evaluator
    answers = [
        evaluator.predict(evaluator.fit(experiment.create(), "spatial", fold.train), fold)
        for fold in evaluator.splitter.folds("spatial")
    ]
    scores = evaluator.score(Predictions.pooled(answers), test_link=True)
    alone = scores.one_view or scores
    return {name: getattr(scores, name) for name in SHOWN} | {"one_view_gain": alone.gain}


def compute_added_scores(experiment: Experiment, home: Home) -> pd.DataFrame:
    """Return a row for each measure and base, from the tables of `experiment`'s city in `home`."""
    name, city = experiment.dataset.city_name, experiment.dataset.city
    coverage = read_coverage(home.asset(f"{name}/crimes"), city)
    labeller = Labeller(home.table(f"{name}/shards"), home.table(f"{name}/crimes"), coverage, city)
    streets = home.asset(f"{name}/streets") if city.has_roads else None
    identity = {"dataset": name, "model": AREA, "split": "spatial", "mlflow_run_id": ""}
    identity |= {"radius_ft": 0, "synthetic": city.synthetic, "uses_photo": True}
    rows = [
        RankingScore(**identity, **dict(result), variant=measure, on_top_of=base)
        for measure, base, result in score_increments(
            replace(experiment, streets=streets), labeller
        )
        if not isinstance(result, NotRunError)
    ]
    table = pd.DataFrame(map(dict, with_verdicts(rows)))
    return table[["on_top_of", "variant", *SHOWN, "photo_helps"]]


def print_scores(title: str, table: pd.DataFrame) -> None:
    """Print `table`, which has a row per seed, with the mean and range of each column."""
    table = table.astype(float).reset_index(drop=True)
    summary = pd.concat([table, table.agg(["mean", "min", "max"])])
    print(f"{title}\n{summary.round(3).to_string()}\n", flush=True)


def main(config: str, home_folder: str, *models: str) -> None:
    settings, home = load_settings(Path(config)), Home.at(Path(home_folder))
    for dataset in settings.datasets():
        every, ranking = (
            LabelSet.read(home.asset(f"{dataset.name}/labels")),
            settings.ranking_of(dataset.city),
        )
        for asked in models:
            model = AREA if asked == ADDED else asked.removesuffix(":counts")
            task = COUNTS if asked.endswith(":counts") else MIX
            labels = every.for_counting() if task == COUNTS else every.where(every.labelled)
            feature = ranking.options(model).feature()
            folder = feature and home.asset(f"{dataset.city_name}/features/{feature.name}")
            seeded = (ranking.model_copy(update={"seed": seed}) for seed in range(5))
            experiments = (
                Experiment(dataset, labels, model, each, folder, task=task) for each in seeded
            )
            if asked != ADDED:
                table = pd.DataFrame(map(spatial_scores, experiments))
                print_scores(f"{dataset.name} {asked}", table)
                continue
            table = pd.concat(
                compute_added_scores(replace(experiment, labels=every), home)
                for experiment in experiments
            )
            for (base, measure), rows in table.groupby(["on_top_of", "variant"]):
                print_scores(f"{dataset.name} {measure} on top of {base}", rows.iloc[:, 2:])


main(*sys.argv[1:])
