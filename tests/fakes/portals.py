import json
import re
import time

import pandas as pd

from fakes.server import Fake


def selected(table, where, zone="UTC"):
    """The rows that meet the `field >= 'time'` and `field < 'time'` parts of a condition."""
    for field, operator, text in re.findall(r"(\w+) (>=|<) (?:TIMESTAMP )?'([^']+)'", where):
        if field not in table:
            raise KeyError(field)
        numeric = pd.api.types.is_numeric_dtype(table[field])
        limit = pd.Timestamp(text, tz=zone).timestamp() * 1000 if numeric else text
        table = table[table[field] >= limit if operator == ">=" else table[field] < limit]
    return table


class ArcGisServer(Fake):
    """`layers` maps an id to a name and a table. Times are epoch milliseconds."""

    # In which a query's times are read. This is how DC's server does it, and most others use UTC.
    zone = "America/New_York"
    max_rows = 1000
    short_pages = False
    lose_a_row = False

    def __init__(self, layers):
        self.layers = layers
        self.first_object_id = 1

    def answer(self, request):
        match = re.search(r"MapServer(?:/(\d+)(/query)?)?$", request.path)
        if not match[1]:
            return {"layers": [{"id": id_, "name": name} for id_, (name, _) in self.layers.items()]}
        if not match[2]:
            fields = [{"name": "OBJECTID", "type": "esriFieldTypeOID"}]
            return {"fields": fields, "maxRecordCount": self.max_rows}
        query, table = request.query, self.layers[int(match[1])][1]
        try:
            table = selected(table.reset_index(drop=True), query["where"], self.zone)
        except KeyError as field:
            return {"error": {"code": 400, "message": "Invalid query", "details": [str(field)]}}
        if query.get("returnCountOnly"):
            return {"count": len(table)}
        table = table.assign(OBJECTID=table.index + self.first_object_id)[int(self.lose_a_row) :]
        if query.get("orderByFields") != "OBJECTID":
            table = table.sample(frac=1)
        start, size = (
            int(query["resultOffset"]),
            min(int(query["resultRecordCount"]), self.max_rows),
        )
        page = table[start : start + (size * 3 // 10 if self.short_pages else size)]
        flag = {"exceededTransferLimit": True} if start + len(page) < len(table) else {}
        if query["f"] == "geojson":
            return json.loads(page.to_json()) | {"properties": flag}
        rows = json.loads(page.to_json(orient="records", double_precision=12))
        return {"features": [{"attributes": row} for row in rows]} | flag


class SocrataServer(Fake):
    """`sets` maps an id to a table. Times are local ISO text."""

    max_rows = 50_000
    # A query whose condition holds this text takes `stall_s`.
    slow_for = None

    def __init__(self, sets):
        self.sets = sets

    def answer(self, request):
        name, form = request.path.removeprefix("/resource/").split(".")
        if name not in self.sets:
            return 404, {"error": True, "message": "Not found"}
        query = request.query
        if self.slow_for and self.slow_for in query.get("$where", ""):
            time.sleep(self.stall_s)
        table = selected(self.sets[name].reset_index(drop=True), query.get("$where", ""))
        if query.get("$select", "").startswith("count"):
            return [{"n": str(len(table))}]
        if not query.get("$order", "").endswith(":id"):
            table = table.sample(frac=1)
        page = table[int(query.get("$offset", 0)) :][
            : min(int(query.get("$limit", 1000)), self.max_rows)
        ]
        if form == "geojson":
            return json.loads(page.to_json())
        page = page.assign(**{":id": [f"row-{number}" for number in page.index]})
        fields = query["$select"].split(",")
        if unknown := set(fields) - set(page):
            return 400, {"error": True, "message": f"No such column: {unknown.pop()}"}
        return [
            {field: str(value) for field, value in row.items() if pd.notna(value)}
            for row in page[fields].to_dict("records")
        ]


class FileServer(Fake):
    def __init__(self, files):
        self.files = files

    def answer(self, request):
        return self.files.get(request.path, (404, b"Not found"))
