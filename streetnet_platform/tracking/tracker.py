"""MLflow: one experiment per dataset, and a run per training."""

import json
import logging
import math
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from filecmp import cmp
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel

from streetnet_platform.common.faults import unanswered_server
from streetnet_platform.common.files import SHARED, atomic_write, digest, read_json, write_json
from streetnet_platform.common.locks import locked
from streetnet_platform.common.plugins import slug
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError
from streetnet_platform.tracking.ownership import (
    HOME_TAG,
    claim_registered_name,
    find_registered_model,
    get_home_id,
)
from streetnet_platform.tracking.pages import VIEW, experiment_tags
from streetnet_platform.tracking.store import LocalStore

if TYPE_CHECKING:
    from mlflow import MlflowClient


CHAMPION = "champion"
SAVED = "artifacts/data/saved"
# Stored models name this module, so it cannot move.
LOADER = "streetnet_platform.serving"
# Per server: a model's name in the home -> its name in the registry.
REGISTERED_NAMES_FILE = "registered-names.json"


class Servable(Protocol):
    """A saved ranker or locator. Columns map their names to MLflow's types."""

    @property
    def card(self) -> BaseModel: ...
    @property
    def columns(self) -> tuple[dict[str, str], dict[str, str]]: ...
    def save(self, folder: Path) -> None: ...


def locator_model(gallery: str, multimodal: bool = False) -> str:
    """The registered name of a gallery's default locator. No dataset's name has a dot."""
    return f"{gallery}.{'multimodal' if multimodal else 'locator'}"


def model_id(uri: str) -> str:
    return uri.removeprefix("models:/")


