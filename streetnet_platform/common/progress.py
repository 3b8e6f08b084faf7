"""Progress bars and notes. They go to standard error, so that `--json` output stays clean."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderableType
from rich.markup import escape
from rich.progress import Progress, Task
from rich.segment import Segment

from streetnet_platform.common.background import repeating

HEARTBEAT_S = 10


def printable(text: str) -> str:
    """Without control characters, or the bytes of a file name that are no text."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


class Terminal(Console):
    """Text from users' files stays text: it is no markup, and sends the terminal no command."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        for part in super().render(renderable, options):
            yield part if part.control else part._replace(text=printable(part.text))


console = Terminal(stderr=True)


# The bars that are open, outermost first.
_open_tasks: list[Task] = []


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal while the block runs. Yields a function that advances it."""
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task(escape(description), total=total, name=description)
        _open_tasks.append(bars.tasks[0])
        try:
            yield lambda done: bars.advance(task, done)
        finally:
            _open_tasks[:] = (each for each in _open_tasks if each is not bars.tasks[0])


@contextmanager
def heartbeat(name: str, log: Callable[[str], None] = lambda line: None) -> Iterator[None]:
    """Say how far the work has come, to `log` and to a terminal that can show no bars."""
    started_s = time.monotonic()

    def beat() -> None:
        bars = [f"{t.fields['name']} {t.completed:,.0f} of {t.total:,.0f}" for t in _open_tasks[:]]
        line = f"{name}: {', '.join(bars) or 'working'} ({time.monotonic() - started_s:,.0f} s)"
        log(printable(line))
        if not console.is_terminal:
            console.print(line)

    with repeating(beat, HEARTBEAT_S):
        yield
