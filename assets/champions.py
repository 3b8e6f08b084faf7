"""What the assets share that give the alias `champion` to a ranker or a locator."""

from collections.abc import Mapping
from typing import Any

from streetnet_platform.experiments.promotion.standing import Standing
from streetnet_platform.pipeline.steps import Build, Services, Warnings


def standing_of(build: Build, name: str) -> Standing:
    """Return the champion state of the model `name`, which only the home of `build` writes to."""
    tracker, metadata = build.tracker, build.stamp.get("metadata", {})
    last_seen_uri = metadata.get("model_uri")
    tracker.claim_name(name, last_seen_uri)
    standing = Standing.of(tracker, name, last_seen_uri)
    previous_name = metadata.get("registered_as", standing.registered_name)
    # A copied home, or one that shared the name under release 0.2, keeps its champion.
    if (
        standing.holder is None
        and previous_name != standing.registered_name
        and last_seen_uri in tracker.search_versions(previous_name).values()
    ):
        return standing.import_champion(last_seen_uri, metadata.get("pinned", False))
    return standing


def alias_unmoved(name: str, services: Services, metadata: Mapping[str, Any]) -> bool:
    """Whether the champion is the one that the asset last saw, and as it left it."""
    tracker, uri = services.tracker, metadata["model_uri"]
    if tracker.champion_uris().get(name) != uri or not tracker.has_model(uri):
        return False
    return not metadata["pinned"] or Standing.of(tracker, name).pinned


def champion_check(name: str) -> Warnings:
    def find(metadata: Mapping[str, Any]) -> str | None:
        return None if metadata.get("promoted") else f"{name}: {metadata['decision']}."

    return {"newest_is_champion": ("The newest model is the one that answers.", find)}
