"""How a training's errors went."""

# Name -> (step, value) pairs.
Curves = dict[str, list[tuple[int, float]]]
# A training keeps its curves so far in this file, beside its checkpoint.
CURVES_FILE = "curves.json"
