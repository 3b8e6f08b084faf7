"""Decides which photos the report may embed."""

import re

import pandas as pd

from streetnet_platform.settings.project import ReportSettings

RESTRICTED_PROVIDERS = ("google", "cyclomedia")
OPEN_LICENCE_PATTERN = re.compile(
    r"\bcc[ _-]?(?:by|0)|creative ?commons|public domain|etalab|licence ouverte|\bodbl\b"
    r"|open government licen[cs]e",
    re.IGNORECASE,
)
VENDOR_PATTERN = re.compile(
    r"google|street[ _-]?view|cyclomedia|street[ _-]?smart|streetside|look[ _-]?around"
    r"|baidu|yandex|tencent|kakao|(?<![a-z])(?:gsv|bing|naver)(?![a-z])",
    re.IGNORECASE,
)
# A copyright notice grants no right to share, unless an open licence accompanies it.
RESTRICTION_PATTERN = re.compile(
    r"©|\(c\)|copyright|rights reserved|proprietary|confidential|internal|under (?:contract|nda)"
    r"|licen[cs]e not stated|\b(?:no|not|never)\b.*(?:shar|distribut|publi|reproduc)",
    re.IGNORECASE,
)
# Downloaders of Street View name a file or directory by the panorama's id: 16 bytes in base64url.
PANORAMA_ID_PATTERN = re.compile(r"(?:^|/)[A-Za-z0-9_-]{21}[AQgw](?![A-Za-z0-9])")


def find_embeddable_photos(images: pd.DataFrame, report_settings: ReportSettings) -> pd.Series:
    """Return a mask of the rows of the shard index `images` that the report may embed."""
    return ~find_restricted_photos(images) & (report_settings.map_photos > 0)


def find_restricted_photos(images: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows of the shard index `images` whose terms forbid sharing.

    The provider decides first, and then an open licence in `credit`. Otherwise a photo is
    restricted by a vendor or a restriction in `credit`, or by a vendor or a pano id in its path.
    """
    credits = images["credit"].fillna("")
    paths = images["reference"].where(images["source"] == "folder").fillna("")
    has_restriction = (
        credits.str.contains(VENDOR_PATTERN)
        | credits.str.contains(RESTRICTION_PATTERN)
        | paths.str.contains(VENDOR_PATTERN)
        | paths.str.contains(PANORAMA_ID_PATTERN)
    )
    is_open = credits.str.contains(OPEN_LICENCE_PATTERN)
    return images["source"].isin(RESTRICTED_PROVIDERS) | (has_restriction & ~is_open)
