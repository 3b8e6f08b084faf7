"""What is known about the built-in cities: their files' columns, offence names and extent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

CRIME_TYPES = (
    "theft",
    "theft_from_auto",
    "robbery",
    "motor_vehicle_theft",
    "burglary",
    "assault_with_weapon",
    "sex_abuse",
    "homicide",
    "arson",
)


@dataclass(frozen=True)
class Preset:
    """The defaults of a city. An empty one serves cities that name everything themselves."""

    settings: dict[str, Any] = field(default_factory=dict)
    # `crimes` or `roads` -> further settings, for a user who names no files for it.
    portals: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    # Role -> the headers that may hold it.
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Offence name -> type.
    offences: Mapping[str, str] = field(default_factory=dict)
    # Offence code, or "code/subcode", -> type. Codes win over names.
    codes: Mapping[str, str] = field(default_factory=dict)
    # Types whose recorded position is not where the crime happened.
    misplaced_types: frozenset[str] = frozenset()
    # West, south, east and north, in degrees.
    bounds: tuple[float, float, float, float] | None = None
    month_first: bool = False


def _dc_layer(path: str) -> dict[str, Any]:
    return {"kind": "arcgis", "url": f"https://maps2.dcgis.dc.gov/dcgis/rest/services/{path}"}


def _nyc_sets(*ids: str) -> dict[str, Any]:
    return {"kind": "socrata", "url": "https://data.cityofnewyork.us", "layers": list(ids)}


_LIVE: dict[str, Any] = {"timezone": "America/New_York", "imagery": {"provider": "mapillary"}}
_DEGREES = {"latitude": ("LATITUDE",), "longitude": ("LONGITUDE",)}

DC = Preset(
    settings=_LIVE | {"crimes": {"crs": "EPSG:26985"}},
    portals={
        "crimes": {
            "crimes": {
                "portal": _dc_layer("FEEDS/MPD/MapServer")
                | {"layers": ["Crime Incidents - {year}"]},
                "quiet_days": 14,
            }
        },
        "roads": {
            "roads": {"portal": _dc_layer("DCGIS_DATA/Transportation_WebMercator/MapServer/163")},
            "boundary_portal": _dc_layer(
                "DCGIS_DATA/Administrative_Other_Boundaries_WebMercator/MapServer/10"
            ),
        },
    },
    columns={
        "id": ("CCN",),
        "report_time": ("REPORT_DAT", "REPORT_DATE", "REPORTDATETIME"),
        "time": ("START_DATE",),
        "type": ("OFFENSE",),
        "x": ("XBLOCK",),
        "y": ("YBLOCK",),
        **_DEGREES,
    },
    offences={
        "THEFT/OTHER": "theft",
        "THEFT": "theft",
        "THEFT F/AUTO": "theft_from_auto",
        "ROBBERY": "robbery",
        "MOTOR VEHICLE THEFT": "motor_vehicle_theft",
        "STOLEN AUTO": "motor_vehicle_theft",
        "BURGLARY": "burglary",
        "ASSAULT W/DANGEROUS WEAPON": "assault_with_weapon",
        "ADW": "assault_with_weapon",
        "SEX ABUSE": "sex_abuse",
        "HOMICIDE": "homicide",
        "ARSON": "arson",
    },
    bounds=(-77.12, 38.79, -76.90, 39.00),
    month_first=True,
)

NYC = Preset(
    settings=_LIVE | {"crimes": {"crs": "EPSG:2263"}},
    portals={
        # NYPD publishes once a quarter, some weeks after it ends.
        "crimes": {
            "crimes": {
                "portal": _nyc_sets("qgea-i56i", "5uac-w243") | {"lookback_days": 180},
                "quiet_days": 150,
            }
        },
        "roads": {
            "roads": {"portal": _nyc_sets("inkn-q76z")},
            "boundary_portal": _nyc_sets("gthc-hcne"),
        },
    },
    columns={
        "id": ("CMPLNT_NUM",),
        "report_time": ("RPT_DT",),
        "time": ("CMPLNT_FR_DT",),
        "time_of_day": ("CMPLNT_FR_TM",),
        "type": ("OFNS_DESC",),
        "code": ("KY_CD",),
        "subcode": ("PD_CD",),
        "x": ("X_COORD_CD",),
        "y": ("Y_COORD_CD",),
        **_DEGREES,
    },
    offences={
        "GRAND LARCENY": "theft",
        "PETIT LARCENY": "theft",
        "ROBBERY": "robbery",
        "GRAND LARCENY OF MOTOR VEHICLE": "motor_vehicle_theft",
        "PETIT LARCENY OF MOTOR VEHICLE": "motor_vehicle_theft",
        "BURGLARY": "burglary",
        "FELONY ASSAULT": "assault_with_weapon",
        "RAPE": "sex_abuse",
        "SEX CRIMES": "sex_abuse",
        "FELONY SEX CRIMES": "sex_abuse",
        "MURDER & NON-NEGL. MANSLAUGHTER": "homicide",
        "ARSON": "arson",
    },
    codes={
        "109": "theft",
        "341": "theft",
        "109/321": "theft_from_auto",
        "109/421": "theft_from_auto",
        "341/321": "theft_from_auto",
        "341/421": "theft_from_auto",
        "105": "robbery",
        "110": "motor_vehicle_theft",
        "342": "motor_vehicle_theft",
        "107": "burglary",
        "106": "assault_with_weapon",  # felony assault is the nearest class
        "104": "sex_abuse",
        "116": "sex_abuse",
        "233": "sex_abuse",
        "101": "homicide",
        "114": "arson",
    },
    misplaced_types=frozenset({"sex_abuse"}),  # NYPD places them at the precinct house
    bounds=(-74.27, 40.47, -73.68, 40.93),
    month_first=True,
)

DEMO = Preset(
    settings={
        "timezone": "UTC",
        "radii_ft": [500],
        "imagery": {"provider": "synthetic", "max_images": 1600, "size_px": 128},
    },
    columns={"id": ("id",), "time": ("time",), "type": ("type",), **_DEGREES},
)

PRESETS = {"demo": DEMO, "dc": DC, "nyc": NYC}


def preset_named(name: str | None) -> Preset:
    return PRESETS[name] if name else Preset()
