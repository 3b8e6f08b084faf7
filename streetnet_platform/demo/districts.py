"""The kinds of district in a generated town, and the crime that each has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class District:
    # Relative numbers of crimes, per length of street.
    rate: float
    # Relative numbers per type, in the order of `CRIME_TYPES`.
    mix: tuple[float, ...]


DISTRICTS = {
    "downtown": District(2.0, (52, 16, 13, 4, 4, 8, 2, 0.6, 0.4)),
    "rowhouses": District(1.2, (20, 42, 10, 9, 9, 6, 2, 1.5, 0.5)),
    "suburb": District(0.8, (17, 22, 3, 13, 39, 3, 2, 0.4, 0.6)),
    "warehouses": District(0.8, (15, 17, 6, 37, 13, 6, 1, 1, 4)),
    "nightlife": District(1.6, (26, 11, 24, 4, 4, 24, 4, 2.5, 0.5)),
}
