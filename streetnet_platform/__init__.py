"""Rank the kinds of crime recorded around a place from a street photo."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streetnet_platform.features.extractor import Extractor as Extractor
    from streetnet_platform.geolocation.locator import Locator as Locator
    from streetnet_platform.imagery.provider import FetchedImage as FetchedImage
    from streetnet_platform.imagery.provider import FoundImages as FoundImages
    from streetnet_platform.imagery.provider import Provider as Provider
    from streetnet_platform.inference.locating import locate as locate
    from streetnet_platform.inference.ranking import rank as rank
    from streetnet_platform.project import Project as Project
    from streetnet_platform.ranking.ranker import Ranker as Ranker
    from streetnet_platform.ranking.ranker import as_shares as as_shares

_MODULES = {
    "Project": "project",
    "rank": "inference.ranking",
    "locate": "inference.locating",
    **dict.fromkeys(("Ranker", "as_shares"), "ranking.ranker"),
    "Extractor": "features.extractor",
    "Locator": "geolocation.locator",
    **dict.fromkeys(("Provider", "FoundImages", "FetchedImage"), "imagery.provider"),
}
__all__ = [*_MODULES]

# Both libraries read these when they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "true")
# NumPy and SciPy each bring an OpenBLAS, and the idle one would spin on the other's cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
# MLflow's own default waits four minutes before it says that a server is down.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
# Or it prints links on standard output, among our JSON.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name == "__version__":
        return import_module(f"{__name__}.pipeline.provenance").release()
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(name)
