"""Per image set: the features that its models read."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streetnet_platform.common.files import digest, existing, write_json
from streetnet_platform.errors import NoWeightsError
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.catalogue import EXTRACTORS
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.features import TABLE, TABLE_FEATURE, Feature
from streetnet_platform.settings.ranking import RankingSettings

from .summaries import ROWS

if TYPE_CHECKING:
    from streetnet_platform.experiments.promotion.pictures import Pictures


def features_of(models: Iterable[str], ranking: RankingSettings) -> list[Feature]:
    features = (ranking.options(model).feature() for model in models)
    return list(dict.fromkeys(filter(None, features)))


def feature_key(image_set: str, feature: Feature) -> str:
    return f"{image_set}/features/{feature.name}"


def feature_steps(
    image_set: str, features: Iterable[Feature], needs: Sequence[str] = ()
) -> list[Step]:
    """They are not run unless the assets in `needs` were. A table's features are not among them."""
    return [_feature(image_set, feature, needs) for feature in features if feature.kind != TABLE]


def table_features(name: str, city: CitySettings, file: Path) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.features.store import store_vectors
        from streetnet_platform.imagery.providers.table import TableProvider

        image_ids = build.table(f"{name}/shards")["image_id"]
        table = TableProvider(name, city, build.services.home).features(image_ids)
        store_vectors(table.to_numpy("float32"), image_ids, build.out)
        summary = f"{len(table):,} views, with {table.shape[1]:,} features"
        return Outcome(summary, {ROWS: len(table), "columns": list(table)})

    return Step(
        feature_key(name, TABLE_FEATURE),
        "The table's columns of numbers, which stand in for a backbone's features.",
        Stage.FEATURES,
        build,
        inputs=[f"{name}/shards"],
        settings=city.get_table_feature_settings(),
        methods=["images"],
        is_data=True,
        sources=lambda: [existing(file)],
    )


def _feature(image_set: str, feature: Feature, needs: Sequence[str]) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.features.store import NO_WEIGHTS_FILE, compute_features
        from streetnet_platform.imagery.shards import INDEX_FILE

        shards, *_ = map(build.input, build.step.inputs)
        try:
            weights, files = weights_of(feature)
            version = digest(build.step.code_version, weights)
            index, computed = compute_features(
                feature, shards, build.folder, version, build.services.compute
            )
        except NoWeightsError as reason:
            write_json(build.out / NO_WEIGHTS_FILE, str(reason))
            earlier = [path.name for path in build.folder.glob("*.npy")]
            return Outcome(f"not run, as {reason}", kept_files=earlier, provisional=True)
        index.to_parquet(build.out / INDEX_FILE)
        return Outcome(
            f"{len(index):,} images",
            metadata={ROWS: len(index), "weights_hash": weights},
            kept_files=list(index["file"].unique()),
            found_sources=files,
            work={"computed": computed},
        )

    return Step(
        feature_key(image_set, feature),
        f"Each picture as the numbers that models read ({feature.kind}). They are computed once.",
        Stage.FEATURES,
        build,
        inputs=[f"{image_set}/shards", *needs],
        settings=feature.name,
        methods=feature_methods(feature),
        reuses="*.npy",
        sources=lambda: weights_files(feature.weights),
    )


def feature_methods(feature: Feature) -> list[str]:
    return ["decoding", EXTRACTORS.method(feature.extractor)]


def weights_of(feature: Feature) -> tuple[str | None, list[Path]]:
    """The hash of the feature's weights, if it has any, and the files that decide it."""
    if not feature.network:
        return None, []
    from streetnet_platform.features.weights import checked_hash, deciding_files

    return checked_hash(feature), deciding_files(feature)


def weights_used(build: Build, keys: Iterable[str]) -> str | None:
    """The hash of the weights that these inputs were made with, for a model's card."""
    return next(filter(None, (build.input_metadata(k).get("weights_hash") for k in keys)), None)


def get_feature_columns(build: Build, keys: Iterable[str]) -> list[str] | None:
    """Return the columns of the table of views among the inputs `keys` of `build`, or None."""
    return next(filter(None, (build.input_metadata(key).get("columns") for key in keys)), None)


def pictures(build: Build, image_set: str, features: Iterable[Feature]) -> Pictures:
    from streetnet_platform.experiments.promotion.pictures import Pictures

    keys = {feature: feature_key(image_set, feature) for feature in features}
    folders = {feature: build.optional_input(key) for feature, key in keys.items()}
    stored = {f: (at, weights_used(build, [keys[f]])) for f, at in folders.items() if at}
    return Pictures(build.input(f"{image_set}/shards"), stored)


def weights_files(weights: Path | None) -> list[Path]:
    return [weights] if weights and weights.is_file() else []
