"""The maps and plots. Positions are in degrees; text from data files is never read as markup."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from streetnet_platform.common.arrays import Array
from streetnet_platform.common.progress import printable
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.streets.roads import SEGMENT_COLUMNS

MAX_POINTS = 20_000
CLOSE_UP_DEG = 0.0025
HEAT_CELLS = 90
BLUE = "#24598f"
# In every figure, as on the interactive map, yellow is little and dark red is much.
SCALE = ListedColormap(colormaps["YlOrRd"](np.linspace(0.2, 1, 256)))
HEAT = LinearSegmentedColormap.from_list("heat", ["white", *SCALE(np.linspace(0, 1, 6))])
TITLE_CHARACTERS_AN_INCH = 13


def figure_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def figure_bytes(figure: Figure, form: Literal["svg", "pdf"], dpi: int = 100) -> bytes:
    """In an SVG text stays text, so a browser draws it in any script that it has a font for.

    Clouds of points are drawn as pictures at `dpi`, which keeps the file small.
    """
    buffer = io.BytesIO()
    for axes in figure.axes:
        for points in axes.collections:
            points.set_rasterized(True)
    undated = {"Date" if form == "svg" else "CreationDate": None, "Creator": None}
    style = {"svg.fonttype": "none", "svg.hashsalt": "", "pdf.fonttype": 42}
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format=form, dpi=dpi, metadata=undated)
    return buffer.getvalue()


def _maps(
    titles: Sequence[str], latitude: Array, columns: int, side_in: float
) -> tuple[Figure, list[Axes]]:
    """Panels with true shapes and no ticks."""
    rows = -(-len(titles) // columns)
    titles = [textwrap.fill(printable(t), int(TITLE_CHARACTERS_AN_INCH * side_in)) for t in titles]
    height_in = side_in + 0.1 + 0.16 * max(title.count("\n") + 1 for title in titles)
    figure = Figure(figsize=(columns * side_in, rows * height_in), dpi=100)
    panels = []
    for number, title in enumerate(titles):
        row, column = divmod(number, columns)
        box = (
            (column + 0.02) / columns,
            1 - (row + 0.98) / rows,
            0.96 / columns,
            0.96 * side_in / height_in / rows,
        )
        axes = figure.add_axes(box)
        axes.set_title(title, fontsize=9, parse_math=False, pad=3)
        axes.set_aspect(1 / np.cos(np.radians(np.median(latitude))))
        axes.set_axis_off()
        panels.append(axes)
    return figure, panels


def _scatter(axes: Axes, points: pd.DataFrame, colour: Array | None, **style: object) -> None:
    rows = slice(None, None, len(points) // MAX_POINTS + 1)
    axes.scatter(
        points["longitude"].iloc[rows],
        points["latitude"].iloc[rows],
        s=2 if len(points) > 5000 else 7 if len(points) > 1000 else 16,
        c=BLUE if colour is None else colour[rows],
        linewidths=0,
        **style,  # type: ignore[arg-type]
    )


def _draw_roads(axes: Axes, roads: pd.DataFrame, width: float) -> None:
    segments = list(roads[SEGMENT_COLUMNS].to_numpy().reshape(-1, 2, 2))
    axes.add_collection(LineCollection(segments, linewidths=width, colors="#777", zorder=0))


def point_map(
    points: pd.DataFrame,
    title: str,
    colour: pd.Series | None = None,
    unit: str = "",
    **style: object,
) -> Figure:
    """`colour` holds numbers in `unit`, or the names of groups. Either gets a key."""
    figure, (axes,) = _maps([title], points["latitude"], 1, 4.2 if colour is None else 5.5)
    if colour is None:
        _scatter(axes, points, None)
    elif unit:
        _scatter(axes, points, colour.to_numpy(), cmap=SCALE, **style)
        figure.colorbar(axes.collections[0], label=unit, shrink=0.5, fraction=0.14, aspect=25)
    else:
        for number, (name, group) in enumerate(points.groupby(colour)):
            _scatter(axes, group, np.full(len(group), f"C{number}"), label=name)
        figure.legend(loc="lower left", fontsize=8, markerscale=2)
    return figure


def road_map(roads: pd.DataFrame, title: str) -> Figure:
    figure, (axes,) = _maps([title], roads["start_latitude"], 1, 4.2)
    _draw_roads(axes, roads, 0.3)
    axes.autoscale()
    return figure


def street_maps(streets: pd.DataFrame, values: Mapping[str, pd.Series], unit: str) -> Figure:
    """A map per type, each on its own scale. A street with no value is grey."""
    figure, panels = _maps(list(values), streets["latitude"], min(3, len(values)), 3.7)
    shapes = streets["geometry"].to_numpy()
    cells = shapely.get_dimensions(shapes[0]) == 2
    points, owner = shapely.get_coordinates(shapely.simplify(shapes, 1e-4), return_index=True)
    outlines = np.split(points, np.flatnonzero(np.diff(owner)) + 1)
    width = float(np.clip(60 / np.sqrt(len(shapes)), 0.25, 1.5))
    colours = SCALE.with_extremes(bad="#c8c8c8")
    for axes, own in zip(panels, values.values(), strict=True):
        order = np.argsort(own.fillna(-1).to_numpy(float), kind="stable")
        kind = PolyCollection if cells else LineCollection
        drawn = kind(
            [outlines[row] for row in order], linewidths=0 if cells else width, cmap=colours
        )
        drawn.set_array(own.to_numpy(float)[order])
        drawn.set_clim(0, own.quantile(0.99) if own.max() > 0 else 1)
        axes.add_collection(drawn)
        axes.autoscale()
        key = figure.colorbar(drawn, ax=axes, shrink=0.5, fraction=0.04, pad=0.01, extend="max")
        key.ax.tick_params(labelsize=7)
        key.ax.set_title(unit, fontsize=7, pad=10)
    return figure


def heat_maps(crimes: pd.DataFrame, images: pd.DataFrame, types: Sequence[str]) -> Figure:
    """The density of each type over the area that has images, each on its own scale (Figure 1)."""
    ranges = []
    for axis in ("longitude", "latitude"):
        low, high = images[axis].min(), images[axis].max()
        margin = max(0.04 * (high - low), 0.001)
        ranges.append((low - margin, high + margin))
    groups = dict(list(crimes.groupby("type")))
    grids = [
        np.histogram2d(groups[name]["longitude"], groups[name]["latitude"], HEAT_CELLS, ranges)[0]
        for name in types
    ]
    titles = [f"{name} ({grid.sum():,.0f})" for name, grid in zip(types, grids, strict=True)]
    figure, panels = _maps(titles, images["latitude"], 5, 2.2)
    for axes, grid in zip(panels, grids, strict=True):
        density = np.sqrt(gaussian_filter(grid.T, 1.3))
        extent = (*ranges[0], *ranges[1])
        axes.imshow(density, HEAT, extent=extent, origin="lower", aspect=axes.get_aspect())
    return figure


def viewpoint_maps(
    images: pd.DataFrame, roads: pd.DataFrame | None, crimes: pd.DataFrame
) -> Figure:
    """Every image, and a close-up of the busiest part with headings and crimes (Figure 3)."""
    titles = ["A dot for each place", "Close-up: an arrow for each view, and crimes in red"]
    figure, (whole, close) = _maps(titles, images["latitude"], 2, 5)
    _scatter(whole, images, None)
    cells = (images[["longitude", "latitude"]] / CLOSE_UP_DEG).round()
    longitude, latitude = np.multiply(cells.value_counts().index[0], CLOSE_UP_DEG)
    reach = CLOSE_UP_DEG / np.cos(np.radians(latitude))

    def near(table: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
        east, north = table[f"{prefix}longitude"] - longitude, table[f"{prefix}latitude"] - latitude
        return table[(east.abs() < 2 * reach) & (north.abs() < 2 * CLOSE_UP_DEG)]

    if roads is not None:
        _draw_roads(close, near(roads, "start_"), 1)
    spots = near(crimes).drop_duplicates(["longitude", "latitude"])
    close.scatter(spots["longitude"], spots["latitude"], 5, "#d1495b", alpha=0.5, linewidths=0)
    shown = near(images)
    angle = np.radians(shown["heading_deg"])
    arrows = (shown["longitude"], shown["latitude"], np.sin(angle), np.cos(angle))
    close.quiver(*arrows, color=BLUE, scale=32, width=0.004)
    close.scatter(shown["longitude"], shown["latitude"], 9, BLUE, linewidths=0)
    close.set_xlim(longitude - reach, longitude + reach)
    close.set_ylim(latitude - CLOSE_UP_DEG, latitude + CLOSE_UP_DEG)
    return figure


def fold_maps(splits: pd.DataFrame) -> Figure:
    columns = [name for name in splits if name.startswith("spatial_") or name == "audit"]
    titles = ["Audit area" if n == "audit" else f"Fold {int(n[-1]) + 1}" for n in columns]
    figure, panels = _maps(titles, splits["latitude"], len(columns), 1.85)
    colours = {"train": BLUE, "test": "#e07b00", "buffer": "#cccccc"}
    for axes, column in zip(panels, columns, strict=True):
        _scatter(axes, splits, splits[column].map(colours).to_numpy())
    return figure


def prediction_maps(places: pd.DataFrame, count: int = 4) -> Figure:
    """Recorded above predicted, on one scale per type, for the types that vary most."""
    spread = places.filter(regex="^share_").std().nlargest(count)
    types = [name.removeprefix("share_") for name in spread.index]
    pairs = list(itertools.product(("share", "predicted"), types))
    shown = [100 * places[f"{kind}_{name}"] for kind, name in pairs]
    titles = [
        f"{name}: {'recorded' if kind == 'share' else kind}, {own.min():.0f}% to {own.max():.0f}%"
        for (kind, name), own in zip(pairs, shown, strict=True)
    ]
    figure, panels = _maps(titles, places["latitude"], len(types), 2.75)
    for axes, (_, name), own in zip(panels, pairs, shown, strict=True):
        most = 100 * places[[f"share_{name}", f"predicted_{name}"]].max(axis=None)
        _scatter(axes, places, own.to_numpy(), cmap=SCALE, vmin=0, vmax=most)
        figure.colorbar(axes.collections[0], shrink=0.5, format="%d%%").ax.tick_params(labelsize=7)
    return figure


def sweep_figure(rows: Sequence[RankingScore]) -> Figure:
    """Scores by radius (Figure 5). A radius that was not run leaves a gap."""
    figure = Figure(figsize=(11, 3.3), dpi=100, layout="constrained")
    table = pd.DataFrame(map(dict, rows))
    metric = table["variant"].str.endswith(" m").all()
    table["radius"] = table["variant"].str[:-2].astype(int) if metric else table["radius_ft"]
    label = f"radius ({'m' if metric else 'ft'})"
    measures = {"ndcg_5": "nDCG@5", "p_5": "P@5", "skill": "Skill"}
    for axes, (column, title) in zip(figure.subplots(1, 3), measures.items(), strict=True):
        for model, scores in table.groupby("model", sort=False):
            line = "o-" if scores["uses_photo"].any() else ".--"
            axes.plot(scores["radius"], scores[column].astype(float), line, label=model)
        axes.set(title=title, xlabel=label, xticks=table["radius"].unique())
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    if table["synthetic"].any():
        figure.text(0.99, 0.95, "Synthetic pictures", ha="right", fontsize=9)
    return figure
