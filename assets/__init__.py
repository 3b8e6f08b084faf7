"""The asset graph. Each factory declares one step: its inputs, settings, checks and work.

Libraries are imported inside the work, so that loading the graph stays quick.
"""

from streetnet_platform.pipeline.steps import Step
from streetnet_platform.settings.project import Settings, StudySettings

from .counts import count_steps
from .crimes import crime_steps
from .downloads import download_steps
from .features import table_features
from .forecasts import street_answer_steps
from .galleries import gallery_steps
from .gallery_studies import gallery_study_steps
from .imagery import imagery_steps
from .incremental_value import create_incremental_value_steps
from .labels import create_labels_step
from .models import model_steps
from .results import result_steps
from .splits import create_splits_step
from .streets import network_step, street_steps
from .studies import study_steps


def all_steps(settings: Settings) -> list[Step]:
    """Every step that the settings call for, inputs before their users."""
    steps: list[Step] = []
    for name, city in settings.cities.items():
        steps += download_steps(name, city)
        steps += [*crime_steps(name, city), *street_steps(name, city), *imagery_steps(name, city)]
        if city.imagery and city.imagery.file:
            steps.append(table_features(name, city, city.imagery.file))
    answering: list[Step] = []
    for dataset in settings.datasets():
        answering += [
            create_labels_step(dataset),
            create_splits_step(dataset, settings.ranking.seed),
        ]
        answering += model_steps(dataset, settings.ranking_of(dataset.city))
        answering += count_steps(dataset, settings)
        answering += create_incremental_value_steps(dataset, settings)
    for name in settings.cities:
        answering += street_answer_steps(name, settings)
    needed = {key for step in answering for key in step.inputs}
    for name, city in settings.cities.items():
        if f"{name}/streets" in needed or (city.has_roads and city.imagery):
            steps.append(network_step(name, city))
    steps += answering
    steps += study_steps(settings)
    for name in settings.galleries:
        steps += gallery_steps(name, settings)
    steps += gallery_study_steps(settings)
    # Datasets and studies that need the same feature each name it.
    steps = list({step.key: step for step in steps}.values())
    return [*steps, *result_steps(settings, steps)]


def retraining_keys(settings: Settings) -> set[str]:
    """Every asset but the studies, and what they alone need."""
    return {
        step.key for step in all_steps(settings.model_copy(update={"studies": StudySettings()}))
    }
