"""Decides whether a count model's output may be published, in `rank` or as street estimates."""

from collections.abc import Sequence

from streetnet_platform.ranking.saved import RankerCard

BIASED_PLACEMENT = (
    "the places were drawn around crimes, so the quiet streets are missing "
    '(viewpoints.placement = "even" includes them)'
)


def find_withholding_reason(card: RankerCard, feature_columns: Sequence[str] | None) -> str | None:
    """Return why the counts of the model with `card` are withheld, or None if they are not.

    Args:
        card: The card of a count model, with its spatial skill and significance.
        feature_columns: The columns of the city's table of views. None if it has photos.
    """
    if not (card.shown_to_help and (card.skill or 0) > 0):
        return (
            f"{card.model} is not shown to beat the city's mean count "
            f"(its spatial skill is {card.skill or 0:z.2f})"
        )
    if card.feature_columns != feature_columns:
        return f"{card.model} was trained on other feature columns than the views now have"
    return None
