"""A city's map: its streets with their figures, and the places where models were tested."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import shapely

from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports.dataset_section import HeldOut
from streetnet_platform.reports.maps import Album, Layer, View, packed_map
from streetnet_platform.reports.photo_terms import find_embeddable_photos
from streetnet_platform.reports.redaction import read_public_streets
from streetnet_platform.settings.project import ReportSettings
from streetnet_platform.streets.network import Network

PHOTOS_A_SHAPE = 4
UNFAMILIAR = "Its views are unlike those that the model learned from, so it has no estimate."


def city_map(
    home: Home,
    name: str,
    keys: Sequence[str],
    tested: Sequence[HeldOut],
    album: Album,
    report_settings: ReportSettings,
) -> str | None:
    """`keys` are the assets that were made."""
    images = home.table(f"{name}/shards") if f"{name}/shards" in keys else pd.DataFrame()
    images = images if "shard" in images else pd.DataFrame()  # a table's views have no pictures
    if len(images):
        images = images[find_embeddable_photos(images, report_settings)]
    network = None
    if f"{name}/streets" in keys:
        network = Network(read_public_streets(home, name, keys, report_settings))
    if len(images):
        images["street"] = network.street_of(images) if network else images["place"].factorize()[0]
        images = _evenly(images)
        images = images.assign(photo=album.add(home.asset(f"{name}/shards"), images))
        images = images.dropna(subset="photo")

    def photos(rows: pd.Series) -> Mapping[int, Sequence[int]]:
        groups = images["photo"][rows >= 0].groupby(rows)
        return {row: own.head(PHOTOS_A_SHAPE).tolist() for row, own in groups}

    layers = []
    if network:
        streets, noun = network.table, "cell" if network.is_grid else "street"
        remarks = streets["length_m"].map(f"A {noun} of {{:,.0f}} m.".format)
        if "unfamiliar" in streets:
            remarks += np.where(streets["unfamiliar"].fillna(False), f" {UNFAMILIAR}", "")
        views = list(_street_views(home, name, streets, keys, noun, report_settings))
        views = [view for view in views if not view.values.empty]
        own = photos(images["street"]) if len(images) else {}
        layers.append(
            Layer(noun, streets.geometry.to_numpy(), streets["name"], views, remarks, own)
        )
    for each in tested:
        places = each.places
        rows = pd.Index(places["place"]).get_indexer(images["place"]) if len(images) else []
        own = photos(pd.Series(rows, images.index)) if len(images) else {}
        points = shapely.points(places[["longitude", "latitude"]].to_numpy())
        remarks = places["n_crimes"].map(f"{{:,.0f}} crimes within {each.radius}.".format)
        views = _place_views(each, several=len(tested) > 1)
        layers.append(Layer("place", points, places["street"], views, remarks, own))
    return packed_map(layers, album) if any(layer.views for layer in layers) else None


def _evenly(images: pd.DataFrame) -> pd.DataFrame:
    """In an order in which every street gets a photo, then every place, and then the rest."""
    shuffled = images.sample(frac=1, random_state=0)
    turns = {name: shuffled.groupby(name).cumcount() for name in ("place", "street")}
    order = pd.DataFrame(turns).query(f"place < {PHOTOS_A_SHAPE}").sort_values(list(turns))
    return shuffled.loc[order.index]


def _by_type(table: pd.DataFrame, figure: str, types: Sequence[str]) -> pd.DataFrame:
    return table[[f"{figure}_{name}" for name in types]].set_axis(types, axis=1)


def _street_views(
    home: Home,
    name: str,
    streets: pd.DataFrame,
    keys: Sequence[str],
    noun: str,
    report_settings: ReportSettings,
) -> Iterator[View]:
    if f"{name}/forecast" in keys:
        about = read_stamp(home.asset(f"{name}/forecast"))["metadata"]
        crime_types = report_settings.filter_public_types(about["types"])
        forecast, low, high, recorded = (
            _by_type(streets, prefix, crime_types)
            for prefix in ("forecast", "low", "high", "recorded")
        )
        coming = f"Records to expect on each {noun}, {about['since']} to {about['until']}."
        yield View("Forecast", "forecast [90%]", coming, forecast, digits=2, ranges=(low, high))
        past = f"Records on each {noun}, {about['since_recorded']} to {about['until_recorded']}."
        yield View("Recorded", "recorded", past, recorded)
        for prefix, source in (("error", "issued forecast"), ("backtest_error", "backtest")):
            if since := about[f"since_{prefix}"]:
                explanation = (
                    f"The {source} for {since} to {about[f'until_{prefix}']}, less what was "
                    "recorded. Blue was too low."
                )
                errors = _by_type(streets, prefix, crime_types)
                label, column = f"Error of the last {source}", prefix.replace("_", " ")
                yield View(label, column, explanation, errors, "error", 1)
    if f"{name}/estimates" in keys:
        about = read_stamp(home.asset(f"{name}/estimates"))["metadata"]
        familiar = streets["unfamiliar"].eq(False).fillna(False)
        estimate, low, high = (
            _by_type(streets, figure, report_settings.filter_public_types(about["types"])).where(
                familiar
            )
            for figure in ("estimate", "estimate_low", "estimate_high")
        )
        guessed = (
            f"Records within {about['radius']} of each {noun} in {about['days']:,} days, "
            "estimated from the views alone."
        )
        ranges = (low, high)
        yield View(
            "Estimated from photos",
            "nearby, from photos [80%]",
            guessed,
            estimate,
            "count",
            1,
            ranges,
        )


def _place_views(tested: HeldOut, several: bool) -> list[View]:
    recorded, predicted = (
        100 * _by_type(tested.places, figure, tested.types) for figure in ("share", "predicted")
    )
    where = f" at {tested.radius}" * several
    share = f"The type's percentage of the crimes within {tested.radius} of each place"
    unseen = f"as {tested.model} predicts it in a district that it has not seen"
    missed = "The predicted less the recorded percentage. Blue was too low."
    return [
        View(f"Recorded share{where}", "recorded", f"{share}.", recorded, "share"),
        View(f"Predicted share{where}", "predicted", f"{share}, {unseen}.", predicted, "share"),
        View(f"Error of the share{where}", "error", missed, predicted - recorded, "share error"),
    ]
