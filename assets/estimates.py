"""Per city: each street's counts, estimated from the views around it."""

from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.experiments.results import CountUse
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.project import Dataset

from .features import feature_key, pictures
from .summaries import ROWS


def create_estimates_step(
    name: str, city: CitySettings, dataset: Dataset, feature: Feature
) -> Step:
    """Return the step that estimates the streets of the city `name` with the model of `dataset`.

    `feature` is the one that the newest model reads. An older champion's is extracted on demand.
    """
    champion_key, lender = CountUse.ESTIMATES.get_asset_key(dataset.name), dataset.city_name
    own, theirs = (feature_key(each, feature) for each in (name, lender))

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.estimates import (
            ESTIMATES_FILE,
            estimate_streets,
            unfamiliar_views,
        )
        from streetnet_platform.ranking.saved import SavedRanker
        from streetnet_platform.reports.previews import markdown_table
        from streetnet_platform.streets.network import Network

        build.input(champion_key)  # raises NotRunError if the dataset has no champion
        champion = build.input_metadata(champion_key)
        if champion["withheld"]:
            raise NotRunError(champion["withheld"])
        columns = [build.input_metadata(key).get("columns", []) for key in (own, theirs)]
        if odd := sorted(set(columns[0]) ^ set(columns[1])):
            raise InputError(f"The tables of {name} and {lender} differ in: {', '.join(odd)}.")
        saved = SavedRanker.load(build.services.tracker.files(champion["model_uri"]))
        model, city_pictures = saved.card.model, pictures(build, name, [feature])
        unfamiliar = unfamiliar_views(saved, pictures(build, lender, [feature]), city_pictures)
        network, images = (
            Network.read(build.input(f"{name}/streets")),
            build.table(f"{name}/shards"),
        )
        features = city_pictures.get_feature_rows(saved.feature, images["image_id"].to_list())
        # An older champion may predict types that the dataset no longer has.
        types = [crime_type for crime_type in saved.card.types if crime_type in champion["types"]]
        if not types:
            raise NotRunError(f"the champion predicts none of the current types of {dataset.name}")
        table = estimate_streets(network, saved, images, features, unfamiliar, types)
        table.to_parquet(build.out / ESTIMATES_FILE, index=False)
        assert saved.card.counting is not None
        return Outcome(
            f"{len(table):,} of {len(network.table):,} have views, by {model} of {dataset.name}; "
            f"{table['unfamiliar'].sum():,} are unfamiliar",
            metadata={
                ROWS: len(table),
                "model": model,
                "champion_version": champion["champion_version"],
                "skill": saved.card.skill,
                "dataset": dataset.name,
                "types": types,
            }
            | {
                "radius": str(dataset.radius),
                "days": saved.card.counting.days,
                "synthetic": city.synthetic or saved.card.synthetic,
            },
            previews={"preview": markdown_table(table, last=["street_id"])},
        )

    shards = (f"{each}/shards" for each in (name, lender))
    return Step(
        f"{name}/estimates",
        "The records to expect around each street, from the views alone.",
        Stage.MODELS,
        build,
        inputs=list(dict.fromkeys([f"{name}/streets", champion_key, *shards, own, theirs])),
        methods=["estimates"],
    )
