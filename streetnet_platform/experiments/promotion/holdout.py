"""Selects the holdout region in which the next model can be compared with the champion."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from streetnet_platform.common.files import read_json
from streetnet_platform.common.state import CARD_FILE, load_state
from streetnet_platform.evaluation.audit import AuditArea, choose_audit_area
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.evaluation.training_rows import TRAINING_ROWS_FILE, TrainingRows
from streetnet_platform.experiments.promotion.contest import CANNOT_BE_SCORED
from streetnet_platform.tracking.tracker import Tracker


def select_holdout_region(
    tracker: Tracker,
    names: Sequence[str],
    images: pd.DataFrame,
    splitter: Splitter,
    previous_region: AuditArea | None = None,
) -> AuditArea | None:
    """Return the champion's holdout region, else `previous_region`, else a new one.

    Args:
        tracker: The registry that holds the champion.
        names: The registered models, of which the first with a champion is used.
        images: The rows that the next model may be trained on.
        splitter: The splitter of `images`.
        previous_region: The region of the last build, if it is known.
    """
    champion_region, training_rows = None, None
    if directory := next(filter(None, map(tracker.find_stored_champion, names)), None):
        # Promotion reports damaged files. A model of release 0.2 has neither of these.
        with suppress(*CANNOT_BE_SCORED):
            training_rows = TrainingRows(**load_state(directory / TRAINING_ROWS_FILE))
            if centres := read_json(directory / CARD_FILE)["holdout_region"]:
                champion_region = AuditArea(**centres)
    preferred_regions = [region for region in (champion_region, previous_region) if region]
    return choose_audit_area(images, splitter, preferred_regions, training_rows)
