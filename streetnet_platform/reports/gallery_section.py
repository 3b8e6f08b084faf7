"""A gallery's part of the report: curves, examples, and a map of the answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from streetnet_platform.common.files import read_json
from streetnet_platform.common.plugins import slug
from streetnet_platform.evaluation.scores import LocatorScore
from streetnet_platform.evaluation.verdict import default_locator
from streetnet_platform.experiments.results import ANSWERS_FILE, CHAMPION_FILE
from streetnet_platform.galleries.gallery import ROWS_FILE
from streetnet_platform.imagery.photos import encode_jpeg, open_photo
from streetnet_platform.imagery.shards import INDEX_FILE, read_jpegs
from streetnet_platform.pipeline.home import Home
from streetnet_platform.reports.leaderboard import leaderboards
from streetnet_platform.reports.maps import Album, Layer, View, packed_map
from streetnet_platform.reports.photo_terms import find_embeddable_photos, find_restricted_photos
from streetnet_platform.reports.previews import Embed, data_uri
from streetnet_platform.reports.tables import distance
from streetnet_platform.settings.project import GallerySettings, ReportSettings, Settings
from streetnet_platform.streets.network import Network

EXAMPLES = 6
SHOWN_PX = 160
MAX_MAPPED = 20_000
KEYS = ["image_id", "query_set"]


def gallery_section(
    home: Home,
    name: str,
    settings: GallerySettings,
    rows: Sequence[LocatorScore],
    embed: Embed,
    report_settings: ReportSettings,
) -> dict[str, Any]:
    folder = home.asset(f"galleries/{name}")
    pictured, mixed = ([row for row in rows if row.multimodal == kind] for kind in (False, True))
    return {
        "name": name,
        "synthetic": any(row.synthetic for row in rows),
        "champions": [read_json(path) for path in sorted(folder.glob(f"default*/{CHAMPION_FILE}"))],
        "photos": pictured and _photos(home, name, settings, pictured, embed, report_settings),
        "mixed": mixed
        and {
            "table": next(leaderboards(mixed)),
            "curves": embed(f"{name}-gallery-modalities", _by_mix(folder, mixed)),
        },
    }


def _by_mix(folder: Path, rows: Sequence[LocatorScore]) -> Figure:
    """The paper's Figure 5."""
    figure = Figure(figsize=(8, 3.3), dpi=100, layout="constrained")
    axes = figure.subplots()
    for row in rows:
        answers = pd.read_parquet(folder / "locators" / slug(row.model) / ANSWERS_FILE)
        query = "+".join(row.modalities)
        _plot_within(axes, answers[answers["modalities"] == query], f"{row.model}: {query}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    return figure


def _plot_within(axes: Axes, answers: pd.DataFrame, label: str) -> None:
    errors_km = np.sort(answers["error_km"].clip(lower=0.001))
    axes.semilogx(errors_km, np.linspace(0, 1, len(errors_km) + 1)[1:], label=label)
    axes.set(title="Placed within a distance")
    axes.tick_params("x", labelsize=8)
    axes.xaxis.set(major_formatter=lambda km, _: distance(km), minor_formatter=NullFormatter())


def _photo_rows(home: Home, name: str, settings: GallerySettings) -> pd.DataFrame:
    """The fitted photos, at the places in the shards that they have now."""
    fitted = pd.read_parquet(home.asset(f"galleries/{name}/vectors") / ROWS_FILE, columns=KEYS)
    indexes = (
        pd.read_parquet(home.asset(f"{image_set}/shards") / INDEX_FILE).assign(query_set=number > 0)
        for number, image_set in enumerate(settings.image_sets(name))
    )
    return fitted.merge(pd.concat(indexes), how="left", on=KEYS)


def _select_embeddable_answers(
    answers: pd.DataFrame, photos: pd.DataFrame, report_settings: ReportSettings
) -> pd.DataFrame:
    """Return the `answers` whose query and best match, both rows of `photos`, may be embedded."""
    is_embeddable = find_embeddable_photos(photos, report_settings).to_numpy()
    return answers[is_embeddable[answers["photo"]] & is_embeddable[answers["match"]]]


def _photos(
    home: Home,
    name: str,
    settings: GallerySettings,
    rows: Sequence[LocatorScore],
    embed: Embed,
    report_settings: ReportSettings,
) -> dict[str, Any]:
    folder = home.asset(f"galleries/{name}")
    photos = _photo_rows(home, name, settings)
    answers = {
        r.model: pd.read_parquet(folder / "locators" / slug(r.model) / ANSWERS_FILE) for r in rows
    }
    best = default_locator(rows)
    shown = answers[best.model]
    shards = [home.asset(f"{image_set}/shards") for image_set in settings.image_sets(name)]

    def picture(row: int) -> dict[str, str]:
        (jpeg,) = read_jpegs(shards[int(photos["query_set"].iloc[row])], photos.iloc[[row]])
        uri = data_uri(encode_jpeg(open_photo(jpeg, SHOWN_PX)), "jpeg")
        return {"uri": uri, "credit": photos["credit"].iloc[row]}

    def example(answer: Any) -> dict[str, Any]:
        verdict = "Right" if answer.error_km <= best.correct_km else "Wrong"
        return {
            "verdict": f"{verdict}: {distance(answer.error_km)} off, {answer.confidence:.0%} sure",
            "query": picture(answer.photo),
            "match": picture(answer.match),
        }

    embeddable = _select_embeddable_answers(shown, photos, report_settings)
    drawn = embeddable.sample(min(EXAMPLES, len(embeddable)), random_state=0)
    return {
        "table": next(leaderboards(rows)),
        "curves": embed(f"{name}-gallery-curves", _curves(rows, answers)),
        "model": best.model,
        "answers": shown,
        "restricted_count": int(find_restricted_photos(photos).sum()),
        "examples": list(map(example, drawn.itertuples())),
    }


def answers_map(
    home: Home, section: Mapping[str, Any], settings: Settings, keys: Sequence[str], album: Album
) -> str | None:
    """Each test photo where it was taken, with a pointer to where it was placed."""
    if not section["photos"]:
        return None
    name, answers = section["name"], section["photos"]["answers"]
    answers = answers.sample(min(len(answers), MAX_MAPPED), random_state=0, ignore_index=True)
    gallery = settings.galleries[name]
    rows = _photo_rows(home, name, gallery)
    shards = [home.asset(f"{image_set}/shards") for image_set in gallery.image_sets(name)]
    shown = _select_embeddable_answers(answers, rows, settings.report).head(album.room // 2)
    queries, matches = (
        album.add(folder, rows.iloc[shown[column]].reset_index(drop=True))
        for folder, column in ((shards[-1], "photo"), (shards[0], "match"))
    )
    errors_m = pd.DataFrame({"distance": 1000 * answers["error_km"]})
    explanation = (
        "Each dot is where a test photo was taken. A dashed line leads to where it was placed."
    )
    layer = Layer(
        "dot",
        shapely.points(answers[["longitude", "latitude"]].to_numpy()),
        answers["file"],
        [View("Error", "error", explanation, errors_m, "distance")],
        answers["confidence"].map(
            "The locator was {:.0%} sure. The second photo is its best match.".format
        ),
        dict(zip(shown.index, zip(queries, matches, strict=True), strict=True)),
        answers[["placed_latitude", "placed_longitude"]].to_numpy(),
    )
    beneath = []
    if (key := f"{gallery.city}/streets") in keys:
        streets = Network.read(home.asset(key)).table
        beneath.append(Layer("street", streets.geometry.to_numpy(), streets["name"], []))
    return packed_map([*beneath, layer], album)


def _curves(rows: Sequence[LocatorScore], answers: dict[str, pd.DataFrame]) -> Figure:
    """The paper's Figures 2, 3 and 4."""
    figure = Figure(figsize=(11, 3.3), dpi=100, layout="constrained")
    within, recall, precision = figure.subplots(1, 3)
    for row in rows:
        _plot_within(within, answers[row.model], row.model)
        recall.plot(list(map(int, row.recall_at)), list(row.recall_at.values()), "o-")
        precision.plot(row.recall, row.precision)
    near = distance(rows[0].correct_km)
    recall.set(title=f"With a match within {near}", xlabel="among this many best matches")
    precision.set(
        title="Right, of the surest answers", xlabel="share of all queries answered rightly"
    )
    for axes in figure.axes:
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.title.set_fontsize(10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return figure
