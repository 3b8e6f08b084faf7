"""Where work runs: in this process, or on the workers of a Dask scheduler."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

from pydantic import Field

from streetnet_platform.common.validation import Seconds, Table
from streetnet_platform.errors import InputError

# Tasks sent ahead of the one that is waited for, per worker.
TASKS_AHEAD = 4
# A task uses every core, and PyTorch's random state belongs to the whole process.
_ONE_TASK = threading.Lock()


class Compute(Table):
    """The `[compute]` table of the settings. Workers see the home at the same path."""

    scheduler: Annotated[str, Field(pattern=r"^((tcp|tls)://)?[^\s/@]+:\d+$")] | None = None
    wait_s: Seconds = 60
    training_processes: Annotated[int, Field(ge=1, le=1024)] = 1
    training_launcher: list[str] = []

    def map[T, U](self, work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """`work` on each item, in order. It may be repeated if a worker dies."""
        return (
            self._on_cluster(work, items)
            if self.scheduler and not on_worker()
            else map(work, items)
        )

    def _on_cluster[T, U](self, work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError("compute.scheduler needs the extra: pip install '.[dask]'") from None
        try:
            client = Client(self.scheduler, timeout=self.wait_s, set_as_default=False)
        except OSError:
            raise InputError(f"The Dask scheduler at {self.scheduler} does not answer.") from None
        with client:
            try:
                client.wait_for_workers(1, self.wait_s)
            except TimeoutError:
                raise InputError(f"The Dask scheduler at {self.scheduler} has no worker.") from None
            ahead = TASKS_AHEAD * len(client.nthreads())
            pending: deque[Any] = deque()
            try:
                for item in items:
                    # As bytes, which the scheduler neither searches nor needs our code to open.
                    pending.append(client.submit(_run, pickle.dumps((work, item)), pure=False))
                    if len(pending) > ahead:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            except KilledWorker:
                raise InputError("One task killed several Dask workers. Check memory.") from None


def on_worker() -> bool:
    """Whether this process is in the middle of a cluster's task."""
    return _ONE_TASK.locked()


def _run(task: bytes) -> Any:
    work, item = pickle.loads(task)
    with _ONE_TASK:
        return work(item)
