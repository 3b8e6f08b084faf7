"""Saved rankers and locators as MLflow `pyfunc` models. Stored models name this module."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST

from streetnet_platform.errors import InputError
from streetnet_platform.geolocation.saved import SavedLocator
from streetnet_platform.imagery.photos import UnreadablePhotoError
from streetnet_platform.ranking.saved import SavedRanker


@dataclass(frozen=True)
class Served:
    saved: SavedRanker | SavedLocator

    def predict(self, table: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        files = table.filter(["image", "video"]).map(_decoded, na_action="ignore")
        try:
            return self.saved.predict_table(table.assign(**files))
        except UnreadablePhotoError as error:
            message = f"A photo or video cannot be read: {error}."
            raise MlflowException(message, BAD_REQUEST) from None
        except InputError as error:
            raise MlflowException(str(error), BAD_REQUEST) from None


def _decoded(content: bytes | str) -> bytes:
    return base64.b64decode(content) if isinstance(content, str) else content


def _load_pyfunc(path: str) -> Served:
    """MLflow calls this by name."""
    kind = SavedLocator if Path(path, "locator.npz").exists() else SavedRanker
    return Served(kind.load(Path(path)))
