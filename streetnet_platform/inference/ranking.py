"""`streetnet rank`."""

from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.evaluation.verdict import best_ranker
from streetnet_platform.experiments.results import CountUse, ranking_results
from streetnet_platform.features.extractor import sharing_features
from streetnet_platform.imagery.listing import photos_in
from streetnet_platform.inference.requests import (
    Answer,
    answer_each,
    as_paths,
    chosen,
    needing_weights,
)
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.pipeline.workspace import PathLike, Workspace
from streetnet_platform.ranking.publication import BIASED_PLACEMENT, find_withholding_reason
from streetnet_platform.ranking.saved import SavedRanker

# The ranker and the count model read the same decoded views, so their cards must agree on these.
IMAGE_FIELDS = ("stored_px", "synthetic")


@sharing_features()
def rank(
    photos: PathLike | Iterable[PathLike],
    dataset: str | None = None,
    home: PathLike | None = None,
    config: PathLike | None = None,
    locate: bool = False,
    gallery: str | None = None,
    model: PathLike | None = None,
    trust_code: bool = False,
) -> list[Answer]:
    """Rank the types of crime for each photo, or for each photo in a folder.

    A result has `file`, `ranking` (a list of `type`, `share` and `city_share`, commonest first),
    `unfamiliar`, `photo_helps`, `synthetic`, `dataset`, `model` and `cautions`. `counts` has the
    expected numbers of records, or is None. If a count model exists, `counts_withheld` then says
    why. A few unreadable photos are named on standard error and skipped. `dataset` defaults to the
    first in the settings.

    `locate` adds `location`, and `recorded` where that is sure enough. `gallery` defaults to the
    city's own. `model` is an exported folder or an MLflow URI, to use in place of the champion.
    """
    space, sources = Workspace.at(home, config), as_paths(photos)
    if model and dataset:
        raise InputError("A model knows its own dataset. Give only one of --model and --dataset.")
    paths = photos_in(sources)
    with needing_weights():
        saved = _named(space, str(model), trust_code) if model else _champion(space, dataset)
    dataset, surroundings = dataset or saved.card.dataset, None
    if locate or gallery:
        from streetnet_platform.inference.surroundings import Surroundings  # it loads DuckDB

        surroundings = Surroundings.of(space, dataset, gallery)
    cautions = saved.card.cautions(None if model else _current_types(space, dataset))
    try:
        counter, counts_withheld = None if model else _load_count_model(space, saved), None
    except NotRunError as reason:
        counter, counts_withheld = None, str(reason)
    if not saved.familiarity:
        cautions.append("This model was never a champion, so it cannot tell an unfamiliar photo.")
    for caution in cautions:
        console.print(f"Warning: {caution}", style="yellow")
    answers = answer_each(
        space.settings, paths, saved.views_of, partial(saved.answers, counter=counter)
    )
    results = [
        answer | {"cautions": cautions, "counts_withheld": counts_withheld} for answer in answers
    ]
    return surroundings.added_to(results, sources) if surroundings else results


def _champion(space: Workspace, dataset: str | None) -> SavedRanker:
    if dataset is None and space.settings:
        dataset = next((each.name for each in space.settings.datasets()), None)
    uris = {name: uri for name, uri in space.tracker.champion_uris().items() if "." not in name}
    if space.settings and any(
        d.name == dataset and d.city.described for d in space.settings.datasets()
    ):
        raise InputError(f"{dataset} learned from another tool's features, so it reads no photo.")
    if dataset and dataset not in uris and space.home.asset(f"{dataset}/champion").exists():
        why = read_stamp(space.home.asset(f"{dataset}/champion")).get("summary", "none was trained")
        raise InputError(f"{dataset} has no champion. The last run said that {why}.")
    dataset = chosen(dataset, uris, "--dataset", f"{space.home.root} has no champion")
    return SavedRanker.load(space.tracker.files(uris[dataset]))


def _load_count_model(space: Workspace, ranker: SavedRanker) -> SavedRanker | None:
    """Return the count champion for the dataset of `ranker`, or None if it has no count models.

    Raises:
        NotRunError: With the reason, if the counts are withheld.
    """
    name = ranker.card.dataset
    datasets = space.settings.datasets() if space.settings else ()
    dataset = next((dataset for dataset in datasets if dataset.name == name), None)
    if space.settings and dataset:
        if not space.settings.count_models(dataset):
            return None
        if dataset.city.views_follow_crimes:
            raise NotRunError(BIASED_PLACEMENT)
    stamp = read_stamp(space.home.asset(CountUse.RANK.get_asset_key(name)))
    if reason := stamp.get("metadata", {}).get("not_run"):
        raise NotRunError(reason)
    if uri := space.tracker.champion_uris().get(CountUse.RANK.get_model_name(name)):
        try:
            counter = SavedRanker.load(space.tracker.files(uri))
        except (InputError, OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise NotRunError(f"the count champion cannot be loaded ({error})") from None
    elif stamp or not (unregistered := _load_unregistered_count_model(space, name)):
        return None
    else:
        counter = unregistered
    if reason := find_withholding_reason(counter.card, None):
        raise NotRunError(reason)
    if any(getattr(counter.card, key) != getattr(ranker.card, key) for key in IMAGE_FIELDS):
        raise NotRunError("the count champion was trained on other imagery than the ranker")
    if set(counter.card.types).isdisjoint(ranker.card.types):
        raise NotRunError("the count champion and the ranker have no crime type in common")
    return counter


def _load_unregistered_count_model(space: Workspace, dataset: str) -> SavedRanker | None:
    """Return the best count model of `dataset` in a home of release 0.2, which registered none."""
    rows = ranking_results(space.home, space.settings, "counts")
    best = best_ranker([row for row in rows if row.dataset == dataset])
    if not (best and best.model_uri):
        return None
    if "drawn around crimes" in best.caveat:
        raise NotRunError(BIASED_PLACEMENT)
    counter = SavedRanker.load(space.tracker.files(best.model_uri))
    counter.card = counter.card.replace(
        **best.model_dump(include={"photo_helps", "p_value", "skill"})
    )
    return counter


def _named(space: Workspace, model: str, trust_code: bool) -> SavedRanker:
    """The code of a model in the user's own registry is trusted, as a champion's is."""
    if registered := model.startswith("models:/"):
        folder = space.tracker.files(space.tracker.resolve(model))
    else:
        downloaded = Path(model, "data", "saved")  # as MLflow lays a model out
        folder = downloaded if downloaded.is_dir() else Path(model)
    if not (folder / "state.npz").is_file():
        raise InputError(
            f"{model} is no crime ranker. --model takes a folder under models/ of an export, or "
            "a URI such as models:/ashby-500/2."
        )
    try:
        saved = SavedRanker.load(folder, trust_code or registered)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{model} is damaged, or from a newer release: {cause}") from None
    if saved.card.counting:
        raise InputError(f"{model} is a model of counts, and ranks nothing.")
    if not saved.uses_photo:
        raise InputError(f"{model} is {saved.card.model}, which reads no photo.")
    return saved


def _current_types(space: Workspace, dataset: str) -> Collection[str] | None:
    """Those of its labels, less any that the settings have dropped since those were made."""
    labels = read_stamp(space.home.asset(f"{dataset}/labels")).get("metadata", {})
    types: list[str] | None = labels.get("types")
    for each in space.settings.datasets() if space.settings else ():
        if each.name == dataset and (named := each.city.named_types) is not None:
            spellings = {name.casefold() for name in named}
            types = [name for name in types or named if name.casefold() in spellings]
    return types
