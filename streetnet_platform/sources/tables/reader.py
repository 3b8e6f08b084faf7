"""Loads the wanted columns of a table, in any format, into DuckDB as text."""

import codecs
import csv
import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from pathlib import Path

import duckdb

from streetnet_platform.common.text import encoding_of
from streetnet_platform.errors import InputError
from streetnet_platform.sources.tables.archives import gunzip
from streetnet_platform.sources.tables.headers import (
    GEOMETRY_HEADERS,
    Loaded,
    Wanted,
    match_headers,
)
from streetnet_platform.sources.tables.parts import Part

Connection = duckdb.DuckDBPyConnection

SEPARATORS = ",;\t|"
SPACES = " \t\r\n\u00a0"
MAX_TITLE_ROWS = 50
MAX_LINE_CHARACTERS = 1 << 20
SAMPLE_BYTES = 16 << 20
BLANKS = "['', 'NA', 'N/A', '#N/A', 'NULL', 'null', '(null)', 'NaN', 'nan', 'NaT', 'None']"


@contextmanager
def scratch_database(timezone: str) -> Iterator[Connection]:
    """An in-memory database that spills to a temporary folder."""
    with tempfile.TemporaryDirectory() as spill, duckdb.connect() as database:
        database.execute("SET temp_directory = ?", [spill])
        database.execute("SET TimeZone = ?", [timezone])
        # In a notebook without widgets it is off already, and setting it is an error.
        if database.sql("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
            database.execute("SET enable_progress_bar = false")
        yield database


def load_table(
    database: Connection, part: Part, wanted: Wanted, spare: Wanted | None = None
) -> Loaded:
    """Fill the table `raw` with one text column per role, null where the part has none.

    Headers match whatever their case, spaces and punctuation. Empty rows are dropped.
    `spare` maps a role to the roles that, where the part has them all, leave it unread.
    """
    return _load(_Target(database, wanted, spare or {}), part)


def load_all_columns(database: Connection, part: Part, hints: Wanted, rows: int | None) -> Loaded:
    """Fill `raw` with every column, as `c0`, `c1` and so on, of all rows or a sample of them.

    `hints` help to find the header.
    """
    return _load(_AllColumns(database, hints, {}, rows), part)


def _load(target: _Target, part: Part) -> Loaded:
    loaders = {
        "text": _load_csv,
        "parquet": _load_parquet,
        "workbook": _load_sheet,
        "json": _load_json,
        "gis": _load_gis,
    }
    try:
        return loaders[part.kind](target, part)
    except (duckdb.Error, csv.Error, UnicodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{part}: cannot be read: {str(error).splitlines()[0]}") from None


def _cleaned(cell: str) -> str:
    """Trimming would be most of the cost of a large file, so only cells that may need it pay."""
    trimmed = f"trim({cell}, '{SPACES}')"
    # No blank or space starts or ends so. `IN` would become a join, which every row pays for.
    return f"""CASE WHEN {cell} BETWEEN '-' AND 'n' AND NOT prefix({cell}, 'N')
            AND {cell}[-1] BETWEEN '!' AND '~' THEN {cell}
        WHEN NOT list_contains({BLANKS}, {trimmed}) THEN {trimmed} END"""


@dataclass(frozen=True)
class _Target:
    database: Connection
    wanted: Wanted
    spare: Wanted

    def fill(self, loaded: Loaded, source: str, parameters: list[object]) -> None:
        """Create `raw` from a relation whose columns are in the order of the headers."""
        cells = {
            role: _cleaned(f"(c{position}::VARCHAR)")
            for role, position in loaded.positions.items()
            if not (role in self.spare and loaded.has(*self.spare[role]))
        }
        columns = (f'{cells.get(role, "NULL::VARCHAR")} AS "{role}"' for role in self.wanted)
        # Most rows start with a printable character, which shows at once that they are not blank.
        quick = [f"c{loaded.positions[role]}::VARCHAR BETWEEN '-' AND 'M'" for role in cells]
        filled = " OR ".join(f"{cell} IS NOT NULL" for cell in cells.values()) or "false"
        self.database.execute(
            f"""CREATE OR REPLACE TEMP TABLE raw AS
            SELECT {", ".join(columns)} FROM {source} AS source({_numbered(loaded)})
            WHERE CASE WHEN {"".join(quick[:1]) or "false"} THEN true ELSE {filled} END""",
            parameters,
        )

    def fill_from_frame(self, loaded: Loaded, frame: object) -> None:
        self.database.register("frame", frame)
        self.fill(loaded, "frame", [])
        self.database.unregister("frame")


@dataclass(frozen=True)
class _AllColumns(_Target):
    rows: int | None

    def fill(self, loaded: Loaded, source: str, parameters: list[object]) -> None:
        cells = (f"{_cleaned(f'(c{n}::VARCHAR)')} AS c{n}" for n in range(len(loaded.headers)))
        some = f"USING SAMPLE reservoir({self.rows} ROWS) REPEATABLE (0)" if self.rows else ""
        self.database.execute(
            f"""CREATE OR REPLACE TEMP TABLE raw AS SELECT {", ".join(cells)}
            FROM (FROM {source} AS source({_numbered(loaded)}) {some})""",
            parameters,
        )


def _numbered(loaded: Loaded) -> str:
    return ", ".join(f"c{position}" for position in range(len(loaded.headers)))


def _load_parquet(target: _Target, part: Part) -> Loaded:
    name = escape(str(part.path))
    described = target.database.execute("DESCRIBE FROM read_parquet(?)", [name]).fetchall()
    loaded = match_headers((row[0] for row in described), target.wanted)
    is_geoparquet = any(row[1].startswith("GEOMETRY") for row in described)
    if is_geoparquet and not loaded.has("latitude", "longitude"):
        return _load_gis(target, part)
    target.fill(loaded, "read_parquet(?)", [name])
    return loaded


def _load_json(target: _Target, part: Part) -> Loaded:
    """Every value is read as text, or DuckDB would guess at the order of dates."""
    with _as_utf8(part.path, without_mark=True) as (path, _):
        name, options = escape(str(path)), "records = true, compression = 'none'"
        keys = f"DESCRIBE FROM read_json(?, {options}, sample_size = -1, maximum_depth = 1)"
        headers = [row[0] for row in target.database.execute(keys, [name]).fetchall()]
        loaded = match_headers(headers, target.wanted)
        source = f"read_json(?, {options}, columns = ?)"
        target.fill(loaded, source, [name, dict.fromkeys(headers, "VARCHAR")])
    return loaded


def _load_gis(target: _Target, part: Part) -> Loaded:
    """Points are in degrees if the file states its coordinate system, and else as they stand."""
    import pandas as pd
    import shapely

    from streetnet_platform.sources.tables.gdal import read_layer

    features = read_layer(part.path, part.layer, part)
    frame = pd.DataFrame(features)
    if "geometry" in frame:
        shapes = features.geometry.to_crs(4326) if features.crs else features.geometry
        points = shapely.centroid(shapes.to_numpy())
        points[shapely.is_empty(points)] = None
        axes = zip(GEOMETRY_HEADERS, (shapely.get_y(points), shapely.get_x(points)), strict=True)
        frame = frame.drop(columns="geometry").assign(**dict(axes))
    loaded = match_headers(frame.columns, target.wanted)
    target.fill_from_frame(loaded, frame.astype("string"))
    return loaded


def _load_sheet(target: _Target, part: Part) -> Loaded:
    # Not GDAL: its xlsx driver can drop the time of day from a date cell.
    import pandas as pd
    from python_calamine import CalamineError

    try:
        sheet = pd.read_excel(part.path, part.layer or 0, header=None, dtype=str, engine="calamine")
    except (CalamineError, ValueError) as error:
        raise InputError(f"{part}: cannot be read as a workbook: {error}") from None
    sheet = pd.DataFrame([[""]]) if sheet.empty else sheet
    rows = enumerate(sheet.head(MAX_TITLE_ROWS).fillna("").to_numpy(), start=1)
    loaded, skip = max(
        ((match_headers(row, target.wanted), skip) for skip, row in rows),
        key=lambda found: found[0].likelihood,
    )
    target.fill_from_frame(loaded, sheet.iloc[skip:].astype("string"))
    return loaded


def _load_csv(target: _Target, part: Part) -> Loaded:
    with _as_utf8(part.path) as (clean_path, sample):
        if not sample.strip():
            raise InputError(f"{part}: the file is empty.")
        if sample.lstrip().lower().startswith(("<!doctype", "<html", "<table", "<?xml")):
            raise InputError(f"{part}: is a web page. Open it in a spreadsheet and save it as CSV.")
        loaded, skip, separator = max(
            (
                (match_headers(cells, target.wanted), skip, separator)
                for separator in SEPARATORS
                for skip, cells in enumerate(csv.reader(io.StringIO(sample), delimiter=separator))
            ),
            key=lambda found: found[0].likelihood,
        )
        columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(loaded.headers)))
        target.database.execute(
            "DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans"
        )
        source = f"""read_csv(?, skip = ?, delim = ?, compression = 'none', columns = {{{columns}}},
            header = false, auto_detect = false, quote = '"', escape = '"', store_rejects = true)"""
        parameters = [escape(str(clean_path)), skip + 1, separator]
        target.fill(loaded, source, parameters)
    if not loaded.positions:  # no cell was read, so DuckDB has no table of bad lines
        return loaded
    for number, line, unclosed in target.database.execute(
        """SELECT line, any_value(csv_line), bool_or(error_type = 'UNQUOTED VALUE')
        FROM reject_errors GROUP BY line ORDER BY line"""
    ).fetchall():
        if unclosed and "\n" in line.strip():
            raise InputError(
                f"{part}: line {number} opens a quotation mark that is not closed, "
                "so the rows after it cannot be told apart."
            )
        if line.strip(f'{SEPARATORS} \r\n"\x1a'):
            loaded.malformed.append(line.strip())
    return loaded


@contextmanager
def _as_utf8(path: Path, without_mark: bool = False) -> Iterator[tuple[Path, str]]:
    """Yield a file that DuckDB can read (UTF-8, one kind of line end) and its first lines."""
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix.lower() == ".gz":
            with (unpacked := Path(folder, "unpacked.csv")).open("wb") as target:
                gunzip(path, target)
            path = unpacked
        with path.open("rb") as stream:
            head = stream.read(SAMPLE_BYTES)
        if len(head) == SAMPLE_BYTES:
            head = head[: head.rfind(b"\n")]
        with path.open(encoding=(encoding := encoding_of(head))) as text:
            lines = (text.readline(MAX_LINE_CHARACTERS) for _ in range(MAX_TITLE_ROWS))
            sample = "".join(lines).removeprefix("\ufeff")
            marked = without_mark and head.startswith(codecs.BOM_UTF8)
            if marked or encoding != "utf-8" or head.count(b"\r") not in (0, head.count(b"\n")):
                text.seek(len(codecs.BOM_UTF8) * marked)
                with (path := Path(folder, "table.csv")).open("w", encoding="utf-8") as copy:
                    shutil.copyfileobj(text, copy)
        yield path, sample
