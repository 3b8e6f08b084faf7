"""Photo folders as cameras and other tools leave them."""

import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes.imagery import Shot, direction_at
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from support import jpeg

from streetnet_platform.errors import InputError
from streetnet_platform.imagery.photos import UnreadablePhotoError, open_photo
from streetnet_platform.imagery.provider import create_provider
from streetnet_platform.imagery.providers.captures import angle_between_deg
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings

PLACE = {1: "N", 2: (41, 54, 0), 3: "W", 4: (87, 42, 0)}
TAKEN = "2021:03:15 10:00:00"
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="urn:rdf">'
    '<rdf:Description xmlns:exif="urn:exif" xmlns:GPano="urn:pano" {}</rdf:RDF></x:xmpmeta>'
)


def folder(files, **imagery):
    for name, content in files.items():
        (path := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    imagery |= {"provider": "folder", "folder": "photos", "size_px": 64}
    provider = create_provider(
        "x", CitySettings(timezone="America/Chicago", imagery=imagery), Home.at()
    )
    return provider.find(None, None), provider


def tagged(main=(), details=(), gps=PLACE, xmp=""):
    exif = Image.Exif()
    exif.update(main)
    exif[IFD.Exif], exif[IFD.GPSInfo] = dict(details), dict(gps)
    return jpeg(exif=exif, xmp=XMP.format(xmp).encode() if xmp else b"")


NOTES = {"MAPLatitude": 41.9, "MAPLongitude": -87.7, "MAPCaptureTime": "2021_03_15_15_00_00_000"}
TAGS = {
    "digitised": {"details": {Base.DateTimeDigitized: TAKEN}},
    "in the main table": {"main": {Base.DateTimeOriginal: TAKEN}},
    "last saved": {"main": {Base.DateTime: TAKEN}},
    "GPS, over zeros and a later edit": {
        "main": {Base.DateTime: "2024:01:01 00:00:00"},
        "details": {Base.DateTimeOriginal: "0000:00:00 00:00:00"},
        "gps": PLACE | {GPS.GPSDateStamp: "2021:03:15", GPS.GPSTimeStamp: (15, 0, 0)},
    },
    "XMP attributes": {
        "gps": {},
        "xmp": 'exif:GPSLatitude="41,54.0N" exif:GPSLongitude="87,42,0W" '
        'exif:DateTimeOriginal="2021-03-15T10:00:00-05:00"/>',
    },
    "XMP elements": {
        "gps": {},
        "details": {Base.DateTimeOriginal: TAKEN},
        "xmp": "><exif:GPSLatitude>+41.9</exif:GPSLatitude>"
        "<exif:GPSLongitude>-87.7</exif:GPSLongitude></rdf:Description>",
    },
    "broken XMP": {"details": {Base.DateTimeOriginal: TAKEN}, "xmp": "<<"},
    "mapillary_tools": {"gps": {}, "main": {Base.ImageDescription: json.dumps(NOTES)}},
}


@pytest.mark.parametrize("form", TAGS)
def test_place_and_date_wherever_the_tags_have_them(form):
    found, _ = folder({"a.jpg": tagged(**TAGS[form])})
    (image,) = found.images.itertuples()
    assert (image.latitude, image.longitude) == pytest.approx((41.9, -87.7))
    assert str(image.captured) == "2021-03-15 15:00:00+00:00"
    assert bool(found.notes) == (form == "last saved")


def test_a_true_heading_is_read_beside_a_full_listing_and_a_magnetic_one_is_unknown():
    files = {
        f"{ref}.jpg": tagged(gps={GPS.GPSImgDirectionRef: ref, GPS.GPSImgDirection: 90})
        for ref in "MT"
    }
    listing = "file,lat,lon,captured\n" + "".join(f"{name},41.9,-87.7,2021\n" for name in files)
    headings = folder(files | {"photos.csv": listing})[0].images["heading_deg"]
    assert headings.fillna(-1).tolist() == [-1, 90]


def test_a_panorama_is_cut_into_views_that_face_where_they_say():
    buffer, about = (
        io.BytesIO(),
        'GPano:ProjectionType="equirectangular" GPano:PoseHeadingDegrees="120"/>',
    )
    Image.open(io.BytesIO(Shot("a", 0, 0, compass_deg=120).picture())).save(
        buffer, "JPEG", xmp=XMP.format(about).encode()
    )
    listing = "file,lat,lon,captured\na.jpg,41.9,-87.7,2021"
    found, provider = folder({"a.jpg": buffer.getvalue(), "photos.csv": listing})
    assert found.images["heading_deg"].tolist() == [120, 210, 300, 30]
    assert found.images["place"].nunique() == 1
    painted = [direction_at(each.jpeg)[0] for each in provider.fetch(found.images[1:])]
    assert angle_between_deg(np.array(painted), np.array([210, 300, 30])).max() < 1.5


ZENSVI = (
    "id,captured_at,compass_angle,is_pano,sequence_id,lon,lat\n"
    "101,1615827600000,234.5,False,s1,-87.7,41.9\n"
    + "".join(f"{n},1615827600000,10,False,s2,-87.7,41.9\n" for n in (102, 103))
)


@pytest.mark.parametrize("name", ["photos.csv", "mly_pids.csv"])
def test_another_tools_listing(name):
    listing = ZENSVI if name != "photos.csv" else ZENSVI[: ZENSVI.index("102,")]
    files = {"svi/batch_1/101.png": jpeg(), "unlisted.jpg": jpeg(), "urls.csv": "id,url\n101,x"}
    found, _ = folder(files | {name: listing}, captured="2001-01-01")
    (image,) = found.images.itertuples()
    assert (image.reference, image.heading_deg) == ("svi/batch_1/101.png", 234.5)
    assert str(image.captured) == "2021-03-15 17:00:00+00:00"
    assert found.notes[-2:] == [f"1 files are not in {name}", "did not use the columns sequence_id"]


def test_two_listings_are_refused_and_a_locators_guesses_are_none():
    guesses = "file,latitude,longitude,confidence\n101.jpg,41,-87,0.1"
    assert (
        folder({"101.jpg": jpeg(), "a.csv": ZENSVI, "guess.csv": guesses})[0].images["latitude"][0]
        == 41.9
    )
    with pytest.raises(InputError, match=r"a\.csv and b\.csv list its photos"):
        folder({"b.csv": ZENSVI})


@pytest.mark.parametrize(("white", "kind"), [(65535, "u2"), (4095, "u2"), (1023, "i4"), (1, "f4")])
def test_a_deep_picture_keeps_its_tone(white, kind):
    Image.fromarray((np.linspace(0.2, 0.8, 64).reshape(8, 8) * white).astype(kind)).save("a.tif")
    assert np.mean(open_photo(Path("a.tif"), 8)) == pytest.approx(127.5, abs=1)


def test_twelve_bits_of_colour_are_refused_and_not_stored_black():
    cv2.imwrite("a.tif", np.full((8, 8, 3), 3000, np.uint16))
    with pytest.raises(UnreadablePhotoError, match="too dark"):
        open_photo(Path("a.tif"), 8)
    cv2.imwrite("a.tif", np.full((8, 8, 3), 128 << 8, np.uint16))
    assert open_photo(Path("a.tif"), 8).getpixel((0, 0)) == (128, 128, 128)
