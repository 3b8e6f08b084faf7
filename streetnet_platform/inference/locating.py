"""`streetnet locate`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from streetnet_platform.common.files import existing
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.scores import LocatorScore
from streetnet_platform.experiments.results import locator_results
from streetnet_platform.geolocation.saved import SavedLocator, lacks_error
from streetnet_platform.imagery.listing import PHOTO_SUFFIXES, VIDEO_SUFFIXES, is_video, photos_in
from streetnet_platform.imagery.photos import UnreadablePhotoError
from streetnet_platform.inference.requests import (
    Answer,
    answer_each,
    as_paths,
    chosen,
    needing_weights,
)
from streetnet_platform.pipeline.workspace import PathLike, Workspace
from streetnet_platform.settings.catalogue import LOCATORS, MODALITIES
from streetnet_platform.tracking.tracker import locator_model

Position = tuple[float, float]


def locate(
    photos: PathLike | Iterable[PathLike] = (),
    gallery: str | None = None,
    model: str | None = None,
    near: Position | None = None,
    home: PathLike | None = None,
    config: PathLike | None = None,
    tags: str | Sequence[str] | None = None,
    video: PathLike | None = None,
) -> list[Answer]:
    """Estimate where each photo or video, or each in a folder, was taken. Its GPS is not read.

    `tags` and `video` join each query, or make one on their own. A result has `file`, `latitude`,
    `longitude`, `confidence` (the chance of being within `within_km`), `matches`, `modalities`,
    `gallery`, `model` and `synthetic`. `near` is a rough latitude and longitude. `gallery`
    defaults to the first in the settings, and `model` to its default.
    """
    if near and not (abs(near[0]) <= 90 and abs(near[1]) <= 180):
        raise InputError(f"{near[0]}, {near[1]} is not a latitude and a longitude.")
    search = Search.of(Workspace.at(home, config), gallery, model, near)
    sources, clip = as_paths(photos), existing(Path(video)) if video else None
    if clip and not sources:
        sources, clip = [clip], None
    kinds = {"image": PHOTO_SUFFIXES, "video": () if clip else VIDEO_SUFFIXES}
    paths = photos_in(sources, sum((kinds.get(m, ()) for m in search.held), ()) or PHOTO_SUFFIXES)
    text = tags if isinstance(tags, str) else " ".join(tags or ())
    if not (paths or text.strip()):
        raise InputError("Name a photo, a video or a folder, or give --tags.")
    return search.answers(paths, clip, text.strip())


@dataclass(frozen=True)
class Search:
    space: Workspace
    gallery: str
    rows: list[LocatorScore]  # the gallery's lines of the leaderboard
    model: str | None
    near: Position | None

    @classmethod
    def of(
        cls,
        space: Workspace,
        gallery: str | None,
        model: str | None = None,
        near: Position | None = None,
    ) -> Search:
        if gallery is None and space.settings:
            gallery = next(iter(space.settings.galleries), None)
        named = space.settings and gallery in space.settings.galleries
        rows = locator_results(space.home, space.settings if named else None)
        galleries = {row.dataset for row in rows}
        gallery = chosen(gallery, galleries, "--gallery", f"{space.home.root} has no locator")
        rows = [row for row in rows if row.dataset == gallery]
        if model:
            chosen(model, {row.model for row in rows}, "--model")
        return cls(space, gallery, rows, model, near)

    @property
    def held(self) -> list[str]:
        return [m for m in MODALITIES if any(m in row.modalities for row in self.rows)]

    def answers(self, paths: list[Path], clip: Path | None = None, tags: str = "") -> list[Answer]:
        videos = any(map(is_video, paths))
        if clip and videos:
            raise InputError("--video joins a video to photos. Name videos alone without it.")
        asked = {"image": not all(map(is_video, paths)), "video": clip or videos, "tags": tags}
        if lacking := [m for m in MODALITIES if asked[m] and m not in self.held]:
            raise lacks_error(self.gallery, lacking, self.held)
        saved = SavedLocator.load(self._files(multimodal=bool(asked["video"] or tags)))
        known, unknown = saved.known_tags(tags)
        named = self._with_names(saved) if unknown and not self.model else None
        if named and len((found := named.known_tags(tags))[1]) < len(unknown):
            saved, (known, unknown) = named, found
        if not (paths or known):
            raise saved.no_tags_error(tags)
        if unknown:
            console.print(f"Ignored the tags that {self.gallery} lacks: {' '.join(unknown)}")
        try:
            shared = saved.query(None, clip, known)
        except UnreadablePhotoError as error:
            raise InputError(f"{clip}: {error}.") from None
        locate = partial(saved.locate, near=self.near)
        if paths:
            answers = answer_each(
                self.space.settings, paths, partial(saved.file_query, shared), locate
            )
        else:
            with needing_weights():
                answers = [{"file": None} | locate([shared])[0]]
        return [a | {"unknown_tags": unknown} for a in answers] if saved.multimodal else answers

    def _with_names(self, default: SavedLocator) -> SavedLocator | None:
        """A locator with a gazetteer, for tags that the default cannot place."""
        rows = [row for row in self.rows if row.multimodal and LOCATORS[row.model].names]
        if LOCATORS[default.card.model].names or not rows:
            return None
        return SavedLocator.load(self.space.tracker.files(str(rows[0].model_uri)))

    def _files(self, multimodal: bool) -> Path:
        tracker = self.space.tracker
        if self.model:
            row = next(row for row in self.rows if row.model == self.model)
            if multimodal and not row.multimodal:
                raise InputError(f"{self.model} reads only photos. Leave out --model.")
        elif uri := tracker.champion_uris().get(locator_model(self.gallery, multimodal)):
            return tracker.files(uri)
        else:
            rows = {row.model: row for row in self.rows if row.multimodal == multimodal}
            row = rows[chosen(None, rows, "--model", "There is no locator")]
        return tracker.files(str(row.model_uri))
