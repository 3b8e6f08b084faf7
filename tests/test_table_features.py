"""Which columns of a table of views become features."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer
from streetnet_platform.assets import all_steps
from support import DATA, degrees, needs_data

from streetnet_platform.errors import InputError
from streetnet_platform.imagery.provider import create_provider
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Build, Services, upstream_of
from streetnet_platform.settings.cities import ImagerySettings
from streetnet_platform.settings.project import load_settings

ROW_COUNT = 200
SETTINGS = """
[cities.town]
timezone = "America/Chicago"
label_window = "latest"
crimes.files = ["crimes.csv"]
crimes.columns = { time = "time", type = "type", latitude = "latitude", longitude = "longitude" }
crimes.offences = { "Furto" = "furto" }

[cities.town.imagery]
provider = "table"
file = "views.csv"
"""


def create_views():
    rng = np.random.default_rng(0)
    positions = degrees(rng.uniform(0, 3000, (ROW_COUNT, 2)))
    return pd.DataFrame({**positions, "sky": rng.random(ROW_COUNT), "wall": rng.random(ROW_COUNT)})


def write_project(views, extra_settings="", **csv_options):
    views.to_csv("views.csv", index=False, **csv_options)
    Path("streetnet.toml").write_text(SETTINGS + extra_settings)
    return load_settings(Path("streetnet.toml"))


def read_features(views, extra_settings="", **csv_options):
    city = write_project(views, extra_settings, **csv_options).cities["town"]
    return create_provider("town", city, Home.at()).described.features


def test_headers_of_identifiers_coordinates_and_crime_are_excluded_whatever_their_values():
    headers = [
        *("OBJECTID", "OBJECTID_1", "FID", "TARGET_FID", "Unnamed: 0", "segmentId", "GEOID10"),
        *("POINT_X", "Y", "x_m", "XCoord", "Easting", "Shape_Length", "Shape_Leng", "Shape__Area"),
        *("crime_count", "n_thefts", "BurglaryRate", "Join_Count", "furto_rate", "census_tract"),
    ]
    noise = np.random.default_rng(1).random((len(headers), ROW_COUNT))
    views = create_views().assign(**dict(zip(headers, noise, strict=True)))
    assert list(read_features(views)) == ["sky", "wall"]


def test_identifiers_coordinates_and_counts_are_excluded_whatever_their_headers():
    views, rng = create_views(), np.random.default_rng(1)
    # CONUS Albers is rotated against the meridians here.
    easting, northing = Transformer.from_crs(4326, 5070).transform(views.latitude, views.longitude)
    counts = rng.poisson(rng.gamma(2, 4, ROW_COUNT))
    views = views.assign(
        serial=rng.permutation(ROW_COUNT),
        east=easting + rng.normal(0, 5, ROW_COUNT),
        north_km=northing / 1000,
        with_placeholders=np.where(np.arange(ROW_COUNT) % 20, easting, 0),
        unit_square=(northing - northing.min()) / np.ptp(northing),
        total=counts,
        imputed=np.where(np.arange(ROW_COUNT) % 5, counts, counts.mean()),
        car_breakins=counts,
        flag=counts > 9,
        grouped=[f"{count * 150:,}" for count in counts],
        per_km2=(counts / 0.2919).round(3),
        standardized=(counts - counts.mean()) / counts.std(),
        logarithm=np.log1p(counts).round(4),
    ).astype({"flag": int})
    assert list(read_features(views)) == ["sky", "wall"]


@pytest.mark.parametrize("csv_options", [{}, {"sep": ";", "decimal": ","}])
def test_image_features_are_kept_with_their_values(csv_options):
    views, rng = create_views(), np.random.default_rng(1)
    views = views.assign(
        n_cars=rng.poisson(3, ROW_COUNT),
        TrafficLightCount=rng.poisson(1, ROW_COUNT),
        green_view_index=rng.random(ROW_COUNT).round(2),
        beauty=rng.uniform(1, 9, ROW_COUNT).round(3),
        never_seen=0,
        trend=(views.latitude - views.latitude.mean()) * 100 + rng.normal(0, 0.3, ROW_COUNT),
        **{f"x{index}": rng.integers(-128, 128, ROW_COUNT) for index in range(32)},
    )
    expected = views.drop(columns=["latitude", "longitude"]).sort_index(axis=1)
    pd.testing.assert_frame_equal(read_features(views, **csv_options), expected.astype("float32"))


def test_the_features_setting_selects_exactly_the_columns_that_it_names():
    views = create_views().assign(**{"storeys": range(ROW_COUNT), "width [m]": 1.5, "skyline": "a"})
    features = read_features(views, 'features = ["SK*", "storeys", "width [m]"]')
    assert list(features) == ["sky", "storeys", "width [m]"]
    with pytest.raises(InputError, match=r"'tree\*' matches no column of numbers.*sky, wall"):
        read_features(views, 'features = "tree*"')
    with pytest.raises(InputError, match=r"storeys \(whole numbers.*imagery\.features"):
        read_features(views[["latitude", "longitude", "storeys"]])


def test_the_run_names_the_columns_and_a_new_selection_makes_the_features_stale():
    views = create_views().assign(OBJECTID=range(ROW_COUNT), crime_count=3)
    views.assign(time="2020-01-01", type="Furto").to_csv("crimes.csv", index=False)

    def build_features(extra_settings):
        settings = write_project(views, extra_settings)
        services, steps = Services.at(Home.at(), settings), all_steps(settings)
        (key,) = [step.key for step in steps if step.key.startswith("town/features/")]
        builds = {step.key: Build(step, services) for step in upstream_of([key], steps)}
        for build in builds.values():
            build.ensure()
        return builds["town/images"].stamp["summary"], builds[key].stamp["metadata"]["columns"]

    summary, columns = build_features("")
    assert columns == ["sky", "wall"]
    assert re.search(r"2 features: sky, wall;.* OBJECTID \(identifiers.* crime_count \(", summary)
    summary, columns = build_features('features = "sky"')
    assert columns == ["sky"]
    assert "wall, OBJECTID, crime_count (not in imagery.features)" in summary


def test_the_features_setting_is_absent_from_the_cache_keys_of_other_providers():
    assert "features" not in ImagerySettings(provider="mapillary").model_dump()
    with pytest.raises(ValueError, match='features is for provider = "table"'):
        ImagerySettings(provider="mapillary", features=["sky"])


@needs_data
@pytest.mark.parametrize("row_count", [30, 300, None])
def test_all_segmentation_shares_of_philadelphia_are_features(row_count):
    views = pd.read_csv(DATA / "views" / "philadelphia_segmentation.csv", nrows=row_count)
    assert set(read_features(views)) == set(views.columns[3:])
