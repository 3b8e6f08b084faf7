"""What an interactive map is made of, and packing it into the page. `map.js` draws it."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from streetnet_platform.common.arrays import Array
from streetnet_platform.common.progress import printable
from streetnet_platform.imagery.photos import encode_jpeg, open_photo
from streetnet_platform.imagery.shards import read_jpegs
from streetnet_platform.reports.previews import data_uri

STEP_DEG = 1e-5
THUMBNAIL_PX, THUMBNAIL_QUALITY = 128, 65


@dataclass(frozen=True)
class View:
    """One way to colour a layer. Its tables have a row per shape, and a column per type."""

    label: str
    column: str
    explanation: str
    values: pd.DataFrame
    # Counts can be added over types. Errors take a scale that is even about zero.
    kind: str = "count"
    digits: int = 0
    ranges: tuple[pd.DataFrame, pd.DataFrame] | None = None


@dataclass(frozen=True)
class Layer:
    # What one shape is called, such as "street".
    noun: str
    shapes: Array
    names: pd.Series
    views: Sequence[View]
    # A line about each shape.
    remarks: pd.Series | None = None
    # The row of a shape -> its photos' numbers in the album.
    photos: Mapping[int, Sequence[int]] = field(default_factory=dict)
    # A point per shape, to draw a line to.
    pointers: Array | None = None


@dataclass
class Album:
    """The small copies of photos that one map embeds, up to a number."""

    room: int
    pictures: list[tuple[str, str]] = field(default_factory=list)
    _numbers: dict[str, int] = field(default_factory=dict)

    def add(self, shards: Path, images: pd.DataFrame) -> pd.Series:
        """The number of each of these rows of a shard index that it holds, or has room for."""
        new = images[~images["image_id"].isin(self._numbers)].drop_duplicates("image_id")
        new = new.head(self.room - len(self.pictures))
        jpegs = read_jpegs(shards, new) if len(new) else ()
        for image, jpeg in zip(new.itertuples(), jpegs, strict=True):
            small = encode_jpeg(open_photo(jpeg, THUMBNAIL_PX), THUMBNAIL_QUALITY)
            self._numbers[image.image_id] = len(self.pictures)
            self.pictures.append((data_uri(small, "jpeg"), printable(image.credit)))
        return images["image_id"].map(self._numbers).dropna().astype(int)


def packed_map(layers: Sequence[Layer], album: Album) -> str:
    """Gzipped JSON in base64, so no text in it can end the element that holds it."""
    content = {"layers": list(map(_layer, layers)), "photos": album.pictures, "step": STEP_DEG}
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def _layer(layer: Layer) -> dict[str, Any]:
    points, owner = shapely.get_coordinates(
        shapely.simplify(layer.shapes, STEP_DEG), return_index=True
    )
    steps = np.diff(np.rint(points / STEP_DEG).astype(np.int64), axis=0, prepend=0)
    return {
        "noun": layer.noun,
        "dimensions": int(shapely.get_dimensions(layer.shapes[0])),
        "sizes": np.bincount(owner, minlength=len(layer.shapes)).tolist(),
        "steps": steps.ravel().tolist(),
        "names": _texts(layer.names),
        "remarks": None if layer.remarks is None else _texts(layer.remarks),
        "views": list(map(_view, layer.views)),
        "photos": {int(row): list(map(int, own)) for row, own in layer.photos.items()},
        "pointers": None if layer.pointers is None else layer.pointers.round(5).tolist(),
    }


def _texts(column: pd.Series) -> list[str]:
    return [printable(text) for text in column.fillna("").astype(str)]


def _view(view: View) -> dict[str, Any]:
    def whole(table: pd.DataFrame, digits: int) -> list[list[int | None]]:
        scaled = (table.astype(float) * 10**digits).round().astype("Int64")
        return [column.to_numpy(object, na_value=None).tolist() for _, column in scaled.items()]

    about = {name: getattr(view, name) for name in ("label", "column", "explanation", "kind")}
    return about | {
        "types": [printable(name) for name in view.values],
        "digits": view.digits,
        "values": whole(view.values, view.digits),
        "ranges": view.ranges and [whole(end, 0) for end in view.ranges],
    }
