"""What MLflow's pages say of our experiments, and which columns they open on."""

import json
from typing import NamedTuple

# The name of the saved view that our links open.
VIEW = "streetnet"
_RANKING_COLUMNS = ("metrics.`spatial/skill`", "metrics.`spatial/gain`", "params.`radius_ft`")
_SKILL = (
    "Compare runs by `spatial/skill`, the share of the error of one guess for the whole city that "
    "a model removes in districts that it has not seen. `spatial/gain` is the part of that which "
    "comes from the photo. Runs are comparable if their `data_version` and their radius agree."
)


class Topic(NamedTuple):
    description: str
    columns: tuple[str, ...]


# By what follows the city, dataset or gallery in an experiment's name.
TOPICS = {
    "": Topic(f"Which types of crime are recorded around a place? {_SKILL}", _RANKING_COLUMNS),
    "counts": Topic(f"How many crimes of each type are recorded there? {_SKILL}", _RANKING_COLUMNS),
    "studies": Topic(
        f"Each study is a run, with a child for every variant and model. {_SKILL}",
        ("metrics.`best/skill`", *_RANKING_COLUMNS),
    ),
    "forecast": Topic(
        "Where will the next period's crimes be recorded? `backtest/deviance_explained` is the "
        "share of an even map's error that the forecast removed, over the last four periods.",
        ("metrics.`backtest/deviance_explained`", "metrics.`backtest/hit_rate`"),
    ),
    "gallery": Topic(
        "Where was a photo taken? `test/share_within` is the share of held-out queries placed "
        "within the gallery's thresholds, averaged over them.",
        ("metrics.`test/share_within`", "metrics.`test/median_km`"),
    ),
    "gallery studies": Topic(
        "The geolocation paper's method, with one part changed in each child run.",
        ("metrics.`test/score`", "metrics.`test/accuracy`"),
    ),
}


def experiment_tags(name: str) -> dict[str, str]:
    topic = TOPICS[name.partition(" ")[2]]
    shown = [*topic.columns, "tags.`role`", "params.`data_version`", "attributes.`Description`"]
    view = {"selectedColumns": shown, "runListHidden": False, "viewMaximized": False}
    return {
        # Or MLflow's UI opens on its pages for language models.
        "mlflow.experimentKind": "custom_model_development",
        "mlflow.note.content": topic.description,
        f"mlflow.sharedViewState.{VIEW}": json.dumps(view),
    }
