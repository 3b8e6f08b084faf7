"""Small chores that go on beside long work."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def repeating(chore: Callable[[], None], every_s: float) -> Iterator[None]:
    """Do the chore in another thread while the block runs, starting after one wait."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(every_s):
            chore()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def ahead[T, U](work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """Like `map`, with as many results being made ahead as there are threads."""
    if not threads:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
