"""The answers of `rank` and `locate`, as tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from streetnet_platform.imagery.catalogue import positions_of
from streetnet_platform.imagery.listing import as_text
from streetnet_platform.ranking.saved import FLAGS


def rankings_table(results: Sequence[dict[str, Any]], photos: Sequence[Path]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "file": as_text(Path(result["file"])),
            "top_type": result["ranking"][0]["type"],
            **{flag: result[flag] for flag in FLAGS},
            **{f"share_{entry['type']}": entry["share"] for entry in result["ranking"]},
            **{
                f"{figure}_{entry['type']}": entry[figure]
                for entry in (result["counts"] or {}).get("types", ())
                for figure in ("expected", "low", "high")
            },
        }
        for result in results
    ).join(positions_of(photos), on="file")
    if "location" in results[0]:
        sure = pd.DataFrame(r["location"] if r["recorded"] else {} for r in results)
        sure = sure.reindex(columns=["latitude", "longitude", "source", "confidence"])
        table[["latitude", "longitude", "position_source", "position_confidence"]] = sure
    return table


def locations_table(results: Sequence[dict[str, Any]]) -> pd.DataFrame:
    columns = ["latitude", "longitude", "confidence", "within_km", "gallery", "model", "synthetic"]
    return pd.DataFrame(
        {
            "file": result["file"] and as_text(Path(result["file"])),
            **{name: result[name] for name in columns},
            "best_match": next((match["file"] for match in result["matches"]), None),
        }
        for result in results
    )
