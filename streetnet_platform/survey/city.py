"""Works out a city's settings from its files, by reading them as a run would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from streetnet_platform.crimes.area import Area
from streetnet_platform.crimes.coverage.inference import infer_coverage
from streetnet_platform.crimes.table import CRIME_COLUMNS, CrimeSummary, read_crimes
from streetnet_platform.crimes.timezones import nearest_zone
from streetnet_platform.errors import AmbiguousError, InputError
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.project import described
from streetnet_platform.survey.columns import recognise

# The user's word on a setting, by its dotted key, such as `crimes.columns.time`.
Answers = Mapping[str, str]


@dataclass
class Survey:
    # The city's table, as the settings file will have it.
    values: dict[str, Any]
    records: CrimeSummary
    # What was chosen and why, in sentences.
    choices: list[str] = field(default_factory=list)

    @property
    def city(self) -> CitySettings:
        return _validated(self.values)


def survey_crimes(
    paths: Sequence[Path], timezone: str | None, answers: Answers
) -> tuple[Survey, pd.DataFrame]:
    """With the kept records. Without a time zone, it takes the one named after the nearest city."""
    values = _nested(answers)
    crimes = values.setdefault("crimes", {})
    layers = [crimes["layer"]] if "layer" in crimes else []
    found = recognise(paths[0], layers, crimes.get("columns", {}), "type" not in crimes)
    if "x" in found.columns and "crs" not in crimes:
        problem = f"{paths[0]}: {found.columns['x']} and {found.columns['y']} are not in degrees"
        raise AmbiguousError(problem, "crimes.crs", example="EPSG:2263")
    crimes |= {"files": [str(path.resolve()) for path in paths], "columns": found.columns}
    values["timezone"] = timezone or (nearest_zone(found.middle) if found.middle else "UTC")
    with read_crimes(paths, _validated(values)) as table:
        kept = table.database.sql(
            f"SELECT {', '.join(CRIME_COLUMNS)}, hash(file) AS file FROM crimes"
        ).df()
    named = ", ".join(f"{role} = {header}" for role, header in found.columns.items())
    choices = [f"Columns: {named}."]
    if not found.columns.keys() & {"position", "latitude", "x"}:
        choices.append("Positions come from the file's geometry.")
    if not timezone:
        choices.append(f"Times are taken to be in {values['timezone']}; --timezone names another.")
    return Survey(values, table.summary, choices), kept


def survey_roads(survey: Survey, path: Path) -> None:
    from streetnet_platform.streets.roads import read_roads

    survey.values.setdefault("roads", {})["files"] = [str(path.resolve())]
    roads = read_roads([path], survey.city.roads, Area.of(survey.city))
    left_out = sum(roads.excluded.values())
    survey.choices.append(
        f"Roads: {len(roads.segments):,} segments, without {left_out:,} lines that are no street."
    )


def survey_photos(survey: Survey, folder: Path, crimes: pd.DataFrame) -> None:
    """Also chooses the label window and the radius, so that the photos can be scored."""
    from streetnet_platform.imagery.provider import create_provider
    from streetnet_platform.labels.label_set import Labeller
    from streetnet_platform.pipeline.home import Home

    values = survey.values
    values.setdefault("imagery", {}).update(provider="folder", folder=str(folder.resolve()))
    any_date = _validated(values | {"label_window": "latest"})
    found = create_provider("survey", any_date, Home.at()).find(None, None)
    skipped = [f"left out {count:,} ({reason})" for reason, count in found.skipped.items()]
    images = found.images
    survey.choices.append("; ".join([f"Photos: {len(images):,}", *skipped, *found.notes]) + ".")

    stated = any_date.crimes.complete_from, any_date.crimes.complete_until
    coverage, _ = infer_coverage(crimes, any_date.timezone, *stated)
    dated = images.dropna(subset="captured")
    covered = 0
    if len(dated):
        labeller = Labeller(
            dated, crimes, coverage, _validated(values | {"label_window": "capture"})
        )
        shares = labeller.period.coverage(labeller.times_us, labeller.half_window_us)
        covered = int((shares > 0).sum())
    if covered <= len(images) / 2 and "label_window" not in values:
        values["label_window"] = "latest"
        cause = "the records do not reach their dates" if len(dated) else "they have no dates"
        survey.choices.append(f"Photos are labelled with the latest records, since {cause}.")
    if values.keys() & {"radii_ft", "radii_m"}:
        return
    city = survey.city
    labeller = Labeller(images if city.label_window == "latest" else dated, crimes, coverage, city)
    usual = city.radii[0]
    radius = labeller.radius_that_splits(usual, seed=0)
    values["radii_ft"] = [(radius or usual).size]
    if radius is None:
        why = "At no radius are there enough photos with crimes around them for the spatial split."
    else:
        why = f"It is the nearest to {usual} at which the spatial split can be run." * (
            radius != usual
        )
    survey.choices.append(f"The radius is {radius or usual}. {why}".strip())


def _nested(answers: Answers) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, answer in answers.items():
        *tables, name = key.split(".")
        table = values
        for each in tables:
            if not isinstance(table := table.setdefault(each, {}), dict):
                raise InputError(f"--set: {each} is given both as a value and as a table.")
        table[name] = answer
    if not all(isinstance(values.get(name, {}), dict) for name in ("crimes", "roads", "imagery")):
        raise InputError("--set takes a whole key, such as crimes.crs=EPSG:2263.")
    return values


def _validated(values: Mapping[str, Any]) -> CitySettings:
    try:
        return CitySettings.model_validate(dict(values))
    except ValidationError as error:
        raise InputError(f"{described(error)}.") from None
