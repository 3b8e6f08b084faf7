"""What a result rests on. Each asset's stamp gathers it from the assets before it."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from streetnet_platform.tracking.tracker import Tracker

# The key of an asset -> any of `seed`, `record_period`, `sources` and, for data, its `version`.
Provenance = dict[str, dict[str, str]]
SHOWN_SOURCES = 12
PAPERS = (
    "Kaiqun Fu, Zhiqian Chen and Chang-Tien Lu. 2018. StreetNet: Preference Learning with "
    "Convolutional Neural Network on Urban Crime Perception. In Proceedings of the 26th ACM "
    "SIGSPATIAL International Conference on Advances in Geographic Information Systems, Seattle. "
    "doi:10.1145/3274895.3274975",
    "Raghuraman Gopalan. 2015. Hierarchical Sparse Coding With Geometric Prior For Visual "
    "Geo-location. In Proceedings of the IEEE Conference on Computer Vision and Pattern "
    "Recognition (CVPR), Boston.",
)


def release() -> str:
    return version("streetnet-platform")


def named_sources(what: str, origins: Sequence[Path | str]) -> dict[str, str]:
    """Files go by their names alone, since reports and runs are shared."""
    names = [origin.name if isinstance(origin, Path) else origin for origin in origins]
    more = f" and {len(names) - SHOWN_SOURCES:,} more" if names[SHOWN_SOURCES:] else ""
    return {"sources": f"{what}: {', '.join(names[:SHOWN_SOURCES])}{more}"}


def provenance_summary(provenance: Provenance) -> dict[str, str]:
    def joined(name: str) -> str:
        values = (facts[name] for facts in provenance.values() if name in facts)
        return "; ".join(dict.fromkeys(values)) or "none"

    facts = {name: joined(name) for name in ("seed", "record_period", "sources")}
    return {"streetnet_version": release(), **facts}


def with_provenance(tracker: Tracker, provenance: Provenance) -> Tracker:
    """One whose runs say what they rest on."""
    data = {key: facts["version"] for key, facts in provenance.items() if "version" in facts}
    return replace(tracker, tags=provenance_summary(provenance), data=data)
