"""What the summaries and metadata of several assets share."""

from collections.abc import Mapping

ROWS = "dagster/row_count"


def counted(reasons: Mapping[str, int], verb: str = "left out") -> str:
    """Such as '; left out 3 (no position)', to follow a summary."""
    listed = ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())
    return f"; {verb} {listed}" if listed else ""
