"""Counts the crimes near each image, in space and time."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.geometry import CELL_COLUMN, cell_keys

CELLS_PER_RADIUS = 2


def count_crimes(
    images_m: Floats,
    image_times: Ints,
    crimes_m: Floats,
    crime_times: Ints,
    crime_types: Ints,
    *,
    n_types: int,
    radii_m: Sequence[float],
    half_window: int,
) -> Ints:
    """Counts (radii, images, types) of crimes with distance ≤ r and t − τ < time ≤ t + τ.

    Positions are (n, 2) metres. Times and `half_window` (τ) are integers in one unit. All radii
    come from one pass over a grid whose cells are sorted by time.
    """
    radii = np.asarray(radii_m, np.float64)
    ascending = np.argsort(radii)
    cell_m = float(radii.max()) / CELLS_PER_RADIUS * (1 + 1e-9)
    keys = cell_keys(crimes_m, cell_m)
    by_time = np.argsort(crime_times, kind="stable")
    order = by_time[np.argsort(keys[by_time], kind="stable")]
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    image_keys = cell_keys(images_m, cell_m)
    rings = _count_rings(
        np.ascontiguousarray(images_m, np.float64),
        image_times.astype(np.int64),
        image_keys,
        np.lexsort((image_times, image_keys)),
        crimes_m[order, 0].astype(np.float64),
        crimes_m[order, 1].astype(np.float64),
        crime_times[order].astype(np.int64),
        crime_types[order].astype(np.int32),
        keys[starts],
        np.append(starts, len(keys)),
        radii[ascending] ** 2,
        half_window,
        n_types,
    )
    return rings.transpose(1, 0, 2)[np.argsort(ascending)]


@njit(cache=True)
def _count_rings(
    images_m: Floats,
    image_times: Ints,
    image_keys: Ints,
    image_order: Ints,
    crime_x: Floats,
    crime_y: Floats,
    crime_times: Ints,
    crime_types: Ints,
    cells: Ints,
    cell_starts: Ints,
    radii_m2: Floats,
    half_window: int,
    n_types: int,
) -> Ints:
    reach = CELLS_PER_RADIUS
    n_radii = len(radii_m2)
    counts = np.zeros((len(images_m), n_radii, n_types), np.int32)
    # Per neighbouring cell: where the window starts, where it ends, and where the cell ends.
    spans = np.zeros(((2 * reach + 1) ** 2, 3), np.int64)
    n_spans = 0
    ring = np.zeros(len(crime_x), np.int32)
    tally = np.zeros((n_radii + 1) * n_types, np.int32)
    for visit, image in enumerate(image_order):
        key = image_keys[image]
        if visit == 0 or key != image_keys[image_order[visit - 1]]:
            n_spans = 0
            for column in range(-reach, reach + 1):
                centre = key + column * CELL_COLUMN
                first = np.searchsorted(cells, centre - reach)
                for cell in range(first, np.searchsorted(cells, centre + reach + 1)):
                    spans[n_spans, :2] = cell_starts[cell]
                    spans[n_spans, 2] = cell_starts[cell + 1]
                    n_spans += 1
        x, y, time = images_m[image, 0], images_m[image, 1], image_times[image]
        tally[:] = 0
        for span in range(n_spans):
            # A cell's images come in time order, so each window only moves forward.
            start, stop, end = spans[span, 0], spans[span, 1], spans[span, 2]
            while start < end and crime_times[start] <= time - half_window:
                start += 1
            while stop < end and crime_times[stop] <= time + half_window:
                stop += 1
            spans[span, 0], spans[span, 1] = start, stop
            xs, ys, kinds = crime_x[start:stop], crime_y[start:stop], crime_types[start:stop]
            # Loops without branches, so that they compile to vector instructions.
            for crime in range(len(xs)):
                ring[crime] = kinds[crime]
            for radius_m2 in radii_m2:
                for crime in range(len(xs)):
                    beyond = (xs[crime] - x) ** 2 + (ys[crime] - y) ** 2 > radius_m2
                    ring[crime] += n_types if beyond else 0
            for crime in range(len(xs)):
                tally[np.uint32(ring[crime])] += 1
        for kind in range(n_types):
            total = 0
            for radius in range(n_radii):
                total += tally[radius * n_types + kind]
                counts[image, radius, kind] = total
    return counts
