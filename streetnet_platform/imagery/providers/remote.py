"""What imagery services share: resumable downloads, and replacing bad pictures."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from streetnet_platform.common.ids import among
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.errors import refuse_if_mostly_bad
from streetnet_platform.imagery.photos import encode_jpeg
from streetnet_platform.imagery.provider import FetchedImage, FoundImages
from streetnet_platform.imagery.providers.journal import Journal
from streetnet_platform.imagery.providers.matching import (
    VIEW_COLUMNS,
    Matcher,
    capture_of,
    views_wanted,
)
from streetnet_platform.imagery.providers.service import ImageryService, UnavailableError
from streetnet_platform.sources.web import ExhaustedError

# A picture is a placeholder if this share of it is one flat colour.
PLACEHOLDER_SHARE = 0.95
# How many other captures a view tries.
MAX_REPLACEMENTS = 4
KEEPS_FAILING = "the service keeps failing on it"


class RemoteProvider(ImageryService):
    def find(
        self, viewpoints: pd.DataFrame | None, records_middle: pd.Timestamp | None
    ) -> FoundImages:
        assert viewpoints is not None
        views = viewpoints.reindex(columns=VIEW_COLUMNS).reset_index(drop=True)
        with self.session():
            found = Matcher(self).as_images(views, Matcher(self).match(views))
        return replace(found, images=found.images.reset_index(drop=True))

    def replace_unusable(self, images: pd.DataFrame, held: Collection[str]) -> FoundImages:
        """Downloads to the journal. A view whose picture is bad takes the next capture."""
        if (problems := self._problems(images, held)).empty:
            return FoundImages(images)
        names = map(self.short_name, images["reference"][problems.index])
        refuse_if_mostly_bad(self.name, list(zip(problems, names, strict=True)), len(images))
        tried, waiting, matcher = set(images["place"]), problems.index, Matcher(self)
        images = images.copy()
        for _ in range(MAX_REPLACEMENTS):
            views = views_wanted(images.loc[waiting])
            with self.session():
                matches = matcher.search(views, without=tried, succeeded=len(images))
            others = matcher.as_images(views, matches).images
            tried.update(others["place"])
            good = others.drop(index=self._problems(others, held).index)
            with self.session():
                matcher.remember(views.loc[good.index], matches)
            images.loc[good.index] = good
            waiting = waiting[waiting.isin(list(matches.captures)) & ~waiting.isin(good.index)]
            if waiting.empty:
                break
        lost = self._problems(images.loc[problems.index], held)
        replaced = Counter(problems.drop(index=lost.index))
        return FoundImages(images, dict(replaced), provisional=KEEPS_FAILING in set(lost))

    def _problems(self, images: pd.DataFrame, held: Collection[str]) -> pd.Series:
        """Of the rows that have one."""
        missing = images[~among(images["image_id"], held)]
        found = {}
        with progress_bar(f"Downloading from {self.service}", len(missing)) as advance:
            for result in self.fetch(missing):
                found[result.image_id] = None if result.jpeg else result.problem
                advance(1)
        return missing["image_id"].map(found).dropna()

    @cached_property
    def _unavailable(self) -> dict[str, str]:
        """Capture -> why it has no picture now. The next build asks again."""
        return {}

    def fetch(self, images: pd.DataFrame) -> Iterator[FetchedImage]:
        groups: dict[str, list[Any]] = {}
        for image in images.itertuples():
            groups.setdefault(image.place, []).append(image)
        with self.session(), closing(self.web.map(self._download, groups.values())) as done:
            for group, _ in zip(groups.values(), done, strict=True):
                for image in group:
                    yield self._result(image.image_id, self._unavailable.get(image.place, ""))

    def short_name(self, reference: str) -> str:
        return capture_of(reference).id

    def forget_fetched(self, image_ids: Iterable[str]) -> None:
        with closing(Journal(self.cache / "journal.sqlite")) as journal:
            journal.drop_pictures(image_ids)

    def _download(self, images: Sequence[Any]) -> None:
        """Put one capture's views in the journal, or note why there are none."""
        images = [image for image in images if not self._settled(image.image_id)]
        if not images or (capture := capture_of(images[0].reference)).id in self._unavailable:
            return
        try:
            views = self.download(capture, [image.heading_deg for image in images])
        except UnavailableError as reason:
            self._unavailable[capture.id] = str(reason)
            return
        except ExhaustedError:
            self.require_service()
            self._unavailable[capture.id] = KEEPS_FAILING
            return
        for image, view in zip(images, views, strict=True):
            problem = view.problem or ("placeholder" if is_placeholder(view.image) else "")
            self.journal.write(image.image_id, {"problem": problem, "position": view.position})
            if not problem:
                self.journal.keep_picture(image.image_id, encode_jpeg(view.image))

    def _settled(self, image_id: str) -> bool:
        verdict = self.journal.read(image_id)
        return bool(verdict and (verdict["problem"] or self.journal.picture(image_id)))

    def _result(self, image_id: str, unavailable: str) -> FetchedImage:
        """Called in order, so that the same one of two equal pictures stays on every run."""
        verdict = self.journal.read(image_id) or {"problem": ""}
        if (jpeg := self.journal.picture(image_id)) is None:
            return FetchedImage(image_id, None, verdict["problem"] or unavailable)
        content = f"content {hashlib.sha256(jpeg).hexdigest()}"
        if (self.journal.read(content) or image_id) != image_id:
            self.journal.write(image_id, {"problem": "duplicate"})
            return FetchedImage(image_id, None, "duplicate")
        self.journal.write(content, image_id)
        return FetchedImage(image_id, jpeg, position=verdict["position"])


def is_placeholder(image: Image.Image) -> bool:
    light = np.asarray(image.reduce(4).convert("L"), np.int16)
    return bool((np.abs(light - np.median(light)) <= 3).mean() >= PLACEHOLDER_SHARE)
