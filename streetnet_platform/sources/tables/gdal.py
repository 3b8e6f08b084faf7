"""Calls to GDAL, with its failures turned into plain messages."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from streetnet_platform.errors import InputError
from streetnet_platform.sources.tables.archives import check_zip


@contextmanager
def _reading(origin: object) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL remarks on every odd cell
            yield
    except (DataSourceError, DataLayerError, zipfile.BadZipFile, ValueError) as error:
        cause = str(error).split(";")[0]
        raise InputError(f"{origin}: cannot be read as a GIS file: {cause}") from None


def list_layers(path: Path, origin: object) -> list[tuple[str, str]]:
    """The name and the type of geometry of each."""
    if path.suffix.lower() in (".geojson", ".json"):  # it has one, and GDAL would parse it all
        return [("", "Unknown")]
    with _reading(origin):
        check_zip(path)
        return [(name, str(geometry)) for name, geometry in pyogrio.list_layers(path)]


def read_layer(path: Path, layer: str | None, origin: object) -> gpd.GeoDataFrame:
    with _reading(origin):
        if path.suffix.lower() in (".parquet", ".pq"):
            return gpd.read_parquet(path).rename(columns=str)
        return gpd.read_file(path, layer=layer, datetime_as_string=True, on_invalid="ignore")
