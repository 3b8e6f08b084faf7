"""What a photo's own EXIF and XMP say of where, when and which way it was taken."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from streetnet_platform.imagery.photos import is_deep, opened

# Of a position: 41,52.8N or 41,52,48N in XMP, and -87.63 from drones.
_ANGLE = re.compile(r"([-+]?)([\d.]+)(?:,([\d.]+))?(?:,([\d.]+))?\s*([NSEW]?)")


@dataclass(frozen=True)
class Metadata:
    latitude: float = math.nan
    longitude: float = math.nan
    # From true north. In a panorama, that of the centre column.
    heading_deg: float = math.nan
    captured: str | None = None
    # When the file was last saved, which may be long after the photo was taken.
    modified: str | None = None
    aspect: float = math.nan
    deep: bool = False


def read_metadata(path: Path) -> Metadata:
    with opened(path) as image:
        main = image.getexif()
        gps, exif = main.get_ifd(IFD.GPSInfo), {**main, **main.get_ifd(IFD.Exif)}
        xmp = _xmp(image) | _mapillary_notes(exif.get(Base.ImageDescription))
        aspect, deep = image.width / image.height, is_deep(image)
    latitude = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef))
    longitude = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef))
    if not (math.isfinite(latitude + longitude) and (latitude or longitude)):
        latitude, longitude = (_angle(xmp.get(name)) for name in ("gpslatitude", "gpslongitude"))
    heading_deg = next(filter(math.isfinite, _headings_deg(gps, xmp)), math.nan)
    captured = next(filter(None, _dates(exif, gps, xmp)), None)
    modified = _stamp(exif.get(Base.DateTime), exif.get(Base.OffsetTime))
    return Metadata(latitude, longitude, heading_deg, captured, modified, aspect, deep)


def _headings_deg(gps: Mapping[int, Any], xmp: Mapping[str, Any]) -> Iterator[float]:
    """A magnetic heading can be 20° from the true one, so it counts as unknown."""
    yield _angle(xmp.get("poseheadingdegrees"))
    if not str(gps.get(GPS.GPSImgDirectionRef)).upper().startswith("M"):
        yield _degrees((gps.get(GPS.GPSImgDirection), 0, 0), None)
    if xmp.get("gpsimgdirectionref") != "M":
        with suppress(ValueError, ZeroDivisionError):
            whole, _, divisor = str(xmp.get("gpsimgdirection")).partition("/")
            yield float(whole) / float(divisor or 1)


def _dates(
    exif: Mapping[int, Any], gps: Mapping[int, Any], xmp: Mapping[str, Any]
) -> Iterator[str | None]:
    yield _stamp(exif.get(Base.DateTimeOriginal), exif.get(Base.OffsetTimeOriginal))
    yield _stamp(xmp.get("datetimeoriginal"))
    if day := _stamp(gps.get(GPS.GPSDateStamp)):
        with suppress(TypeError, ValueError):
            yield "{} {:02d}:{:02d}:{:02d}Z".format(day, *map(int, gps.get(GPS.GPSTimeStamp, 0)))
        yield day
    yield _stamp(exif.get(Base.DateTimeDigitized), exif.get(Base.OffsetTimeDigitized))
    yield from (_stamp(xmp.get(name)) for name in ("datecreated", "createdate", "firstphotodate"))


def _stamp(text: object, offset: object = None) -> str | None:
    """Cameras with no clock set write blanks or zeros."""
    stamp = "".join(part.strip("\0 :") for part in (text, offset) if isinstance(part, str))
    return stamp if isinstance(text, str) and re.match("[12]", text) else None


def _xmp(image: Image.Image) -> dict[str, Any]:
    """Its values by their name in lower case, whatever their namespace and depth."""

    def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else ((name, each) for each in value)
            yield from (leaf for item in items for leaf in leaves(*item))
        else:
            yield name.lower(), value

    try:
        return dict(leaves("", image.getxmp()))
    except ParseError, ValueError, LookupError:
        return {}


def _mapillary_notes(description: object) -> dict[str, Any]:
    """mapillary_tools keeps its facts as JSON in the description. These are their XMP names."""
    with suppress(ValueError, AttributeError, KeyError):
        notes = json.loads(str(description))
        time = "".join(notes.get("MAPCaptureTime", "").split("_")[:6])
        return {
            "gpslatitude": notes["MAPLatitude"],
            "gpslongitude": notes["MAPLongitude"],
            "gpsimgdirection": (notes.get("MAPCompassHeading") or {}).get("TrueHeading"),
            "datetimeoriginal": time and f"{time}Z",
        }
    return {}


def _angle(text: object) -> float:
    if not (match := _ANGLE.fullmatch(str(text).strip())):
        return math.nan
    return _degrees(
        [part or 0 for part in match.group(2, 3, 4)], "S" * (match[1] == "-") + match[5]
    )


def _degrees(parts: Any, hemisphere: str | None) -> float:
    """NaN for a tag that is missing, or that was written without a fix."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        degrees, minutes, seconds = map(float, parts)
        sign = -1 if str(hemisphere).upper().startswith(("S", "W")) else 1
        return sign * (degrees + minutes / 60 + seconds / 3600)
    return math.nan
