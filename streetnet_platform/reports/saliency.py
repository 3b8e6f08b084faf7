"""Held-out photos with their rankings, and what in each the model looked at (Figure 6)."""

from typing import Any

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy.signal.windows import tukey

from streetnet_platform.common.arrays import Floats
from streetnet_platform.experiments.promotion.contest import CANNOT_BE_SCORED
from streetnet_platform.experiments.promotion.rankers import Audit, champion_of
from streetnet_platform.experiments.promotion.standing import Standing
from streetnet_platform.features.extractor import describe
from streetnet_platform.imagery.photos import encode_jpeg, open_photo
from streetnet_platform.ranking.saved import SavedRanker
from streetnet_platform.reports.previews import data_uri

PHOTOS = 6
GRID = 5
SHOWN_PX = 224
FADING_SHARE = 0.4
# A smaller change in the shares is not stretched to full red.
LEAST_SHOWN = 0.005


def champion_section(standing: Standing, audit: Audit) -> dict[str, Any]:
    """What the report shows of the version that has the alias."""
    try:
        champion = champion_of(standing)
        gallery = build_gallery(champion, audit)
    except CANNOT_BE_SCORED as cause:
        return {"card": None, "gallery": [], "cautions": [f"It cannot be run: {cause}"]}
    card = champion.card.model_dump(mode="json") | {"photo_helps": champion.card.shown_to_help}
    cautions = champion.card.cautions(audit.labels.types)
    return {"card": card, "gallery": gallery, "cautions": cautions}


def build_gallery(saved: SavedRanker, audit: Audit) -> list[dict[str, Any]]:
    """Photos are drawn at random from the audit area, so that the gallery does not flatter."""
    rows = np.random.default_rng(0).permutation(audit.select_test_rows(saved))[:PHOTOS]
    image_ids, entries = audit.labels.images["image_id"].iloc[rows], []
    for image_id, jpeg in zip(image_ids, audit.pictures.jpegs(image_ids), strict=True):
        image = open_photo(jpeg, SHOWN_PX)
        square = ImageOps.fit(image, (min(image.size),) * 2)
        shares, importance = occlusion(saved, square)
        entries.append(
            {
                "image_id": image_id,
                "photo": data_uri(encode_jpeg(square), "jpeg"),
                "saliency": data_uri(encode_jpeg(_overlay(square, importance)), "jpeg"),
                "credit": ", ".join(
                    audit.pictures.index.loc[image_id, ["credit", "link"]].dropna()
                ),
                "ranking": saved.ranking(shares),
            }
        )
    return entries


def occlusion(saved: SavedRanker, square: Image.Image) -> tuple[Floats, Floats]:
    """The shares, and a grid of how far they move when each patch loses its detail."""
    edges = np.linspace(0, square.width, GRID + 1).round().astype(int).tolist()
    boxes = [(edges[c], edges[r], edges[c + 1], edges[r + 1]) for r, c in np.ndindex(GRID, GRID)]
    images = [square, *(_smoothed(square, box) for box in boxes)]
    shares = saved.rank_features(describe(saved.feature, list(map(encode_jpeg, images))))
    return shares[0], np.abs(shares[1:] - shares[0]).sum(axis=1).reshape(GRID, GRID)


def _smoothed(image: Image.Image, box: tuple[int, int, int, int]) -> Image.Image:
    """The patch is blurred into itself and fades in, so a flat area stays and no edge appears."""
    patch, changed = image.crop(box), image.copy()
    fade = np.outer(*(tukey(side, FADING_SHARE) for side in patch.size[::-1]))
    blurred = patch.filter(ImageFilter.GaussianBlur(patch.width / 3))
    changed.paste(blurred, box, Image.fromarray((255 * fade).astype(np.uint8)))
    return changed


def _overlay(square: Image.Image, importance: Floats) -> Image.Image:
    strength = importance / importance.max(initial=LEAST_SHOWN)
    mask = Image.fromarray((190 * strength**2).astype(np.uint8))
    mask = mask.resize(square.size, Image.Resampling.BICUBIC)
    return Image.composite(
        Image.new("RGB", square.size, "#ff3b00"), square.convert("L").convert("RGB"), mask
    )
