"""Four imagery services over one list of shots. Every panorama has the compass painted on it."""

import base64
import hmac
import io
import time
import zlib
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import quote

import numpy as np
import pandas as pd
from PIL import Image
from scipy.spatial.transform import Rotation

from fakes.server import Fake

TOKEN = "MLY|4711|s3cr3t"
GREY_CARD = (228, 227, 223)


@dataclass
class Shot:
    id: str
    latitude: float
    longitude: float
    compass_deg: float = 0
    panorama: bool = True
    day: str = "2020-06-15"
    roll_deg: float | None = None
    # Fields to change in the service's reply; None removes one.
    changes: dict = field(default_factory=dict)
    jpeg: bytes | None = None
    # What the service answers in place of its thumbnail, or of a lookup by its id.
    thumbnail_fault: tuple | None = None
    lookup_fault: tuple | None = None

    @property
    def to_camera(self):
        """From (east, north, up) to (right, down, forward)."""
        sin, cos = np.sin(np.radians(self.compass_deg)), np.cos(np.radians(self.compass_deg))
        level = Rotation.from_matrix([[cos, -sin, 0], [0, 0, -1], [sin, cos, 0]])
        return Rotation.from_euler("z", self.roll_deg or 0, degrees=True) * level

    def picture(self, width=256):
        if self.jpeg is None:
            across = ((np.arange(width) + 0.5) / width - 0.5) * 2 * np.pi
            down = ((np.arange(width // 2) + 0.5) / (width // 2) - 0.5)[:, None] * np.pi
            rays = np.cos(down) * np.sin(across), np.sin(down), np.cos(down) * np.cos(across)
            world = np.stack(np.broadcast_arrays(*rays), axis=-1) @ self.to_camera.as_matrix()
            grain = np.random.default_rng(zlib.crc32(self.id.encode())).normal(0, 3, world.shape)
            self.jpeg = encoded(Image.fromarray((128 + 110 * world + grain).astype(np.uint8)))
        return self.jpeg


def encoded(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def direction_at(jpeg, x=0.5, y=0.5):
    """The bearing and the elevation that are painted at a point of a view."""
    pixels = np.asarray(Image.open(io.BytesIO(jpeg)), float)
    row, column = round(y * len(pixels)), round(x * len(pixels))
    east, north, up = pixels[row - 4 : row + 4, column - 4 : column + 4].mean(axis=(0, 1)) - 127.5
    return np.degrees(np.arctan2(east, north)) % 360, np.degrees(
        np.arctan2(up, np.hypot(east, north))
    )


class ImageryServer(Fake):
    def __init__(self, shots):
        self.shots = {shot.id: shot for shot in shots}
        self.listed = list(shots)
        self.positions = np.array([(s.longitude, s.latitude) for s in shots]).reshape(-1, 2)

    def in_box(self, request):
        west, south, east, north = map(float, request.query["bbox"].split(","))
        inside = ((self.positions >= (west, south)) & (self.positions <= (east, north))).all(axis=1)
        return [self.listed[number] for number in np.flatnonzero(inside)[::-1]]

    def around(self, latitude, longitude, reach_m):
        offsets = (self.positions - (longitude, latitude)) * (np.cos(np.radians(latitude)), 1)
        distance_m = np.hypot(*offsets.T) * 111_200
        return [self.listed[n] for n in np.argsort(distance_m) if distance_m[n] <= reach_m]

    def rendered(self, shot, heading_deg):
        """A view for the services that cut their own: the heading's colour, with some grain."""
        angle, rng = np.radians(heading_deg), np.random.default_rng(zlib.crc32(shot.id.encode()))
        shade = np.linspace(60, -60, 64)[:, None, None] * (0, 0, 1)
        colour = 128 + 110 * np.array([np.sin(angle), np.cos(angle), 0]) + shade
        return shot.jpeg or encoded(
            Image.fromarray((colour + rng.normal(0, 3, (64, 64, 3))).astype(np.uint8))
        )


def changed(entry, shot):
    return {key: value for key, value in (entry | shot.changes).items() if value is not None}


class MapillaryServer(ImageryServer):
    """A search is cut short without a word, also below its limit, and a dense box may fail."""

    expire_first_links = False
    cut_rows = 1935
    # A box that holds more images than this, or any of these positions, fails with `box_fault`.
    failing_rows = float("inf")
    failing_spots = ()
    box_fault = 500, {"error": {"code": 1, "message": "Reduce the amount of data"}}

    def answer(self, request):
        if request.path.startswith("/thumb/"):
            if "Authorization" in request.headers or request.query["link"] == "expired":
                return 403, b"URL signature expired"
            shot = self.shots[request.path.removeprefix("/thumb/")]
            return shot.thumbnail_fault or shot.picture()
        if (sent := request.headers.get("Authorization")) != f"OAuth {TOKEN}":
            return 500, {"error": {"code": 190, "is_transient": True, "message": f"Bad {sent}"}}
        if request.path == "/images":
            return self.search(request)
        if (shot := self.shots.get(request.path[1:])) is None:
            return 400, {"error": {"code": 100, "error_subcode": 33, "message": "No such object"}}
        if shot.lookup_fault:
            return shot.lookup_fault
        expired = self.expire_first_links and self.paths().count(request.path) == 1
        link = f"{self.url}/thumb/{shot.id}?link={'expired' if expired else 'fresh'}"
        return changed({"id": shot.id, "thumb_1024_url": link}, shot)

    def search(self, request):
        query = request.query
        west, south, east, north = map(float, query["bbox"].split(","))
        spots = (west <= lon <= east and south <= lat <= north for lat, lon in self.failing_spots)
        shots = self.in_box(request)
        if max(east - west, north - south) > 0.009 or len(shots) > self.failing_rows or any(spots):
            if self.box_fault != "time-out":
                return self.box_fault
            time.sleep(self.stall_s)
        first, last = query.get("start_captured_at", "")[:10], query.get("end_captured_at", "9")
        only = query.get("is_pano")
        shots = (
            s for s in shots if first <= s.day <= last and only in (None, str(s.panorama).lower())
        )
        entries = map(self.entry, islice(shots, min(int(query["limit"]), self.cut_rows)))
        fields = ["id", *query["fields"].split(",")]
        return {"data": [{key: e[key] for key in fields if key in e} for e in entries]}

    def entry(self, shot):
        entry = {
            "id": shot.id,
            "captured_at": int(pd.Timestamp(shot.day).timestamp() * 1000),
            "geometry": {"type": "Point", "coordinates": [shot.longitude, shot.latitude]},
            "compass_angle": shot.compass_deg,
            "is_pano": shot.panorama,
            "camera_type": "spherical" if shot.panorama else "perspective",
            "creator": {"username": "ada"},
        }
        if shot.roll_deg is not None:
            entry["computed_rotation"] = shot.to_camera.as_rotvec().tolist()
        return changed(entry, shot)


class PanoramaxServer(ImageryServer):
    def answer(self, request):
        if request.path != "/search":
            return self.shots[request.path.removeprefix("/sd/")].picture()
        shots = self.in_box(request)[: int(request.query.get("limit", 10))]
        return {"type": "FeatureCollection", "features": list(map(self.feature, shots))}

    def feature(self, shot):
        about = {
            "datetime": f"{shot.day}T00:00:00Z",
            "view:azimuth": shot.compass_deg,
            "license": "etalab-2.0",
            "geovisio:producer": "ada",
            "pers:interior_orientation": {"field_of_view": 360 if shot.panorama else 70},
        }
        return {
            "id": shot.id,
            "geometry": {"type": "Point", "coordinates": [shot.longitude, shot.latitude]},
            "properties": changed(about, shot),
            "assets": {"sd": {"href": f"{self.url}/sd/{shot.id}"}},
        }


class CyclomediaServer(ImageryServer):
    def answer(self, request):
        login = "Basic " + base64.b64encode(f"ada:{TOKEN}".encode()).decode()
        if (request.headers.get("Authorization"), request.query.get("apiKey")) != (login, TOKEN):
            return 401, f"<fault><faultstring>{request.target}</faultstring></fault>".encode()
        verb, *parts = request.path.strip("/").split("/")
        if verb == "Render":
            shot = self.shots[parts[0]]
            # Any other system's north is not true north.
            yaw_deg = float(request.query["yaw"]) + 20 * (
                request.query.get("srsName") != "epsg:4326"
            )
            place = {"RecordingLocation-X": shot.longitude, "RecordingLocation-Y": shot.latitude}
            return 200, self.rendered(shot, yaw_deg), place
        if not (shots := self.around(float(parts[2]), float(parts[1]), 50)):
            return 404, b"<fault/>"
        rows = "".join(
            f'<a:imagedirection recording-id="{s.id}" recording-date="{s.day}T00:00:00.10Z"/>'
            for s in shots
        )
        return f'<a:list xmlns:a="urn:atlas">{rows}</a:list>'.encode()


class GoogleServer(ImageryServer):
    signing_key = None

    def answer(self, request):
        query = request.query
        allowed = query.get("key") == TOKEN
        if self.signing_key:
            digest = hmac.digest(
                self.signing_key, request.target.split("&signature=")[0].encode(), "sha1"
            )
            allowed &= query.get("signature") == base64.urlsafe_b64encode(digest).decode()
        if request.path.endswith("/metadata"):
            if not allowed:
                return {"status": "REQUEST_DENIED", "error_message": quote(query.get("key", ""))}
            latitude, longitude = map(float, query["location"].split(","))
            if not (shots := self.around(latitude, longitude, float(query.get("radius", 50)))):
                return {"status": "ZERO_RESULTS"}
            where = {"lat": shots[0].latitude, "lng": shots[0].longitude}
            found = {"pano_id": shots[0].id, "location": where, "date": shots[0].day[:7]}
            return {"status": "OK", "copyright": "© ada"} | found
        if not allowed:
            return 403, b"Denied"
        return self.rendered(self.shots[query["pano"]], float(query["heading"]))
