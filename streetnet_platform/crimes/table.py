"""Joins a city's files into one crime table, and accounts for every row that is left out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from streetnet_platform.crimes.area import STRAY_KM, Area, strays
from streetnet_platform.crimes.files import ReadFiles, read_files
from streetnet_platform.crimes.pile_ups import SPOT, PileUp, find_pile_ups, pile_up_notes
from streetnet_platform.crimes.placeholder_dates import reject_placeholder_dates
from streetnet_platform.crimes.records import FUTURE, RECORDS_TABLE, RecordReader
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.presets import CRIME_TYPES, preset_named
from streetnet_platform.sources.tables.numbers import code_sql
from streetnet_platform.sources.tables.reader import Connection, scratch_database

CRIMES_FILE = "crimes.parquet"
LEFT_OUT_FILE = "crimes_left_out.parquet"
# What labels need of a record.
CRIME_COLUMNS = ["time", "type", "latitude", "longitude", "true_position"]


@dataclass(frozen=True)
class CrimeSummary:
    rows: int
    kept: int
    by_type: dict[str, int]
    out_of_scope: dict[str, int]
    rejected: dict[str, int]
    pile_ups: list[PileUp]
    notes: list[str]
    # The earliest and the latest kept time, local, as ISO text.
    first: str | None
    last: str | None
    unused_columns: list[str]


@dataclass(frozen=True)
class CrimeTable:
    """A database with the views `crimes` and `crimes_left_out`."""

    database: Connection
    summary: CrimeSummary

    def write(self, folder: Path) -> None:
        self.database.sql("FROM crimes ORDER BY time, file, row").to_parquet(
            str(folder / CRIMES_FILE)
        )
        self.database.sql("FROM crimes_left_out ORDER BY file, row, as_written").to_parquet(
            str(folder / LEFT_OUT_FILE)
        )


@contextmanager
def read_crimes(paths: Sequence[Path], city: CitySettings) -> Iterator[CrimeTable]:
    if problem := city.unnamed_columns:
        raise InputError(f"{paths[0]}: {problem}.")
    with scratch_database(city.timezone) as database:
        database.execute(RECORDS_TABLE)
        area = Area.of(city)
        files = read_files(RecordReader(database, city, area), paths)
        database.execute("DROP TABLE raw")
        notes = files.notes + reject_placeholder_dates(database)
        if area.shape is None:
            notes += _set_strays_aside(database, files)
        _find_repeats(database, files.file_numbers)
        _create_views(database, files.names, preset_named(city.preset).misplaced_types)
        pile_ups = find_pile_ups(database, city)
        database.execute(
            f"""CREATE VIEW crimes AS SELECT * REPLACE (
                true_position AND {SPOT} NOT IN (SELECT (latitude, longitude) FROM piles)
                AS true_position
            ) FROM kept"""
        )
        yield CrimeTable(database, _summarise(database, pile_ups, notes, files))


def _set_strays_aside(database: Connection, files: ReadFiles) -> list[str]:
    """For a city with no boundary. Returns a note, if there are any."""
    query = "SELECT DISTINCT latitude, longitude FROM records WHERE unreadable IS NULL"
    spots = database.sql(query).to_arrow_table()
    if not (len(spots) and (far := strays(*(axis.to_numpy() for axis in spots.columns))).any()):
        return []
    database.register("strays", spots.filter(far))
    ((count,),) = database.execute(
        """UPDATE records SET inside = false FROM strays WHERE unreadable IS NULL
        AND records.latitude = strays.latitude AND records.longitude = strays.longitude"""
    ).fetchall()
    for (part,) in database.execute(
        "SELECT part FROM records WHERE unreadable IS NULL GROUP BY part HAVING NOT bool_or(inside)"
    ).fetchall():
        raise InputError(
            f"{files.parts[part]}: no position is near those of the other records; "
            "it may be another city's."
        )
    return [
        f"Records over {STRAY_KM} km from the middle of the others are left out ({count:,}). "
        "If they belong to the city, give it a boundary."
    ]


def _find_repeats(database: Connection, file_numbers: Sequence[int]) -> None:
    """List in `repeats` the rows that another part replaces. Repeats within a part all stay.

    An id belongs to the file that dates it latest, then to the file whose records run latest,
    then to the one listed last. Rows that ids do not settle belong to the part that has most
    copies of them.
    """
    database.execute("CREATE TABLE repeats (record BIGINT)")
    if len(file_numbers) < 2:
        return
    database.execute(
        f"""INSERT INTO repeats
        WITH readable AS (
            SELECT rowid AS record, *, $files[part + 1] AS file, {code_sql("id")} AS key
            FROM records WHERE unreadable IS NULL
        ), file_ends AS (SELECT file, max(time) AS file_end FROM readable GROUP BY file),
        owners AS (
            SELECT key, arg_max(file, (time, file_end, file)) AS owner
            FROM readable JOIN file_ends USING (file) WHERE key IS NOT NULL
            GROUP BY key HAVING min(file) < max(file)
        ), unsettled AS (
            SELECT record, part, count(*) OVER (PARTITION BY part, content) AS copies, content
            FROM (
                SELECT *, (key, if(key IS NULL, 0, file), time, lower(offence), type, latitude,
                    longitude) AS content
                FROM readable WHERE key IS NULL OR $layered
            )
        )
        SELECT record FROM readable JOIN owners USING (key) WHERE file <> owner
        UNION ALL
        SELECT record FROM unsettled
        QUALIFY part <> arg_max(part, (copies, part)) OVER (PARTITION BY content)""",
        {"files": list(file_numbers), "layered": len(set(file_numbers)) < len(file_numbers)},
    )


def _create_views(database: Connection, names: Sequence[str], misplaced: frozenset[str]) -> None:
    database.execute("SET VARIABLE files = ?::VARCHAR[]", [names])
    database.execute("SET VARIABLE misplaced = ?::VARCHAR[]", [sorted(misplaced)])
    database.execute(
        """-- A city's own type names may differ in case alone: the commonest spelling wins.
        CREATE TABLE spellings AS
        SELECT type,
            first(type) OVER (PARTITION BY lower(type) ORDER BY count(*) DESC, type) AS name
        FROM records GROUP BY type;

        CREATE VIEW verdicts AS
        SELECT id, time, name AS type, offence, latitude, longitude,
            getvariable('files')[part + 1] AS file, row, as_written,
            CASE WHEN unreadable IS NULL THEN 'out_of_scope' ELSE 'rejected' END AS status,
            CASE WHEN unreadable IS NOT NULL THEN unreadable
                WHEN records.rowid IN (FROM repeats) THEN 'replaced by another file'
                WHEN NOT inside THEN 'outside the area'
                WHEN name IS NULL THEN 'another offence' END AS reason
        FROM records LEFT JOIN spellings USING (type);

        CREATE VIEW kept AS
        SELECT id, time, type, offence, latitude, longitude,
            NOT list_contains(getvariable('misplaced'), type) AS true_position, file, row
        FROM verdicts WHERE reason IS NULL;

        CREATE VIEW crimes_left_out AS
        SELECT status, reason, * EXCLUDE (status, reason, type)
        FROM verdicts WHERE reason IS NOT NULL"""
    )


def _summarise(
    database: Connection, pile_ups: list[PileUp], notes: list[str], files: ReadFiles
) -> CrimeSummary:
    groups: dict[str, dict[str, int]] = {"kept": {}, "out_of_scope": {}, "rejected": {}}
    for status, name, count in database.execute(
        """SELECT if(reason IS NULL, 'kept', status), coalesce(reason, type), count(*)
        FROM verdicts GROUP BY ALL ORDER BY 3 DESC, 2"""
    ).fetchall():
        groups[status][name] = count
    by_type = groups["kept"]
    if future := groups["rejected"].get(FUTURE):
        notes = [*notes, f"{future:,} records are dated in the future, and are left out."]
    ((first, last),) = database.sql(
        """SELECT strftime(min(time), '%Y-%m-%dT%H:%M:%S'), strftime(max(time), '%Y-%m-%dT%H:%M:%S')
        FROM kept"""
    ).fetchall()
    return CrimeSummary(
        rows=sum(sum(group.values()) for group in groups.values()),
        kept=sum(by_type.values()),
        by_type={name: by_type[name] for name in in_type_order(by_type)},
        out_of_scope=groups["out_of_scope"],
        rejected=groups["rejected"],
        pile_ups=pile_ups,
        notes=[*notes, *pile_up_notes(pile_ups)],
        first=first,
        last=last,
        unused_columns=list(files.unused_columns),
    )


def in_type_order(names: Iterable[str]) -> list[str]:
    """The paper's types in its order, then a city's own by name."""
    present = set(names)
    return [name for name in CRIME_TYPES if name in present] + sorted(present - set(CRIME_TYPES))
