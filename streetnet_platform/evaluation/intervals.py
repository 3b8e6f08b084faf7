"""95% intervals that allow for trends across a town, which make nearby errors alike."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import t as student

from streetnet_platform.common.arrays import Floats
from streetnet_platform.evaluation.cells import Cells
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.evaluation.scores import Skill


@dataclass(frozen=True)
class SquaredError:
    """One set of answers' error, in total and cut into nearly independent parts in two ways."""

    total: float
    by_district: Floats
    # By the eigenvectors of a distance kernel (Moran's eigenvector maps), from town-wide to local.
    by_pattern: Floats


def squared_errors(cells: Cells, *residuals: Floats) -> list[SquaredError]:
    """For each (images, types) array of answers less labels."""
    weight = np.sqrt(cells.sizes)[:, None]
    kernel = np.exp(-2 * cells.distances_m / (cells.distances_m.mean() + 1e-9))
    _, patterns = np.linalg.eigh(weight * kernel * weight.T)
    return [
        SquaredError(
            float((residual**2).sum()),
            np.bincount(cells.district[cells.cell], (residual**2).sum(axis=1)).astype(float),
            ((patterns.T @ (weight * cells.mean(residual))) ** 2).sum(axis=1),
        )
        for residual in residuals
    ]


def contributions(model: SquaredError, prior: SquaredError) -> Contributions:
    """Of the model's skill.

    Either cut alone gives too narrow an interval, because each fold trains on the others' labels,
    which can double the variance. So both count, and their margins add in quadrature.
    """
    left = model.total / prior.total
    cuts = (model.by_district, prior.by_district), (model.by_pattern, prior.by_pattern)
    parts = [t_scaled((left * usual - own) / prior.total) for own, usual in cuts]
    # A fit that found nothing has steady errors, but the next may fit a trend by chance. Each
    # such trend moves the score by about one over the labels' number of patterns.
    fit_margin = (prior.by_pattern**2).sum() / prior.total**2
    return Contributions(
        value=1 - left,
        parts=[*parts[0], *parts[1]] if parts[0] else [],
        fit_margin=fit_margin,
        data=f"{len(prior.by_pattern)} {prior.total:.6g}",
    )


def t_scaled(parts: Floats) -> list[float]:
    """Independent parts of a sum, scaled so that their norm is half of its 95% t interval."""
    if (freedom := len(parts) - 1) < 1:
        return []
    return list(student.ppf(0.975, freedom) * np.sqrt(len(parts) / freedom) * parts)


def skill_and_gain(
    shares: Floats, model: Floats, twin: Floats, prior: Floats, cells: Cells
) -> tuple[Skill, Contributions | None]:
    """Skill is 1 − MSE(model) / MSE(prior). Gain is that, less the skill of the blind twin.

    The arrays are (n, types) shares. Also gives what a comparison with another model needs.
    """
    errors = squared_errors(cells, model - shares, twin - shares, prior - shares)
    if errors[-1].total < 1e-12:  # every label is the same
        return Skill(), None
    own, blind, usual = (contributions(each, errors[-1]) for each in errors)
    figures = []
    for value, low, high in (own.minus(rival, constant=True) for rival in (usual, blind)):
        figures += [value, low, high and min(high, max(1, value))]
    return Skill(**dict(zip(Skill.model_fields, figures, strict=True))), own
