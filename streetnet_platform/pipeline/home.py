"""The one folder that everything is written to."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streetnet_platform.common.files import atomic_write, named_in_utf8, read_json, write_json
from streetnet_platform.errors import InputError
from streetnet_platform.settings.project import Settings
from streetnet_platform.tracking.store import LocalStore
from streetnet_platform.tracking.tracker import Tracker

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
# The folder in which a generated town receives later records.
INBOX = "inbox"
DEFAULT_HOME = Path("streetnet-home")
TEMPLATES = Path(__file__).parents[1] / "templates"


@dataclass(frozen=True)
class Home:
    root: Path
    # For the temporary home of a dry run: the real one.
    trial_of: Home | None = None

    @classmethod
    def at(cls, root: Path | None = None) -> Home:
        """The home at `root`, else `STREETNET_HOME`, else the default. Creates nothing.

        If it was moved or copied here, MLflow's paths are put right.
        """
        root = root or Path(os.environ.get("STREETNET_HOME") or DEFAULT_HOME)
        home = cls(named_in_utf8(root.expanduser().resolve()))
        if (found := home.format_version) > FORMAT_VERSION:
            raise InputError(
                f"{home.root} has format version {found}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade streetnet-platform, or choose another --home."
            )
        LocalStore(home.mlflow).follow_move()
        return home

    @property
    def marker(self) -> Path:
        return self.root / "streetnet-home.json"

    @property
    def format_version(self) -> int:
        if self.root.is_file():
            raise InputError(f"{self.root} is a file, and the home must be a folder.")
        try:
            return int(read_json(self.marker)["format"]) if self.marker.exists() else FORMAT_VERSION
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self.marker} is damaged. Delete it, and run again.") from None

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def cache(self) -> Path:
        """Answers that only spare asking again, which a dry run therefore shares."""
        return (self.trial_of or self).root / "cache"

    @property
    def forecasts(self) -> Path:
        """Every forecast that was issued, in a directory per city."""
        return self.root / "forecasts"

    @property
    def pulls(self) -> Path:
        """The last days' record counts of earlier pulls, in a file per city."""
        return self.root / "pulls"

    @property
    def report(self) -> Path:
        return self.asset("report") / "report.html"

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse.duckdb"

    def asset(self, key: str) -> Path:
        """The folder of the asset with this key, such as `dc/crimes`."""
        return self.root / "assets" / key

    def table(self, key: str, **options: Any) -> pd.DataFrame:
        """The asset's main table, which is named after it unless it is an index of other files."""
        import pandas as pd

        named = self.asset(key) / f"{Path(key).name}.parquet"
        return pd.read_parquet(named if named.exists() else named.with_stem("index"), **options)

    def tracker(self, settings: Settings | None = None) -> Tracker:
        if settings is None:
            return Tracker(self.mlflow)
        return Tracker(self.mlflow, settings.ui.mlflow_port, settings.tracking.url)

    def create(self) -> None:
        """Newer formats are written from here on, so an older release must refuse the home."""
        if not self.marker.exists() or self.format_version < FORMAT_VERSION:
            write_json(self.marker, {"format": FORMAT_VERSION})
        if not (instance := self.dagster / "dagster.yaml").exists():
            with atomic_write(instance) as temporary:
                temporary.write_bytes((TEMPLATES / "dagster.yaml").read_bytes())