@dataclass(frozen=True)
class Run:
    tracker: Tracker
    run_id: str
    url: str

    @property
    def client(self) -> MlflowClient:
        return self.tracker.client

    def log_metrics(self, prefix: str, values: Mapping[str, Any], step: int = 0) -> None:
        """Log those of the values that are numbers."""
        numbers = {name: v for name, v in values.items() if isinstance(v, int | float)}
        self.log_curves(prefix, {name: [(step, value)] for name, value in numbers.items()})

    def log_curves(self, prefix: str, curves: Mapping[str, Iterable[tuple[int, float]]]) -> None:
        from mlflow.entities import Metric

        now_ms = int(time.time() * 1000)
        metrics = [
            Metric(f"{prefix}/{name}", float(value), now_ms, step)
            for name, points in curves.items()
            for step, value in points
            if math.isfinite(value)
        ]
        self.client.log_batch(self.run_id, metrics)

    def log_table(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """As an artifact that MLflow shows as a table."""
        import pandas as pd

        self.client.log_text(self.run_id, pd.DataFrame(rows).to_csv(index=False), f"{name}.csv")

    def describe(self, text: str) -> None:
        self.client.set_tag(self.run_id, "mlflow.note.content", text)

    def log_model(self, name: str, saved: Servable) -> str:
        """Store the model with the run, and return its URI."""
        import mlflow
        from mlflow.models import ModelSignature
        from mlflow.types import ColSpec, Schema

        def schema(columns: dict[str, str], required: bool) -> Schema:
            return Schema([ColSpec(kind, column, required) for column, kind in columns.items()])

        inputs, outputs = saved.columns
        signature = ModelSignature(schema(inputs, "tags" not in inputs), schema(outputs, True))
        with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings():
            # An input example would be somebody's photo.
            warnings.filterwarnings("ignore", ".*input example")
            saved.save(folder := Path(temporary, "saved"))
            logged = mlflow.pyfunc.log_model(
                name=slug(name),
                loader_module=LOADER,
                data_path=str(folder),
                signature=signature,
                pip_requirements=[f"streetnet-platform=={version('streetnet-platform')}"],
                metadata=saved.card.model_dump(mode="json"),
            )
            if self.tracker.url:
                self.tracker.keep_copy(logged.model_uri, folder)
            else:
                self.tracker.store.sync_model(model_id(logged.model_uri))
        self.tracker.share_files(logged.model_uri)
        return str(logged.model_uri)


@dataclass
class Tracker:
    """The server at `url`, else the store in the home.

    The home keeps a copy of each model on a server, so that they load while it is down.
    A model's `name` is its name in the home, which `get_registered_name` maps to MLflow's.
    """

    folder: Path
    ui_port: int = 5000
    url: str | None = None
    # Where to note the runs that have begun, so that the same work goes on in them after a kill.
    open_runs: Path | None = None
    # For every run.
    tags: Mapping[str, str] = field(default_factory=dict)
    # The assets that its runs learn from, and their versions.
    data: Mapping[str, str] = field(default_factory=dict)

    @property
    def store(self) -> LocalStore:
        return LocalStore(self.folder)

    @property
    def copies(self) -> Path:
        return self.folder / "copies" / digest(self.uri)

    @property
    def uri(self) -> str:
        return self.url.rstrip("/") if self.url else self.store.uri

    def page(self, path: str) -> str:
        """A link into MLflow's UI, which otherwise opens on its pages for language models."""
        address = self.uri if self.url else f"http://127.0.0.1:{self.ui_port}"
        return f"{address}/#/{path}?workflowType=machine_learning"

    def runs_page(self, experiment: str) -> str:
        """The experiment's table of runs, with the columns that matter."""
        page = self.page(f"experiments/{self._experiment_id(experiment)}/runs")
        return f"{page}&viewStateShareKey={VIEW}"

    @cached_property
    def client(self) -> MlflowClient:
        import mlflow

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if not (self.url or self.store.database.exists()):
            self.store.prepare()
        mlflow.set_tracking_uri(self.uri)
        return mlflow.MlflowClient(self.uri, self.uri)

    @contextmanager
    def run(
        self,
        experiment: str,
        name: str,
        params: Mapping[str, Any],
        synthetic: bool,
        role: str = "model",
    ) -> Iterator[Run]:
        """A run that ends as failed if the block raises. Within another, it is that one's child."""
        import mlflow

        experiment_id = self._experiment_id(experiment)
        mlflow.set_tracking_uri(self.uri)
        marks = [role] * (role in ("baseline", "trial")) + ["synthetic"] * synthetic
        note = self.open_runs and self.open_runs / f"run-{digest(experiment, name, params)}.json"
        with mlflow.start_run(
            run_id=self._still_there(read_json(note)) if note and note.exists() else None,
            experiment_id=experiment_id,
            run_name=f"{name} ({', '.join(marks)})" if marks else name,
            tags={"synthetic": str(synthetic).lower(), "role": role, **self.tags},
            nested=True,
        ) as active:
            run_id = active.info.run_id
            if note:
                write_json(note, run_id)
            used = {key: value for key, value in params.items() if value is not None}
            mlflow.log_params(used | {"data_version": digest(sorted(self.data.items()))})
            self._log_inputs(run_id)
            yield Run(self, run_id, self.page(f"experiments/{experiment_id}/runs/{run_id}"))

    def _log_inputs(self, run_id: str) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        context = [InputTag("mlflow.data.context", "training")]
        inputs = [
            DatasetInput(Dataset(key, held, "local", json.dumps({"uri": f"assets/{key}"})), context)
            for key, held in self.data.items()
        ]
        self.client.log_inputs(run_id, inputs)

    def _still_there(self, run_id: str) -> str | None:
        from mlflow.exceptions import MlflowException

        try:
            return run_id if self.client.get_run(run_id).info.lifecycle_stage == "active" else None
        except MlflowException:
            return None

    def has_model(self, uri: str | None) -> bool:
        return uri is None or self._held(uri).is_dir()

    def _held(self, uri: str) -> Path:
        folders = [] if self.url else self.store.model_folders(model_id(uri))
        return folders[0] / SAVED if folders else self.copies / model_id(uri)

    def keep_copy(self, uri: str, folder: Path) -> None:
        with atomic_write(self._held(uri)) as temporary:
            shutil.copytree(folder, temporary)

    def share_files(self, uri: str) -> None:
        """A file that another model has too is stored once, where hard links are possible."""
        root, saved = (
            (self.copies, "*") if self.url else (self.store.artifacts, f"*/models/*/{SAVED}")
        )
        for path in list(self._held(uri).glob(f"{SHARED}/*")):
            twins = (twin for twin in root.glob(f"{saved}/{SHARED}/{path.name}") if twin != path)
            if same := next((twin for twin in twins if cmp(twin, path, shallow=False)), None):
                with suppress(OSError), atomic_write(path) as temporary:
                    temporary.hardlink_to(same)

    def files(self, uri: str) -> Path:
        """The folder that a logged ranker or locator was saved in."""
        if self.url and not self.has_model(uri):
            from mlflow.artifacts import download_artifacts

            location = self.client.get_logged_model(model_id(uri)).artifact_location
            with tempfile.TemporaryDirectory() as temporary:
                folder = download_artifacts(f"{location}/data/saved", dst_path=temporary)
                self.keep_copy(uri, Path(folder))
        if not self.has_model(uri):
            raise InputError(f"{self.folder} no longer holds {uri}.")
        return self._held(uri)

    def resolve(self, uri: str) -> str:
        """The logged model that `models:/NAME/VERSION` or `models:/NAME@ALIAS` stands for."""
        name, mark, which = (*re.split("([/@])", model_id(uri), maxsplit=1), "", "")[:3]
        if not mark and re.fullmatch(r"m-\w+", name):
            return uri
        model = self._registered().get(name) if self.url or self.store.database.exists() else None
        number = str(model.aliases.get(which)) if model and mark == "@" else which
        if not (model and (found := self.search_versions(name).get(number))):
            raise InputError(f"{self.uri} holds no model {uri}.")
        return found

    def get_registered_name(self, name: str) -> str:
        """Return the name in MLflow of the model `name`. They are equal until `claim_name`."""
        return self._read_registered_names().get(name, name)

    def _read_registered_names(self) -> dict[str, str]:
        path = self.copies / REGISTERED_NAMES_FILE
        return dict(read_json(path)) if self.url and path.exists() else {}

    def get_owner_tags(self) -> dict[str, str]:
        """Return the tags that mark this home's models on a server. A local store needs none."""
        if not self.url:
            return {}
        with locked(self.folder, "reading the home's id", [HOME_TAG]):
            return {HOME_TAG: get_home_id(self.folder)}

    def claim_name(self, name: str, last_seen_uri: str | None) -> None:
        """Map `name` to a registered model on the server that no other home writes to.

        Args:
            name: The model's name in the home.
            last_seen_uri: The champion at this home's last promotion, if it has had one.
        """
        if not self.url:
            return
        # Release 0.2 recorded no owner. Its home has a copy of every champion that it has seen.
        versions, model = self.search_versions(name), find_registered_model(self.client, name)
        champion_uri = versions.get(str(model.aliases.get(CHAMPION))) if model else None
        may_adopt = last_seen_uri in versions.values() and self.has_model(champion_uri)
        home_id = self.get_owner_tags()[HOME_TAG]
        with locked(self.folder, f"claiming the model {name}", [REGISTERED_NAMES_FILE]):
            claimed = {name: claim_registered_name(self.client, name, home_id, may_adopt)}
            write_json(self.copies / REGISTERED_NAMES_FILE, self._read_registered_names() | claimed)

    def belongs_to_another_home(self, name: str) -> bool:
        """Return True if this home only reads the model `name`, which another home registered."""
        model = self.url and find_registered_model(self.client, self.get_registered_name(name))
        owner = model.tags.get(HOME_TAG) if model else None
        return owner is not None and owner != self.get_owner_tags()[HOME_TAG]

    def register(self, name: str, uri: str, run_id: str, tags: dict[str, str] | None = None) -> str:
        """Add the run's model to the registered model of this name, and return its version."""
        registered_name, owner_tags = self.get_registered_name(name), self.get_owner_tags()
        if not find_registered_model(self.client, registered_name):
            self.client.create_registered_model(registered_name, owner_tags)
        for number, held in self.versions(name).items():
            if held == uri:
                return number
        version = self.client.create_model_version(
            registered_name, uri, run_id, (tags or {}) | owner_tags, model_id=model_id(uri)
        )
        self.mark_registered(uri, name, str(version.version))
        return str(version.version)

    def mark_registered(self, uri: str, name: str, version: str) -> None:
        """A logged model's page says "Not registered" unless it has this tag."""
        versions = json.dumps([{"name": self.get_registered_name(name), "version": version}])
        self.client.set_logged_model_tags(model_id(uri), {"mlflow.modelVersions": versions})

    def promote(self, name: str, version: str) -> None:
        self.client.set_registered_model_alias(self.get_registered_name(name), CHAMPION, version)
        self.champion_uris()  # notes it for a time when the server is down

    def versions(self, name: str, tags: Mapping[str, str] | None = None) -> dict[str, str]:
        """Version -> the URI of its logged model, for all or for those with these tags."""
        return self.search_versions(self.get_registered_name(name), tags)

    def search_versions(
        self, registered_name: str, tags: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Return the result of `versions` for the model that MLflow calls `registered_name`."""
        found = self.client.search_model_versions(f"name = {registered_name!r}")
        wanted = (tags or {}).items()
        return {str(v.version): str(v.source) for v in found if wanted <= v.tags.items()}

    def champions(self) -> dict[str, str]:
        """Model name -> the version that has the alias.

        Only a home that has registered nothing on a server reads other homes' models there.
        """
        models, claimed_names = self._registered(), self._read_registered_names()
        registered_names = {
            name: name
            for name, model in models.items()
            if not (claimed_names and HOME_TAG in model.tags)
        } | claimed_names
        return {
            name: str(models[registered_name].aliases[CHAMPION])
            for name, registered_name in registered_names.items()
            if registered_name in models and CHAMPION in models[registered_name].aliases
        }

    def find_stored_champion(self, name: str) -> Path | None:
        """Return the directory of the champion of `name`, or None if the home has no copy."""
        if self.url and not self.copies.exists():
            return None
        uri = self.champion_uris().get(name)
        return self.files(uri) if uri and self.has_model(uri) else None

    def champion_uris(self) -> dict[str, str]:
        """The answer is cached, as importing MLflow takes seconds and a server may be down."""
        if not (self.url or self.store.database.exists()):
            return {}
        cache = (self.copies if self.url else self.folder) / "champions.json"
        cached: dict[str, Any] = read_json(cache) if cache.exists() else {}
        revision = None if self.url else self.store.revision
        if revision and cached.get("revision") == revision:
            return dict(cached["uris"])
        try:
            found = {name: self.versions(name)[held] for name, held in self.champions().items()}
        except Exception as error:
            if not (unanswered_server(error) and cache.exists()):
                raise
            console.print(f"{self.uri} does not answer, so this is its champion as last seen.")
            return cached
        with suppress(OSError):  # a home that is full or read-only still answers
            write_json(cache, {"revision": revision, "uris": found} if revision else found)
        return found

    def _registered(self) -> dict[str, Any]:
        return {m.name: m for m in self.client.search_registered_models(max_results=1000)}

    def _experiment_id(self, name: str) -> str:
        tags, _ = experiment_tags(name), self.client  # it may have to make the store first
        with locked(self.folder, f"opening the experiment {name}", [name]):
            if (found := self.client.get_experiment_by_name(name)) is None:
                location = None if self.url else (self.store.artifacts / name).as_uri()
                return self.client.create_experiment(name, location, tags)
        if found.lifecycle_stage == "deleted":  # its name stays taken
            self.client.restore_experiment(found.experiment_id)
        for key in tags.keys() - found.tags.keys():
            self.client.set_experiment_tag(found.experiment_id, key, tags[key])
        return str(found.experiment_id)
