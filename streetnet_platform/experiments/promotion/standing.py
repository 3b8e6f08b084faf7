"""Who holds a registered model's alias, and whether a person put it there. Tags in MLflow say."""

from dataclasses import dataclass, replace

from streetnet_platform.errors import InputError
from streetnet_platform.tracking.tracker import Tracker, model_id

# On the registered model: the version that the platform last gave the alias to.
LAST_PROMOTED = "last_promoted"
# On the registered model, for as long as no other version may take over.
PINNED = "pinned"
# On a version: how far below the best of its predecessors it was allowed to be.
CONCEDED = "conceded"


@dataclass(frozen=True)
class Standing:
    tracker: Tracker
    name: str
    holder: str | None = None
    pinned: bool = False

    @classmethod
    def of(cls, tracker: Tracker, name: str, last_seen_uri: str | None = None) -> Standing:
        """An alias that is not where the platform left it was moved by hand, which pins it.

        `last_seen_uri` is where the home last saw it, for a model that has no tag.
        """
        if (holder := tracker.champions().get(name)) is None:
            return cls(tracker, name)
        tags = tracker.client.get_registered_model(tracker.get_registered_name(name)).tags
        standing = cls(tracker, name, holder, PINNED in tags)
        if LAST_PROMOTED in tags:
            moved = holder not in tags[LAST_PROMOTED].split()
        else:
            moved = last_seen_uri not in (None, tracker.versions(name)[holder])
        return standing.pin(holder) if moved else standing

    @property
    def registered_name(self) -> str:
        """The name in MLflow, which differs from `name` if another home owns that."""
        return self.tracker.get_registered_name(self.name)

    @property
    def facts(self) -> dict[str, object]:
        uri = self.tracker.versions(self.name)[self.holder] if self.holder else None
        held = {"champion_version": self.holder, "model_uri": uri, "pinned": self.pinned}
        return {"registered_as": self.registered_name, **held}

    @property
    def conceded(self) -> float:
        version = self.tracker.client.get_model_version(self.registered_name, str(self.holder))
        return float(version.tags.get(CONCEDED, 0))

    def promote(self, version: str, conceded: float = 0) -> Standing:
        client = self.tracker.client
        client.set_model_version_tag(self.registered_name, version, CONCEDED, f"{conceded:.6f}")
        # Both versions are listed while the alias moves, so that a kill is not read as a roll-back.
        client.set_registered_model_tag(
            self.registered_name, LAST_PROMOTED, f"{version} {self.holder}"
        )
        self._move_alias(version)
        return replace(self.unpin(), holder=version)  # a pin may have outlived its alias

    def import_champion(self, uri: str, pinned: bool) -> Standing:
        """Register the logged model at `uri` as the champion, and pin it if `pinned`."""
        run_id = self.tracker.client.get_logged_model(model_id(uri)).source_run_id
        version = self.tracker.register(self.name, uri, str(run_id))
        return self.pin(version) if pinned else self.promote(version)

    def pin(self, version: str) -> Standing:
        if version not in (versions := self.tracker.versions(self.name)):
            known = ", ".join(sorted(versions, key=int))
            raise InputError(f"{self.name} has no version {version}. It has: {known}.")
        remedy = "Set by hand. Delete this tag to let new models take over again."
        self.tracker.client.set_registered_model_tag(self.registered_name, PINNED, remedy)
        self._move_alias(version)
        return replace(self, holder=version, pinned=True)

    def unpin(self) -> Standing:
        if PINNED in self.tracker.client.get_registered_model(self.registered_name).tags:
            self.tracker.client.delete_registered_model_tag(self.registered_name, PINNED)
        return replace(self, pinned=False)

    def _move_alias(self, version: str) -> None:
        self.tracker.promote(self.name, version)
        self.tracker.client.set_registered_model_tag(self.registered_name, LAST_PROMOTED, version)
