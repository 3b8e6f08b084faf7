import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import webdataset
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational
from support import degrees, jpeg

from streetnet_platform.errors import InputError
from streetnet_platform.imagery import shards
from streetnet_platform.imagery.metadata import read_metadata
from streetnet_platform.imagery.photos import UnreadablePhotoError, open_photo
from streetnet_platform.imagery.provider import FetchedImage, create_provider
from streetnet_platform.imagery.shards import pack, read_jpegs, write_shard
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings

LISTING = "file,latitude,longitude,captured\n" + "".join(
    f"{name}.jpg,41.9{n},-87.7,2020-06-1{n + 3}\n" for n, name in enumerate("abc")
)


def folder_provider(listing=LISTING, **photos):
    Path("photos").mkdir(exist_ok=True)
    plain = {name: jpeg((60 * n, 0, 0)) for n, name in enumerate("abc")}
    for name, content in (plain | photos).items():
        Path("photos", f"{name}.jpg").write_bytes(content)
    if listing:
        Path("photos/photos.csv").write_text(listing)
    imagery = {"provider": "folder", "folder": "photos"}
    return create_provider(
        "x", CitySettings(timezone="America/Chicago", imagery=imagery), Home.at()
    )


def tagged(latitude=(41, 54, 0), longitude=(87, 42, 0)):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: latitude, 3: "W", 4: longitude}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2020:06:13 07:00:00"}
    return jpeg(exif=exif)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert open_photo(jpeg(size=(40, 20), exif=exif), 64).size == (20, 40)


