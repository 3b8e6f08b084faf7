"""Reads a column of times of day. How the column is written settles what a bare number means."""

import re
from collections.abc import Sequence

DAY_S = 86_400
_SPELT = re.compile(
    r"(?i)(?:^|[\sT])(\d{1,2})(?:\s*[:h]\s*(\d{1,2})?(?::(\d{1,2}))?|(?=\s*[ap]\.?m))"
    r"(?:[.,]\d+)?\s*(?:([ap])\.?m)?"
)
_WHOLE = re.compile(r"(\d{1,6})(?:[.,]0)?")
_DECIMAL = re.compile(r"\d{0,2}[.,]\d+|\d[.,]?\d*[eE]-\d+")


def parse_clocks(texts: Sequence[str]) -> list[int | None]:
    """Seconds since midnight, or None where the text is no time of day."""
    wholes = [int(match[1]) for match in map(_WHOLE.fullmatch, texts) if match]
    decimals = [float(t.replace(",", ".")) for t in texts if _DECIMAL.fullmatch(t)]
    decimals = [number for number in decimals if number % 1]
    # Going by most values leaves room for a code such as 99 or 9999, for "unknown".
    digits = 2 + sum(2 * (2 * sum(n > most for n in wholes) > len(wholes)) for most in (24, 2400))
    digits = max(digits, 4 * any(100 <= n < 2400 and n != 999 for n in wholes))
    of_a_day = all(number < 1 for number in decimals)
    dotted = all(round(number % 1 * 100, 4) in range(60) for number in decimals)

    def seconds(text: str) -> int | None:
        if match := _WHOLE.fullmatch(text):
            padded = match[1].zfill(max(digits, 4 * (len(match[1]) > 2))).ljust(6, "0")
            return _seconds(padded[:2], padded[2:4], padded[4:])
        if _DECIMAL.fullmatch(text):
            number = float(text.replace(",", "."))
            if of_a_day and number < 1:  # as a spreadsheet stores it
                return round(number * DAY_S)
            return _seconds(number // 1, round(number % 1 * (100 if dotted else 60)), 0)
        if match := _SPELT.search(text):
            hour, half = int(match[1]), (match[4] or "").lower()
            hour = hour % 12 + 12 * (half == "p") if half and hour <= 12 else hour
            return _seconds(hour, match[2] or 0, match[3] or 0)
        return None

    return list(map(seconds, texts))


def _seconds(*parts: str | float) -> int | None:
    hour, minute, second = map(int, parts)
    total = 3600 * hour + 60 * minute + second
    # 24:00 stays in its own day.
    return min(total, DAY_S - 1) if minute < 60 and second < 60 and total <= DAY_S else None
