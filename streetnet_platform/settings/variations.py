"""The settings with a few values changed, for a trial."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streetnet_platform.common.validation import check_name
from streetnet_platform.errors import InputError
from streetnet_platform.settings.catalogue import RANKERS
from streetnet_platform.settings.cities import CitySettings, WithRadii
from streetnet_platform.settings.project import Dataset, Settings
from streetnet_platform.settings.ranking import OwnModelTable, RankingSettings


def varied(
    settings: Settings, dataset: str, model: str, parameters: Mapping[str, Any], **changes: int
) -> tuple[Dataset, str, RankingSettings]:
    """`changes` are keys of a city, or `seed`. Each value is checked as the file's would be."""
    datasets = {each.name: each for each in settings.datasets()}
    try:
        start = datasets[check_name("dataset", dataset, datasets)]
        # Whoever can launch a run must not be able to name any code that they like.
        check_name("model", model, [*RANKERS, *settings.ranking.models])
    except ValueError as error:
        raise InputError(f"{error}.") from None
    context = {"folder": settings.file.parent if settings.file else Path.cwd()}

    sizes = {unit: changes.pop(f"radius_{unit}", None) for unit in ("m", "ft")}
    radii = [{f"radii_{unit}": size} for unit, size in sizes.items() if size is not None]
    radius = WithRadii.model_validate(radii[0]).radii[0] if radii else start.radius

    ranking = settings.ranking
    table = ranking.own.get(model, OwnModelTable()) if ":" in model else ranking.options(model)
    options = table.model_dump(exclude_unset=True) | dict(parameters)
    wanted = {"models": [model], "seed": changes.pop("seed", ranking.seed)}
    tables = ranking.model_dump(
        exclude={"own", "models", model.replace("-", "_")}, exclude_unset=True
    )
    ranking = RankingSettings.model_validate(
        tables | wanted | ({model: options} if options else {}), context=context
    )
    ranking = settings.model_copy(update={"ranking": ranking}).ranking_of(start.city)
    if not ranking.models:
        raise InputError(f"{model} needs pictures, and {dataset} has only a table of features.")

    checked = CitySettings.model_validate({"timezone": start.city.timezone, **changes})
    city = start.city.model_copy(update=checked.model_dump(include=set(changes)))
    return Dataset(start.city_name, city, radius), ranking.models[0], ranking
