"""Views that another tool has described: a table of positions and features, with no pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streetnet_platform.common.files import digest
from streetnet_platform.errors import InputError
from streetnet_platform.imagery.catalogue import ALL_TYPES, Catalogue, note_unplaced, places_of
from streetnet_platform.imagery.listed import COLUMNS, NUMBERS, note_problem
from streetnet_platform.imagery.provider import FetchedImage, FoundImages, conform
from streetnet_platform.imagery.providers.folder import FolderProvider
from streetnet_platform.imagery.providers.table_features import (
    FeatureSelection,
    infer_features,
    match_features,
)
from streetnet_platform.sources.tables.headers import GEOMETRY_HEADERS
from streetnet_platform.sources.tables.numbers import code_sql, decimal_sql
from streetnet_platform.sources.tables.parts import named, parts_of
from streetnet_platform.sources.tables.reader import Connection, load_all_columns, scratch_database

# A column is numeric if this share of its cells that are not blank are numbers.
NUMERIC_SHARE = 0.95


@dataclass(frozen=True)
class Described:
    catalogue: Catalogue
    # A row for each of the catalogue's, and the columns in order of their names.
    features: pd.DataFrame


class TableProvider(FolderProvider):
    def read(self) -> Catalogue:
        return self.described.catalogue

    def as_images(self, photos: pd.DataFrame) -> FoundImages:
        skipped, views = photos["problem"].value_counts(), photos[photos["problem"].isna()]
        assert self.settings.file is not None
        images = views.assign(
            image_id=_ids(views),
            place=places_of(views),
            source="table",
            credit=f"Views described in {self.settings.file.name}",
            reference=views["file"],
        )
        return FoundImages(conform(images.sort_values("image_id")), skipped.to_dict())

    def fetch(self, images: pd.DataFrame) -> Iterator[FetchedImage]:
        return (FetchedImage(each, None, "a table has no pictures") for each in images["image_id"])

    def features(self, image_ids: pd.Series) -> pd.DataFrame:
        rows = self.described.catalogue.rows
        rows = rows[rows["problem"].isna()]
        return self.described.features.loc[rows.index].set_axis(_ids(rows)).loc[image_ids]

    @cached_property
    def described(self) -> Described:
        path, id_header = self.settings.file, self.settings.id
        assert path is not None
        wanted = {role: COLUMNS[role] for role in (*NUMBERS, "captured", "panorama")}
        wanted |= {"file": (id_header or "id",), "panorama": (self.settings.group or "panorama",)}
        for axis, header in zip(NUMBERS, GEOMETRY_HEADERS, strict=False):
            wanted[axis] += (header,)
        with parts_of(path) as parts, scratch_database("UTC") as database:
            if parts[1:]:
                raise InputError(f"{path}: has several tables ({named(parts)}), and needs one.")
            loaded = load_all_columns(database, parts[0], wanted, None)
            for role in ("latitude", "longitude", *["file"] * bool(id_header)):
                if not loaded.has(role):
                    raise loaded.missing(path, repr(wanted[role][0]))
            read = dict.fromkeys(NUMBERS, decimal_sql) | {"file": code_sql, "panorama": code_sql}
            roles = (f"{read.get(r, str)(f'c{n}')} AS {r}" for r, n in loaded.positions.items())
            rows = database.sql(f"SELECT {', '.join(roles)} FROM raw").df()
            others = {h: n for n, h in enumerate(loaded.headers) if h in loaded.unused}
            mark = _detect_grouping_mark(database, f"c{loaded.positions['latitude']}")
            cells = (
                f"{_build_number_sql(f'c{n}', mark)}, c{n} IS NOT NULL" for n in others.values()
            )
            table = database.sql(f"SELECT rowid, {', '.join(cells)} FROM raw").df()
        numbers, filled = (
            table.iloc[:, start::2].set_axis(list(others), axis=1) for start in (1, 2)
        )
        numeric = numbers.notna().sum() >= np.maximum(NUMERIC_SHARE * filled.sum(), 1)
        if not numeric.any():
            raise InputError(f"{path}: has no column of numbers to use as a feature.")
        selection = self._select_features(list(others), numbers.loc[:, numeric], rows)
        features = numbers[sorted(selection.features)].astype("float32")

        rows = rows.reindex(columns=list(ALL_TYPES)).astype(ALL_TYPES)
        rows["file"] = rows["file"].fillna(
            "row " + (rows.index + 1).astype("str").to_series(rows.index)
        )
        note_unplaced(rows)
        note_problem(rows, features.isna().all(axis=1), "no features")
        note_problem(rows, rows.duplicated(["file", "heading_deg"]), "listed twice")
        remarks = {
            "took a column's median for a cell with no number": features.isna().any(axis=None),
            f"{len(loaded.malformed):,} lines have the wrong number of cells": loaded.malformed,
        }
        notes = selection.format_notes() + [note for note, applies in remarks.items() if applies]
        return Described(Catalogue(rows, path, notes), features.fillna(features.median()))

    def _select_features(
        self, headers: list[str], numbers: pd.DataFrame, views: pd.DataFrame
    ) -> FeatureSelection:
        if self.settings.features:
            return match_features(headers, list(numbers), self.settings.features)
        positions = views[["latitude", "longitude"]].to_numpy("float64")
        selection = infer_features(headers, numbers, positions, self.city.named_types or ())
        if not selection.features:
            raise InputError(
                f"{self.settings.file}: has {'; '.join(selection.format_notes())}. "
                "Name the columns to use in imagery.features."
            )
        return selection


def _detect_grouping_mark(database: Connection, latitude_column: str) -> str:
    """Return the thousands separator: "." if `latitude_column` has decimal commas, else ","."""
    query = f"SELECT avg(contains({latitude_column}, ',')::INT) > 0.5 FROM raw"
    return "." if database.sql(query).fetchall()[0][0] else ","


def _build_number_sql(column: str, grouping_mark: str) -> str:
    """Return SQL that reads `column` as a number, so that the count 1,234 is not read as 1.234."""
    pattern = rf"-?[1-9]\d{{0,2}}([{grouping_mark}]\d{{3}})+([.,]\d+)?"
    return f"""CASE WHEN contains({column}, '{grouping_mark}')
            AND regexp_full_match({column}, '{pattern}')
        THEN try_cast(replace(replace({column}, '{grouping_mark}', ''), ',', '.') AS DOUBLE)
        ELSE {decimal_sql(column)} END"""


def _ids(views: pd.DataFrame) -> list[str]:
    return list(
        map(digest, views["file"], views["heading_deg"].astype("str").fillna(""), strict=True)
    )
