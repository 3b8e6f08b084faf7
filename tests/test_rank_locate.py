"""`streetnet rank --locate`, in a town where block n has 20 + n thefts and five burglaries."""

import numpy as np
import pandas as pd
import pytest
import skimage.data
from blocks import SETTINGS, block_at, photo_of, town
from PIL import ExifTags, Image
from support import PHOTO_CITY, degrees, streetnet

pytestmark = pytest.mark.usefixtures("narrow_features")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = town(tmp_path_factory.mktemp("both"))
    records = [
        {"time": time, "kind": kind, **{k: v[0] for k, v in degrees(block_at(block)).items()}}
        for block in range(30)
        for kind, count in (("theft", 20 + block), ("burglary", 5))
        for time in ["2020-08-01"] * count + ["2019-02-01"] * 3
    ]
    pd.DataFrame(records).rename_axis("id").to_csv(project.folder / "crimes.csv")
    city = PHOTO_CITY.replace("models = []", 'models = "rls-hog"')
    project.config.write_text(city + SETTINGS + 'locators = "retrieval"')
    project.run()
    return project


def test_records_are_shown_where_the_place_is_sure_and_only_there(project):
    photo_of(17, np.random.default_rng(9)).save("a-known.jpg")
    Image.fromarray(skimage.data.chelsea()).save("b-cat.jpg")
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (41, 54, 0), 3: "W", 4: (87, 42, 0)}  # block 0
    photo_of(17, np.random.default_rng(9)).save("c-tagged.jpg", exif=exif)
    known, cat, tagged = project("rank", ".", "--locate", "--json", "--out", "map.csv").json

    assert (known["location"]["source"], tagged["location"]["source"]) == ("gallery", "gps")
    counts = [{t["type"]: t["count"] for t in r["recorded"]["types"]} for r in (known, tagged)]
    assert counts == [{"theft": 37, "burglary": 5}, {"theft": 20, "burglary": 5}]
    assert known["recorded"]["radius_m"] == 100  # the confidence's distance, which passes 300 ft
    assert cat["recorded"] is None
    assert known["ranking"] == project("rank", ".", "--json").json[0]["ranking"]
    assert pd.read_csv("map.csv")["latitude"].notna().tolist() == [True, False, True]
    printed = project("rank", ".", "--locate").out
    assert "42 crimes recorded within 100 m, 2020-08-01 to 2020-08-31" in printed  # dated by month
    assert "Not placed" in printed


def test_a_city_with_no_gallery_says_how_to_add_one(project):
    (other := project.folder / "no-gallery.toml").write_text(PHOTO_CITY)
    arguments = ("rank", project.folder / "photos/0.jpg", "--locate", "--home", project.home)
    assert "[galleries.town]" in streetnet(*arguments, "--config", other).error
    assert "--config" in streetnet(*arguments).error
