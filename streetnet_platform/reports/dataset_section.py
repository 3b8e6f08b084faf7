"""A dataset's part of the report: its scores, where its best model is wrong, and its champion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from streetnet_platform.common.files import read_json
from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.evaluation.scores import METRICS, RankingScore
from streetnet_platform.evaluation.verdict import best_ranker
from streetnet_platform.experiments.results import CHAMPION_FILE, by_table
from streetnet_platform.experiments.tables import places_table
from streetnet_platform.experiments.zones import zone_names
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports.estimates import describe_withheld_counts
from streetnet_platform.reports.figures import fold_maps
from streetnet_platform.reports.leaderboard import METRIC_NAMES, random_last, ranking_table
from streetnet_platform.reports.photo_terms import find_embeddable_photos
from streetnet_platform.reports.previews import Embed
from streetnet_platform.reports.redaction import read_public_labels
from streetnet_platform.reports.tables import DisplayTable, figure
from streetnet_platform.settings.project import Dataset, ReportSettings
from streetnet_platform.streets.network import Network

MAX_ZONES, WORST_PLACES = 60, 8
TOP_TYPES = 5


@dataclass(frozen=True)
class HeldOut:
    """A model's answers for places that it had not seen, averaged over each place's views."""

    model: str
    radius: str
    types: list[str]
    # With the name of the street that each is on, where that is known.
    places: pd.DataFrame

    @classmethod
    def of(
        cls,
        home: Home,
        dataset: Dataset,
        rows: Sequence[RankingScore],
        keys: Sequence[str],
        report_settings: ReportSettings,
    ) -> HeldOut | None:
        """Of the best model on a single photo, or else of any that reads photos."""
        own = [r for r in rows if r.table == dataset.name and r.split == "spatial" and r.uses_photo]
        if not (row := best_ranker(own) or next((r for r in own if not r.not_run), None)):
            return None
        labels = read_public_labels(home, dataset, report_settings, row.model)
        if (predictions := labels.dropna(subset="fold")).empty:
            return None
        places = places_table(predictions.astype({"fold": int})).assign(street="")
        if (key := f"{dataset.city_name}/streets") in keys:
            network = Network.read(home.asset(key))
            names = network.table["name"].reindex(network.street_of(places))
            places["street"] = names.fillna("").to_numpy()
        return cls(
            row.model,
            str(dataset.radius),
            report_settings.filter_public_types(row.rmse_by_type),
            places,
        )


def dataset_section(
    home: Home,
    dataset: Dataset,
    rows: Sequence[RankingScore],
    keys: Sequence[str],
    embed: Embed,
    report_settings: ReportSettings,
) -> dict[str, Any]:
    name, tested = dataset.name, HeldOut.of(home, dataset, rows, keys, report_settings)
    others = list(by_table(row for row in rows if row.dataset == name and row.task != "ranking"))
    rows = random_last([row for row in rows if row.table == name])
    scored = [row for row in rows if row.split == "spatial" and not row.not_run]
    labels = read_public_labels(home, dataset, report_settings).query("labelled")
    splits = home.table(f"{name}/splits")
    splits = splits[splits["image_id"].isin(labels["image_id"])]
    has_champion = (
        f"{name}/champion" in keys and (home.asset(f"{name}/champion") / CHAMPION_FILE).exists()
    )
    return {
        "name": name,
        "city": dataset.city_name,
        "radius": str(dataset.radius),
        "synthetic": dataset.city.synthetic,
        "scores": ranking_table(rows, ()),
        "other_tasks": {own[0].task: ranking_table(own) for own in others},
        "counts_withheld": describe_withheld_counts(home, name, keys),
        "gaps": coverage_notes(None, read_stamp(home.asset(f"{name}/labels"))["metadata"]["gaps"]),
        "by_fold": scored and _by_fold(scored),
        "by_type": scored and _by_type(scored),
        "papers_measures": _papers_measures([row for row in rows if not row.not_run]),
        "folds": embed(f"{name}-folds", fold_maps(splits))
        if "spatial_0" in splits and len(splits)
        else None,
        "tested": tested,
        "worst": tested and _worst_places(tested),
        "champion": _read_champion(home, dataset, labels, report_settings)
        if has_champion
        else None,
        "zones": _zones(home, name, tested.model) if tested and f"{name}/zones" in keys else None,
    }


def _read_champion(
    home: Home, dataset: Dataset, labels: pd.DataFrame, report_settings: ReportSettings
) -> dict[str, Any]:
    """Read the champion's section, with only embeddable photos, ranked over the public types.

    `labels` are the redacted labels of the labelled images.
    """
    champion = read_json(home.asset(f"{dataset.name}/champion") / CHAMPION_FILE)
    image_ids = [entry.get("image_id") for entry in champion["gallery"]]
    images = home.table(f"{dataset.city_name}/shards")
    images = images[images["image_id"].isin(image_ids)]
    embeddable_ids = images.loc[find_embeddable_photos(images, report_settings), "image_id"]
    labels = labels[labels["image_id"].isin(embeddable_ids)].set_index("image_id")
    examples = []
    for image_id, entry in zip(image_ids, champion["gallery"], strict=True):
        if image_id in labels.index:
            shares = pd.DataFrame(entry["ranking"]).set_index("type")
            shares = shares.loc[report_settings.filter_public_types(shares.index)]
            shares /= shares.sum().clip(lower=1e-12)
            shares["recorded"] = [labels.loc[image_id].get(f"share_{t}", 0.0) for t in shares.index]
            examples.append(
                entry | {"top": shares.head(TOP_TYPES).reset_index().to_dict("records")}
            )
    return dict(champion, gallery=examples)


def _by_fold(rows: Sequence[RankingScore]) -> DisplayTable:
    rows = [row for row in rows if row.model != "city-prior"]
    lines = [[r.model, *(figure(s, 2) for s in (*r.skill_by_fold, r.skill))] for r in rows]
    headers = ["model", *(f"fold {n + 1}" for n in range(len(rows[0].skill_by_fold))), "all"]
    notes = [
        f"In fold {number + 1}, {row.model} does worse than the city's average."
        for row in rows
        for number, skill in enumerate(row.skill_by_fold)
        if row.uses_photo and round(skill or 0, 2) < 0
    ]
    return DisplayTable("Skill in each fold", headers, lines, notes)


def _by_type(rows: Sequence[RankingScore]) -> DisplayTable:
    lines = [
        [name, *(figure(100 * row.rmse_by_type[name], 1) for row in rows)]
        for name in rows[0].rmse_by_type
    ]
    note = "The usual miss in a type's share, in percentage points (the root mean squared error)."
    return DisplayTable("Error for each type", ["type", *(r.model for r in rows)], lines, [note])


def _papers_measures(rows: Sequence[RankingScore]) -> DisplayTable:
    lines = [[r.model, r.split, *(figure(getattr(r, name)) for name in METRICS)] for r in rows]
    note = (
        "These look only at the order of the types, and 1 is perfect. P@k is the share of the k "
        "commonest types that a model puts in its top k, and MAP is its mean over every k. nDCG@k "
        "gives more credit for commoner types and higher ranks. They come easily: see city-prior."
    )
    headers = ["model", "split", *METRIC_NAMES.values()]
    return DisplayTable("The StreetNet paper's measures", headers, lines, [note], labels=2)


def _worst_places(tested: HeldOut) -> DisplayTable:
    places = tested.places
    recorded, predicted = (
        places[[f"{figure_name}_{name}" for name in tested.types]].set_axis(tested.types, axis=1)
        for figure_name in ("share", "predicted")
    )
    misses = (predicted - recorded).abs()
    lines = []
    for row in misses.sum(axis=1).nlargest(WORST_PLACES).index:
        place, kind = places.loc[row], misses.loc[row].idxmax()
        where = f"{place['street']} ({place['latitude']:.5f}, {place['longitude']:.5f})".strip()
        shares = (f"{each.loc[row, kind]:.0%}" for each in (recorded, predicted))
        lines.append([where, kind, *shares, f"{place['n_crimes']:,.0f}", str(place["fold"] + 1)])
    headers = ["place", "type most missed", "recorded", "predicted", "crimes there", "fold"]
    note = (
        "A place with few crimes can be far off by luck alone. The map shows every place's error."
    )
    title = f"The places that {tested.model} gets most wrong"
    return DisplayTable(title, headers, lines, [note], labels=2)


def _zones(home: Home, name: str, model: str) -> DisplayTable:
    table = home.table(f"{name}/zones")
    table = table[(table["model"] == model) & (table["n_images"] > 0)]
    table = table.assign(name=zone_names(table))

    def top(zone: pd.Series, prefix: str) -> str:
        values = zone.filter(regex=f"^{prefix}").astype(float)
        shares = (values / max(values.sum(), 1e-9)).nlargest(3)
        return ", ".join(f"{key.removeprefix(prefix)} {share:.0%}" for key, share in shares.items())

    lines = [
        [
            *(str(zone["name"]), top(zone, "recorded_"), top(zone, "predicted_")),
            *(f"{zone['n_images']:,}", f"{zone.filter(regex='^recorded_').sum():,}"),
        ]
        for _, zone in table.nlargest(MAX_ZONES, "n_images").sort_index().iterrows()
    ]
    headers = ["zone", "most recorded", f"most predicted by {model}", "photos", "records"]
    return DisplayTable("By zone", headers, lines, [], labels=3)