def test_a_cut_off_jpeg_is_unreadable():
    buffer = io.BytesIO()
    Image.effect_noise((64, 64), 50).save(buffer, "JPEG")
    with pytest.raises(UnreadablePhotoError):
        open_photo(buffer.getvalue()[: buffer.tell() // 2], 64)


def test_sixteen_bit_grey_keeps_its_tone():
    Image.fromarray(np.full((8, 8), 128 << 8, np.uint16)).save("grey.png")
    assert open_photo(Path("grey.png"), 8).getpixel((0, 0)) == (128, 128, 128)


def test_gps_tags_without_a_fix_are_no_position():
    Path("a.jpg").write_bytes(tagged(*[(IFDRational(0, 0),) * 3] * 2))
    assert np.isnan(read_metadata(Path("a.jpg")).latitude)


def test_without_a_listing_exif_gives_place_and_date():
    found = folder_provider(None, a=tagged(), b=tagged()).find(None, None)
    assert found.skipped == {"no position": 1}
    image = found.images.iloc[0]
    assert (image["latitude"], image["longitude"]) == pytest.approx((41.9, -87.7))
    assert image["captured"] == pd.Timestamp("2020-06-13 12:00", tz="UTC")
    assert found.images["place"].nunique() == 1


def test_a_listing_from_a_spreadsheet_gives_the_same_images():
    clean = folder_provider().find(None, None).images
    saved = "My photos\n File ;Lat;LONGITUDE;Captured\n" + "".join(
        f".\\{name.upper()}.JPG;41,9{n};-87,7;1{n + 3}/06/2020\n" for n, name in enumerate("abc")
    )
    pd.testing.assert_frame_equal(folder_provider(saved).find(None, None).images, clean)


def test_a_few_bad_entries_are_counted_and_none_reaches_outside_the_folder():
    Path("secret.jpg").write_bytes(jpeg())
    found = folder_provider(LISTING + "../secret.jpg,41.9,-87.7,2020\na.jpg,41.9,-87.7,2020\n")
    found = found.find(None, None)
    assert found.skipped == {"no such photo in the folder": 1, "listed twice": 1}
    assert found.images["reference"].tolist() == ["a.jpg", "b.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        (LISTING.replace("latitude,longitude", "longitude,latitude"), "swapped"),
        (LISTING.replace("latitude", "north"), "no column 'latitude'"),
        (LISTING.replace("captured", "other"), "imagery.captured"),
        (LISTING.replace(".jpg", ".gif"), "3 of 3 .*no such photo"),
        (LISTING.splitlines()[0], "no photos"),
    ],
)
def test_bad_listings(listing, cause):
    with pytest.raises(InputError, match=rf"photos\.csv: .*{cause}"):
        folder_provider(listing).find(None, None)


def packed(provider):
    return pack(provider.find(None, None).images, provider, Path("shards"))


def test_a_corrupt_photo_is_skipped_but_mostly_corrupt_stops():
    result = packed(folder_provider(b=b"junk"))
    assert result.skipped == {"not an image": 1}
    assert result.index["reference"].tolist() == ["a.jpg", "c.jpg"]
    with pytest.raises(InputError, match=r"2 of 3 photos cannot be used.*a\.jpg"):
        packed(folder_provider(a=b"junk", b=b"junk"))


def test_webdataset_and_the_index_read_the_same_bytes(monkeypatch):
    monkeypatch.setattr(shards, "IMAGES_PER_SHARD", 2)
    index = packed(folder_provider()).index
    tars = sorted(map(str, Path("shards").glob("*.tar")))
    assert tars == ["shards/shard-000000.tar", "shards/shard-000001.tar"]
    samples = {s["__key__"]: s["jpg"] for s in webdataset.WebDataset(tars, shardshuffle=False)}
    originals = [Path("photos", name).read_bytes() for name in index["reference"]]
    assert [samples[key] for key in index["image_id"]] == originals
    assert list(read_jpegs(Path("shards"), index)) == originals


def test_only_new_images_are_fetched_and_a_replaced_one_leaves_the_shards():
    assert packed(folder_provider()).fetched == 3
    assert packed(folder_provider()).fetched == 0
    result = packed(folder_provider(b=jpeg((0, 255, 0))))
    assert result.fetched == 1
    assert result.files == ["shard-000001.tar", "shard-000001.parquet"]
    assert list(read_jpegs(Path("shards"), result.index))[1] == jpeg((0, 255, 0))


def test_a_key_with_a_dot_is_refused():
    with pytest.raises(ValueError, match="shard key"):
        write_shard(Path("shard-000000.tar"), [FetchedImage("38.9_-77.0", jpeg())])
    assert not list(Path().iterdir())


def test_generated_pictures_are_repeatable_dated_and_called_synthetic():
    provider = create_provider(
        "x", CitySettings(timezone="UTC", imagery={"provider": "synthetic"}), Home.at()
    )
    views = pd.DataFrame(
        {"place": "p", "road_deg": 90, "heading_deg": [0.0, 180.0], **degrees([(0, 0)] * 2)}
    )
    images = provider.find(views, middle := pd.Timestamp("2020-07-01", tz="UTC")).images
    assert (images["captured"] == middle).all()
    assert images["credit"].str.contains("synthetic").all()
    first, second = provider.fetch(images)
    assert first.jpeg != second.jpeg
    assert list(provider.fetch(images)) == [first, second]


@pytest.mark.parametrize(
    ("latitude", "longitude"),
    [
        ("41.9 N", "87.7° W"),
        ("41.9", "(87.7)"),
        ("41.9", "87.7-"),
        ("\uff14\uff11.\uff19", "−87.7"),
    ],
)
def test_positions_in_other_spellings(latitude, longitude):
    listing = f"file,latitude,longitude,captured\na.jpg,{latitude},{longitude},2020"
    images = folder_provider(listing).find(None, None).images
    assert images[["latitude", "longitude"]].to_numpy().tolist() == [[41.9, -87.7]]


@pytest.mark.parametrize(
    ("clean", "saved"),
    [
        (["007", "010", "100"], ["7", "10.0", "100"]),
        (["0071", "0a1f", "1000"], ["71", "0a1f", "1000"]),
    ],
)
def test_groups_that_lost_their_leading_zeros_are_the_same_groups(clean, saved):
    def places(ids):
        rows = [f"{name}.jpg,41.9,-87.7,2020,{n}" for name, n in zip("abc", ids, strict=True)]
        listing = "\n".join(["file,latitude,longitude,captured,panorama", *rows])
        return folder_provider(listing).find(None, None).images["place"].tolist()

    assert places(saved) == places(clean)
    assert len(set(places(clean))) == 3


def test_a_name_with_accents_matches_however_the_system_spells_it():
    provider = folder_provider("file,latitude,longitude,captured\ncaf\u00e9 1.jpg,41.9,-87.7,2020")
    Path("photos/a.jpg").rename("photos/cafe\u0301 1.jpg")
    assert len(provider.find(None, None).images) == 1
