"""Per gallery that may span the world: the names of places."""

from streetnet_platform.errors import NotRunError
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.geolocation import GAZETTEER_CREDIT

from .features import weights_files, weights_of
from .gallery_plan import GalleryPlan


def gazetteer_step(plan: GalleryPlan, multimodal: bool) -> Step:
    shards, entries = f"{plan.key}/shards", f"{plan.key}/entries"

    def build(build: Build) -> Outcome:
        from streetnet_platform.common.state import save_state
        from streetnet_platform.geolocation.names import gazetteer as source

        clip = plan.options.clip if build.optional_input(shards) else None
        rows = build.table(entries if multimodal and not clip else shards)
        if not source.is_world_scale(rows[source.POSITION].to_numpy()):
            raise NotRunError("the gallery lies within one region, where place names tell nothing")
        weights, files = weights_of(clip) if clip else (None, [])
        found = source.gazetteer(source.read_towns(), clip)
        save_state(found, build.out / source.GAZETTEER_FILE)
        places, names = len(found["places"]["region"]), len(found["names"]["key"])
        return Outcome(
            f"{places:,} places for photos and {names:,} names for tags",
            {"weights_hash": weights},
            found_sources=files,
            provenance={"sources": GAZETTEER_CREDIT},
        )

    return Step(
        f"{plan.key}/gazetteer",
        f"The world's towns and regions, as CLIP and as tags know them. {GAZETTEER_CREDIT}",
        Stage.FEATURES,
        build,
        inputs=[shards, *[entries] * multimodal],
        settings=plan.options.clip.name,
        methods=["gazetteer", "feature int8"],
        sources=lambda: weights_files(plan.options.clip_weights),
    )
