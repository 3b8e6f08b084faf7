"""A Poisson model of weekly counts, whose log rate has a season, a trend and level shifts.

The log rate is a Gaussian process. Each iteration takes a Newton step towards its posterior mode,
adds the events (level shifts, outliers, a reporting delay) that are likelier than not, and updates
the variance of each component towards the value that best predicts each week from those before it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import inv

from streetnet_platform.common.arrays import Bools, Floats, Ints

WEEKS_PER_YEAR = 52
# Component -> the prior guess of its standard deviation in the log rate, and the weight of that
# guess in degrees of freedom. The trend and the drift are per year.
PRIORS = {
    "trend": (0.03, 4),
    "drift": (0.04, 2),
    "yearly wave": (0.12, 1),
    "shorter waves": (0.03, 1),
    "abrupt season": (0.02, 0.5),
    "transient": (0.02, 1),
    "weekly noise": (0.02, 1),
}
SEASON_COMPONENTS = ("yearly wave", "shorter waves", "abrupt season")
NOISE_COMPONENTS = ("transient", "weekly noise")
ABRUPT_SEASON_WEEKS, TRANSIENT_WEEKS = 8, 8
INTERCEPT_VARIANCE = 10.0
# The standard deviations of an event in the log rate, and each one's probability in a week.
EVENT_SCALES = np.array([0.3, 1.0, 3.0])
SHIFT_PROBABILITIES = np.array([0.2, 0.04, 0.01]) / WEEKS_PER_YEAR
OUTLIER_PROBABILITIES = np.array([0.02, 0.002, 0.0002])
# Reports that are still to come lower the last weeks, by less than coverage can tell from chance.
DELAY_SCALES_WEEKS = np.array([0.7, 1.5, 3])
DELAY_PROBABILITIES = np.array([0.05, 0.05, 0.005])
MAX_EVENT_COUNT = 12
# A shift of this age in weeks lasts with a probability of 63%. Younger ones often revert.
SHIFT_CONFIRMATION_WEEKS = 3
# The first iterations add no event, so that an abrupt season is not taken for shifts.
WARM_UP_ITERATIONS, ITERATIONS = 4, 9


@dataclass(frozen=True)
class WeeklyFit:
    """Arrays have an entry for each past week, and then for each future one."""

    log_rate: Floats
    # The part of `log_rate` that is due to the season, the slow trend, and each level shift.
    components: list[Floats]
    # The covariance of the future weeks' `log_rate`.
    covariance: Floats


@dataclass(frozen=True)
class Events:
    """A level shift at each past week, then an outlier at each, and then the reporting delays."""

    # The effect on each week's log rate, per unit of size, of shape (week_count, event_count).
    shapes: Floats
    # Of shape (scale_count, event_count).
    probabilities: Floats
    is_negative_only: Bools

    @classmethod
    def create(cls, past_count: int, future_count: int) -> Events:
        """Create the events of `past_count` observed weeks and `future_count` forecast ones."""
        ages = np.arange(past_count, 0, -1)
        shifts = np.tri(past_count + future_count, past_count)
        shifts[past_count:] = -np.expm1(-((ages / SHIFT_CONFIRMATION_WEEKS) ** 2))
        outliers = np.eye(len(shifts), past_count)
        delays = outliers @ np.exp(-(ages[:, None] - 1) / DELAY_SCALES_WEEKS)
        sizes = [past_count, past_count, len(DELAY_SCALES_WEEKS)]
        probabilities = [SHIFT_PROBABILITIES, OUTLIER_PROBABILITIES, DELAY_PROBABILITIES]
        return cls(
            np.hstack([shifts, outliers, delays]),
            np.repeat(probabilities, sizes, axis=0).T,
            np.repeat([False, False, True], sizes),
        )


@dataclass(frozen=True)
class WeeklyModel:
    """The kernels for `past_count` weeks before the origin and the weeks after it."""

    past_count: int
    kernels: Mapping[str, Floats]
    events: Events

    @classmethod
    def create(cls, past_count: int, future_count: int) -> WeeklyModel:
        """Create the model of `past_count` observed weeks and `future_count` forecast ones."""
        weeks = np.arange(-past_count, future_count) + 0.5
        lags = np.abs(np.subtract.outer(weeks, weeks))
        angles = 2 * np.pi * lags / WEEKS_PER_YEAR
        circular_lags = WEEKS_PER_YEAR / np.pi * np.abs(np.sin(angles / 2))
        # A trend is continued for one year at most.
        years = np.minimum(weeks / WEEKS_PER_YEAR, 1)
        kernels = {
            "trend": np.outer(years, years),
            "drift": (np.add.outer(np.abs(weeks), np.abs(weeks)) - lags) / 2 / WEEKS_PER_YEAR,
            "yearly wave": np.cos(angles),
            "shorter waves": np.cos(2 * angles) + 0.3 * np.cos(3 * angles),
            "abrupt season": np.exp(-circular_lags / ABRUPT_SEASON_WEEKS),
            "transient": np.exp(-lags / TRANSIENT_WEEKS),
            "weekly noise": np.eye(len(weeks)),
        }
        return cls(past_count, kernels, Events.create(past_count, future_count))

    def fit(self, counts: Floats, exposure: Floats, covariates: list[Floats]) -> WeeklyFit:
        """Fit the past weeks, and predict the future ones.

        Args:
            counts: The records of each past week.
            exposure: The factor by which each past week's rate is multiplied, 0 if it is missing.
            covariates: Curves over all weeks, each with a standard normal coefficient.
        """
        weeks = np.flatnonzero(exposure > 0)
        counts, exposure = counts[weeks], exposure[weeks]
        mean_log_rate = np.log((counts.sum() + 0.5) / exposure.sum())
        exposure = exposure * np.exp(mean_log_rate)
        fixed_kernel = INTERCEPT_VARIANCE + sum(np.outer(curve, curve) for curve in covariates)
        fixed_kernel = np.broadcast_to(fixed_kernel, self.kernels["trend"].shape)
        kernels = np.array([kernel[np.ix_(weeks, weeks)] for kernel in self.kernels.values()])
        prior_deviations, prior_weights = np.array([PRIORS[name] for name in self.kernels]).T
        variances = prior_deviations**2
        events = replace(self.events, shapes=self.events.shapes[weeks])
        log_rate = np.log((counts + 0.5) / (exposure + 0.5))
        for iteration in range(ITERATIONS):
            means = exposure * np.exp(log_rate)
            targets = log_rate + np.minimum(counts / means - 1, 3)
            covariance = np.tensordot(variances, kernels, 1) + fixed_kernel[np.ix_(weeks, weeks)]
            precision = inv(covariance + np.diag(1 / means), assume_a="pos")
            solver = _Solver(precision, targets, events)
            if iteration >= WARM_UP_ITERATIONS:
                solver.add_likely_events()
            log_rate = targets - solver.weights / means
            if iteration < ITERATIONS - 1:
                # MacKay's fixed-point update, with the prior as extra degrees of freedom.
                sums_of_squares = variances**2 * (kernels @ solver.weights @ solver.weights)
                degrees = variances * np.tensordot(kernels, solver.precision, 2)
                variances = (sums_of_squares + prior_weights * prior_deviations**2) / (
                    degrees + prior_weights
                )
        named_variances = dict(zip(self.kernels, variances, strict=True))
        return self._predict(solver, weeks, named_variances, fixed_kernel, mean_log_rate)

    def _predict(
        self,
        solver: _Solver,
        weeks: Ints,
        variances: Mapping[str, float],
        fixed_kernel: Floats,
        mean_log_rate: float,
    ) -> WeeklyFit:
        future, shapes = slice(self.past_count, None), self.events.shapes
        kernels = {name: variances[name] * kernel for name, kernel in self.kernels.items()}
        event_kernels = {
            index: variance * np.outer(shapes[:, index], shapes[:, index])
            for index, variance in solver.event_variances.items()
        }
        kernel = fixed_kernel + sum(kernels.values()) + sum(event_kernels.values())
        log_rate = mean_log_rate + kernel[:, weeks] @ solver.weights
        gain = kernel[future, weeks] @ solver.precision
        covariance = kernel[future, future] - gain @ kernel[weeks, future]

        # Average over one further event, such as a recent shift that is not yet certain.
        odds, sizes, size_variances = solver.assess_events()
        probabilities = odds / (1 + odds.sum())
        effects = shapes[future] - gain @ shapes[weeks]
        mean_effect = effects @ (probabilities * sizes).sum(axis=0)
        second_moments = (probabilities * (sizes**2 + size_variances)).sum(axis=0)
        covariance += (effects * second_moments) @ effects.T - np.outer(mean_effect, mean_effect)
        noise_variance = sum(variances[name] for name in NOISE_COMPONENTS)
        log_rate[future] += mean_effect + noise_variance / 2

        shifts = {
            index: event_kernel[:, weeks] @ solver.weights
            for index, event_kernel in event_kernels.items()
            if index < self.past_count
        }
        for index, shift in shifts.items():
            persistence = shapes[-1, index]
            covariance += persistence * (1 - persistence) * shift[index] ** 2
        season = np.sum([kernels[name] for name in SEASON_COMPONENTS], 0)[:, weeks] @ solver.weights
        trend = (kernels["trend"] + kernels["drift"])[:, weeks] @ solver.weights
        return WeeklyFit(log_rate, [season, trend, *shifts.values()], covariance)


@dataclass
class _Solver:
    """The inverse covariance of `targets`, to which events are added by rank-one updates."""

    precision: Floats
    targets: Floats
    events: Events
    # The index of each event that was added -> the prior variance of its size.
    event_variances: dict[int, float] = field(default_factory=dict)

    @property
    def weights(self) -> Floats:
        return np.asarray(self.precision @ self.targets)

    @cached_property
    def _information(self) -> Floats:
        """The precision with which `targets` measure each event's size."""
        shapes = self.events.shapes
        return np.asarray((shapes * (self.precision @ shapes)).sum(axis=0))

    def assess_events(self) -> tuple[Floats, Floats, Floats]:
        """Return each event's posterior odds, size and variance, as (scale_count, event_count)."""
        scores, prior_variances = self.weights @ self.events.shapes, EVENT_SCALES[:, None] ** 2
        variances = 1 / (self._information + 1 / prior_variances)
        log_bayes_factors = (scores**2 * variances + np.log(variances / prior_variances)) / 2
        log_odds = log_bayes_factors + np.log(self.events.probabilities)
        log_odds[:, self.events.is_negative_only & (scores > 0)] = -np.inf
        overflow = max(log_odds.max() - 100, 0)
        return np.exp(log_odds - overflow), scores * variances, variances

    def add_likely_events(self) -> None:
        """Add the likeliest event, one at a time, while its odds are above even."""
        for _ in range(MAX_EVENT_COUNT):
            odds = self.assess_events()[0]
            scale_index, index = map(int, np.unravel_index(odds.argmax(), odds.shape))
            if odds[scale_index, index] <= 1:
                return
            variance, shape = EVENT_SCALES[scale_index] ** 2, self.events.shapes[:, index]
            column = self.precision @ shape
            column /= np.sqrt(1 / variance + column @ shape)
            self._information[:] -= (column @ self.events.shapes) ** 2
            self.precision -= np.outer(column, column)
            self.event_variances[index] = self.event_variances.get(index, 0) + variance
