"""Gives each home its own registered models on an MLflow server that several homes share."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from streetnet_platform.common.files import read_json, write_json

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import RegisteredModel

HOME_ID_FILE = "home-id.json"
# On a registered model and on each of its versions: the id of the home that created it.
HOME_TAG = "home"


def get_home_id(directory: Path) -> str:
    """Return the id that is stored in `directory`, creating it on first use.

    A moved home keeps its id. A copy gets a new one if the original is still at its path.
    """
    path = directory.resolve() / HOME_ID_FILE
    stored = read_json(path) if path.exists() else None
    if stored and stored["path"] == str(path):
        return str(stored["id"])
    home_id = secrets.token_hex(4)
    if stored:
        original = Path(stored["path"])
        is_copy = (
            original.exists() and not original.samefile(path) and read_json(original) == stored
        )
        home_id = home_id if is_copy else stored["id"]
    write_json(path, {"id": home_id, "path": str(path)})
    return home_id


def find_registered_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    """Return the registered model called `name`, or None if there is none."""
    return next(iter(client.search_registered_models(f"name = {name!r}")), None)


def claim_registered_name(client: MlflowClient, name: str, home_id: str, may_adopt: bool) -> str:
    """Return `name` if the home `home_id` owns it or can take it, else a name with that id.

    Args:
        client: The client of the server.
        name: The unqualified name, such as `dc-1k`.
        home_id: The id of the home that registers the model.
        may_adopt: Whether the home may take a model called `name` that has versions and no owner.
    """
    from mlflow.exceptions import MlflowException

    qualified_name = f"{name}.home-{home_id}"
    model = find_registered_model(client, name)
    if model and model.tags.get(HOME_TAG) == home_id:
        return name
    if find_registered_model(client, qualified_name):
        return qualified_name
    if model is None:
        try:
            client.create_registered_model(name, {HOME_TAG: home_id})
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return qualified_name  # another home created it concurrently
        return name
    if HOME_TAG not in model.tags and (may_adopt or not model.latest_versions):
        client.set_registered_model_tag(name, HOME_TAG, home_id)
        return name
    return qualified_name
