"""Reads dates in the spellings that portals and spreadsheets produce."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cache

from streetnet_platform.errors import AmbiguousError, InputError

# No abbreviation means one month in one of these, and another month in another.
LANGUAGES = ("en", "es", "pt", "fr", "de", "it", "nl", "ca", "sv", "da", "nb", "ro", "tr", "id")
ENGLISH = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEAR_ALONE = re.compile(r"(\d{4})(\.0)?")
_THREE_NUMBERS = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})")
_WORD = re.compile(r"[^\W\d_]+")
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|de|del|er|º")
_FORMATS = ["%Y %m %d", "%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%Y %b %d"]
_FORMATS += ["%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y"]


def parse_day(text: str, order: str) -> date | None:
    """A month alone means its first day, and a year alone its middle."""
    if match := _THREE_NUMBERS.fullmatch(text):
        parts = dict(zip(order, match.group(1, 3, 4), strict=True))
        if len(parts["y"]) == 4:  # the usual case, and strptime is slow
            with suppress(ValueError):
                return date(int(parts["y"]), int(parts["m"]), int(parts["d"]))
        return _strptime("{y} {m} {d}".format(**parts), ["%y %m %d"] * (len(parts["y"]) < 4))
    if match := YEAR_ALONE.fullmatch(text):
        return _strptime(f"{match[1]} 7 2", ["%Y %m %d"])
    if match := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?(\.0)?", text):
        text = " ".join(filter(None, match.group(1, 2, 3)))
    text = _WORD.sub(lambda word: f" {_in_english(word[0])} ", text)
    return _strptime(re.sub(r"[-/.:,\s]+", " ", text).strip(), _FORMATS)


def _in_english(word: str) -> str:
    """A month as `%b` reads it, nothing for a word that dates may carry, else the word."""
    word = word.casefold()
    if word in ENGLISH or _FILLER.fullmatch(word):
        return word * (word in ENGLISH)
    return _months().get(word, word)


@cache
def _months() -> dict[str, str]:
    from babel.dates import get_month_names

    meanings: dict[str, set[str]] = {}
    for language in LANGUAGES:
        for width in ("wide", "abbreviated"):
            for month, name in get_month_names(width, locale=language).items():
                name = _WORD.findall(name.casefold())[-1]
                for spelling in (name, name[:3], name[:4]):
                    meanings.setdefault(spelling, set()).add(ENGLISH[month - 1])
    return {spelling: months.pop() for spelling, months in meanings.items() if len(months) == 1}


def refuse_unknown_months(unreadable: Sequence[str], origin: object) -> None:
    """Some months of an unknown language look English, so that only the others would be lost."""
    shaped = (re.fullmatch(rf"\d+\W*({_WORD.pattern})\W*\d+", text) for text in unreadable)
    unknown = {m[1].casefold(): m[0] for m in shaped if m and _in_english(m[1]) not in ENGLISH}
    if len(unknown) > 1:  # one may be a slip
        raise InputError(
            f"{origin}: the month in {min(unknown.values())!r} is in a language that is not read. "
            "Save the dates as numbers, such as 2021-03-14."
        )


def _strptime(text: str, formats: Iterable[str]) -> date | None:
    for layout in formats:
        with suppress(ValueError):
            day = datetime.strptime(text, layout).date()
            in_future = "%y" in layout and day.year > date.today().year
            return day.replace(year=day.year - 100) if in_future else day
    return None


def infer_order(texts: Sequence[str], origin: object, month_first: bool, setting: str) -> str:
    matches = [match for text in texts if (match := _THREE_NUMBERS.fullmatch(text))]
    if not matches:
        return "mdy"
    orders = ["mdy", "dmy"]
    if all(match[2] == "-" and len(match[0]) == len("19-09-03") for match in matches):
        orders.append("ymd")
    readings = {order: [parse_day(match[0], order) for match in matches] for order in orders}
    readable = {order: sum(map(bool, days)) for order, days in readings.items()}
    fitting = [order for order in orders if readable[order] == max(readable.values())]
    unsettled = [
        match[0]
        for position, match in enumerate(matches)
        if len({readings[order][position] for order in fitting}) > 1
    ]
    if not unsettled:
        return fitting[0]
    habit = "dmy" if matches[0][2] == "." else "mdy" if month_first else None
    if habit in fitting and "ymd" not in fitting:
        return habit
    problem = (
        f"{origin}: the date {unsettled[0]} can be read in more than one way, and no other date "
        "in the file settles it"
    )
    raise AmbiguousError(problem, setting, fitting)
