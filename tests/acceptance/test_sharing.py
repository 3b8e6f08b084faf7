"""The report and the export of a city with sensitive types and restricted photos."""

import base64
import gzip
import json
import re

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from support import degrees, photo_city

from streetnet_platform import Project

SENSITIVE_TYPE = "Sex Offense"
OPEN_CREDIT, RESTRICTED_CREDIT = "Ada, CC BY 4.0", "© 2020 Google"
PLUGIN = """
from sklearn.linear_model import Ridge
import local_keys

class Linear(Ridge):
    pass
"""
SETTINGS = """models = "my_models:Linear"
"my_models:Linear".features = "hog"

[galleries.town]
city = "town"
features = "im2gps"
keypoints = false
folds = 1

[geolocation]
locators = ["nearest-neighbour"]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = photo_city(directory := tmp_path_factory.mktemp("sharing"), striped=True)
    crimes = pd.read_csv(directory / "crimes.csv").replace({"arson": SENSITIVE_TYPE})
    crimes.to_csv(directory / "crimes.csv", index=False)
    listing = pd.read_csv(directory / "photos/photos.csv")
    listing["credit"] = [OPEN_CREDIT if row % 3 else RESTRICTED_CREDIT for row in listing.index]
    listing.to_csv(directory / "photos/photos.csv", index=False)
    corners = [degrees([(-100, -100), (side_m, 1900)]) for side_m in (900, 300)]
    boxes = [shapely.box(*pd.DataFrame(c).iloc[:, ::-1].to_numpy().ravel()) for c in corners]
    zones = gpd.GeoDataFrame({"name": ["West", "Strip"]}, geometry=boxes, crs=4326)
    zones.to_file(directory / "zones.geojson")
    (directory / "my_models.py").write_text(PLUGIN)
    (directory / "local_keys.py").write_text("KEY = 'placeholder'")
    project.edit("radii_ft", 'zones = "zones.geojson"\nlabel_window = "latest"\nradii_ft')
    project.edit("enabled = false", "")
    project.edit("models = []", SETTINGS)
    project.run_result = project("run")
    assert project.run_result.code == 0, project.run_result.err
    project.report = (project.asset("report") / "report.html").read_text()
    project.export_result = project("export", directory / "out")
    assert project.export_result.code == 0, project.export_result.err
    return project


def unpack_maps(report):
    packed_maps = re.findall(r'octet-stream">([^<]+)<', report)
    return [json.loads(gzip.decompress(base64.b64decode(text))) for text in packed_maps]


def read_layer(project, layer, directory="out"):
    return gpd.read_file(project.folder / directory / "town.gpkg", layer=layer)


def test_no_street_or_place_has_a_figure_of_a_sensitive_type(project):
    city_map, _ = unpack_maps(project.report)
    assert [layer["noun"] for layer in city_map["layers"]] == ["cell", "place"]
    assert SENSITIVE_TYPE not in json.dumps(city_map)
    for layer in ("streets", "places"):
        assert read_layer(project, layer).filter(like=SENSITIVE_TYPE).columns.empty
    export_directory = project.folder / "out"
    for path in [*export_directory.glob("figures/*.svg"), *export_directory.glob("*/*streets.csv")]:
        assert SENSITIVE_TYPE not in path.read_text(), path
    sections = re.split("<h3", project.report)
    titles = {re.match(r"[^>]*>([^<]*)", s)[1] for s in sections if f">{SENSITIVE_TYPE}<" in s}
    city_totals = "The records to expect in all, 2020-12-31 to 2021-03-31"
    assert titles == {"Sensitive types", "Error for each type", city_totals}
    assert f"to protect victims: {SENSITIVE_TYPE}." in project.report


def test_totals_and_shares_leave_no_remainder(project):
    places, zones = read_layer(project, "places"), read_layer(project, "zones")
    assert places["n_crimes"].tolist() == places.filter(regex="^count_").sum(axis=1).tolist()
    for table in (places, zones):
        for prefix in ("share", "predicted"):
            assert table.filter(regex=f"^{prefix}_").sum(axis=1).to_numpy() == pytest.approx(1)
    city_map, _ = unpack_maps(project.report)
    remarks = city_map["layers"][1]["remarks"]
    assert sum(int(remark.split()[0]) for remark in remarks) == places["n_crimes"].sum()
    example_rows = re.findall(r"<th>city</th>(.*?)</table>", project.report, re.DOTALL)
    assert example_rows
    for rows in example_rows:
        percentages = list(map(int, re.findall(r"(\d+)%", rows)))
        assert [sum(percentages[i::3]) for i in range(3)] == pytest.approx([100] * 3, abs=1)


def test_sensitive_types_are_given_by_zone(project):
    crimes = pd.read_csv(project.folder / "crimes.csv").query("kind == @SENSITIVE_TYPE")
    limits = degrees([(9000, 0), (900, 0), (300, 0)])["longitude"]
    expected_counts = [(crimes["longitude"] < limit).sum() for limit in limits]
    totals = pd.read_csv(project.folder / "out/tables/town-sensitive-types.csv")
    assert totals["zone_name"].tolist() == ["whole city", "West", "Strip"]
    assert totals["recorded"].tolist() == expected_counts
    assert totals["forecast"].tolist() == pytest.approx(totals["recorded"] / 8, rel=0.35)
    assert f">{expected_counts[1]}<" in project.report.split("<h3>Sensitive types")[1][:2000]


def test_the_flag_and_the_python_api_give_every_type(project):
    manifest = project("export", project.folder / "all", "--include-sensitive", "--json").json
    assert manifest["withheld_types"] == {}
    streets = Project(project.config, project.home).streets()
    column = f"recorded_{SENSITIVE_TYPE}"
    assert read_layer(project, "streets", "all")[column].sum() == streets[column].sum() > 0
    assert f"count_{SENSITIVE_TYPE}" in read_layer(project, "places", "all")


def test_restricted_photos_are_not_embedded(project):
    for packed_map in unpack_maps(project.report):
        assert {credit for _, credit in packed_map["photos"]} == {OPEN_CREDIT}
    assert set(re.findall("<figcaption>([^<]*)<", project.report)) == {OPEN_CREDIT}
    assert "do not allow sharing: 34." in project.report


def test_the_run_and_the_export_name_the_code_files(project):
    assert "local_keys.py, my_models.py" in " ".join(project.run_result.err.split())
    manifest = json.loads((project.folder / "out/provenance.json").read_text())
    expected_files = ["models/town-300/local_keys.py", "models/town-300/my_models.py"]
    assert manifest["code_files"] == expected_files
    assert all(name in project.export_result.out for name in expected_files)


def test_a_misspelled_type_is_refused(project):
    original_settings = project.config.read_text()
    project.add('[report]\nsensitive_types = ["sex offence"]')
    result = project("export", project.folder / "misspelled")
    project.config.write_text(original_settings)
    assert f'Did you mean "{SENSITIVE_TYPE}"' in result.error


def test_a_report_can_withhold_every_type_and_photo(project):
    crime_types = [*pd.read_csv(project.folder / "crimes.csv")["kind"].unique(), "stalking"]
    project.add(f"[report]\nmap_photos = 0\nsensitive_types = {json.dumps(crime_types)}")
    assert 'no city has the type "stalking"' in project("run").err
    report = (project.asset("report") / "report.html").read_text()
    (gallery_map,) = unpack_maps(report)
    assert not gallery_map["photos"]
    assert "data:image/jpeg" not in report
    assert project("export", project.folder / "empty").code == 0
    assert read_layer(project, "streets", "empty").filter(like="theft").columns.empty
