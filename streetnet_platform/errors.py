"""Errors that are shown to users as one message, with no traceback."""

from collections import Counter
from collections.abc import Sequence

MAX_CHOICES = 12


class InputError(Exception):
    """Something the user can put right. The message names the file or setting, and the cause."""


class TooFewPhotosError(InputError):
    """There are too few for this work, though other work on the same input may go on."""


class AmbiguousError(InputError):
    """The files leave a setting open. `init` turns this into a question."""

    def __init__(
        self, problem: str, setting: str = "", choices: Sequence[str] = (), example: str = ""
    ) -> None:
        listed = " or ".join(f'"{choice}"' for choice in choices[:MAX_CHOICES])
        self.hint = f" to {listed}" if choices else f', such as "{example}"' if example else ""
        super().__init__(f"{problem}. Set {setting}{self.hint}." if setting else problem)
        self.problem, self.setting, self.choices = problem, setting, choices


class NotRunError(Exception):
    """A model or a step has nothing to work on. The reason is shown, and the others go on."""


class NoWeightsError(NotRunError):
    """Pretrained weights cannot be had now. The next run tries again."""


def refuse_if_mostly_bad(
    origin: object, bad: Sequence[tuple[str, object]], total: int, items: str = "photos"
) -> None:
    """A few bad items are skipped. Over half means that the input is not what the user thinks.

    `bad` has a cause and a name for each.
    """
    if len(bad) > total / 2:
        cause = Counter(cause for cause, _ in bad).most_common(1)[0][0]
        example = next(name for own, name in bad if own == cause)
        raise mostly_bad_error(origin, len(bad), total, items, cause, example)


def mostly_bad_error(
    origin: object, bad: int, total: int, items: str, cause: str, example: object
) -> InputError:
    return InputError(
        f"{origin}: {bad:,} of {total:,} {items} cannot be used. "
        f"The commonest cause is {cause}, as in {str(example)[:120]!r}."
    )
