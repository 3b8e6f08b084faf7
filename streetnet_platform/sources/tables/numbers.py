"""SQL that reads numbers and codes as people spell them. Each gives null for anything else."""

WIDE_DIGITS = "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e\uff0c\uff0d"


def _signed(column: str) -> str:
    """Plain digits, and a leading minus for brackets, a trailing minus, south or west."""
    text = f"translate({column}, '{WIDE_DIGITS}−–°', '0123456789.,---')"
    negative = rf"regexp_replace({text}, '^(?:\(([\d.,]+)\)|([\d.,]+) ?[-SW])$', '-\1\2')"
    return f"regexp_replace({negative}, ' ?[NE]$', '')"


def decimal_sql(column: str) -> str:
    """A small number such as a latitude, where a comma can only be a decimal mark."""
    respelt = f"replace({_signed(column)}, ',', '.')"
    return _finite(f"coalesce(try_cast({column} AS DOUBLE), try_cast({respelt} AS DOUBLE))")


def grouped_sql(column: str) -> str:
    """A large number such as an easting, where a mark before three digits groups thousands."""
    text = _signed(f"translate({column}, ''' \u00a0\u202f', '')")
    return _finite(rf"""try_cast(CASE
        WHEN regexp_full_match({text}, '-?\d{{1,3}}(,\d{{3}})+(\.\d+)?')
            THEN replace({text}, ',', '')
        WHEN regexp_full_match({text}, '-?\d{{1,3}}(\.\d{{3}})+(,\d+)?')
            THEN translate({text}, ',.', '.')
        ELSE replace({text}, ',', '.') END AS DOUBLE)""")


def code_sql(column: str) -> str:
    """An id or code, the same whether a spreadsheet dropped its zeros, grouped it or added `.0`."""
    grouped = rf"regexp_full_match({column}, '\d{{1,3}}(?:[,. \x{{a0}}]\d{{3}})+')"
    digits = rf"if({grouped}, regexp_replace({column}, '\D', '', 'g'), {column})"
    return rf"regexp_replace({digits}, '^0*(\d+?)(?:[.,]0+)?$', '\1')"


def _finite(number: str) -> str:
    return f"CASE WHEN isfinite({number}) THEN {number} END"


def position_sql(column: str) -> tuple[str, str]:
    """The north and the east of a point in one cell, as text."""
    number = r"([-+\x{2212}]?\d+(?:\.\d+)?)"
    east_first = rf"""(?i)(?:POINT[ ZM]*\(|coordinates\W+?)\s*{number}[ ,]+{number}"""
    # Alone, or in brackets after an address. A decimal point tells it from a house number.
    decimal = r"([-+\x{2212}]?\d+[.,]\d+°? ?[NSEW]?|0)"
    north_first = rf"(?:^|[(\[\n])\s*{decimal}\s*[,; ]\s*{decimal}\s*[)\]]?$"

    def axis(name: str, in_point: int) -> str:
        forms = (
            (east_first, in_point),
            (north_first, 3 - in_point),
            (rf"(?i)\b{name}\w*\W+?{number}", 1),  # as Socrata's JSON has it
        )
        found = (f"nullif(regexp_extract({column}, '{form}', {n}), '')" for form, n in forms)
        return f"coalesce({', '.join(found)})"

    return axis("lat", 2), axis("lo?ng?", 1)
