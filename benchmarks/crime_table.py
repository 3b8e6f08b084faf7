"""NYC-format CSV into the crime table."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pandas as pd

from benchmarks.harness import DATA, Comparison, in_own_process, timed
from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.presets import NYC

CITY = CitySettings.model_validate({"preset": "nyc"})
SOURCES = ("nypd_complaints_2023.parquet", "nypd_2006_2017_sample10000.csv")
NEEDED = ["CMPLNT_NUM", "RPT_DT", "KY_CD", "PD_CD", "OFNS_DESC", "Latitude", "Longitude"]


def run() -> Iterator[Comparison]:
    for rows in (5_000_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            write_complaints(path := Path(folder, "complaints.csv"), rows)
            (ours_s, ours), ours_gb = in_own_process(_timed, _ours, path)
            (peer_s, theirs), peer_gb = in_own_process(_timed, _pandas, path)
        assert ours == theirs
        work = f"Load {rows:,} NYC rows of CSV ({ours_gb:.1f} GB)"
        yield Comparison(
            work, f"pandas ({peer_gb:.1f} GB)", ours_s, peer_s, 2 if rows > 1e6 else None
        )


def write_complaints(path: Path, rows: int) -> None:
    """A real sample's 35 columns, with the positions of 2023, and ids and days of our own."""
    numbered = "SELECT row_number() OVER () - 1 AS number, *"
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(
        f"""COPY (
        SELECT sample.* EXCLUDE (number) REPLACE (
            (100000000 + n)::VARCHAR AS CMPLNT_NUM,
            strftime(DATE '2006-01-01' + (hash(n) % 6500)::INT, '%m/%d/%Y') AS RPT_DT,
            real.latitude AS Latitude, real.longitude AS Longitude)
        FROM range({rows}) AS counter(n)
        JOIN ({numbered} FROM read_parquet(?)) AS real ON real.number = n % 499987
        JOIN ({numbered} FROM read_csv(?, all_varchar = 1)) AS sample ON sample.number = n % 10000
        ) TO '{path}'""",
        [str(DATA / "crime/nyc" / name) for name in SOURCES],
    )


def _timed(work, path: Path) -> tuple[float, dict[str, int]]:
    return timed(lambda: work(path), repeats=2)


def _ours(path: Path) -> dict[str, int]:
    with read_crimes([path], CITY) as table:
        return table.summary.by_type


def _pandas(path: Path) -> dict[str, int]:
    rows = pd.read_csv(path, usecols=NEEDED, dtype={"CMPLNT_NUM": str}, na_values="(null)")
    days = pd.to_datetime(rows["RPT_DT"], format="%m/%d/%Y", errors="coerce")
    rows["time"] = days.dt.tz_localize(CITY.timezone)
    plain = {int(code): kind for code, kind in NYC.codes.items() if "/" not in code}
    rows["type"] = rows["KY_CD"].map(plain)
    rows.loc[(rows["type"] == "theft") & rows["PD_CD"].isin([321, 421]), "type"] = "theft_from_auto"
    west, south, east, north = NYC.bounds
    inside = rows["Latitude"].between(south, north) & rows["Longitude"].between(west, east)
    return rows[inside].dropna(subset=["time", "type"])["type"].value_counts().to_dict()
