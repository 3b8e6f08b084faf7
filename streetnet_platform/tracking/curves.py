"""Logs training curves while the training goes on, wherever it runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

from streetnet_platform.common.background import repeating
from streetnet_platform.common.files import read_json
from streetnet_platform.tracking.tracker import Run

POLL_S = 2.0


class CurveLog:
    """Logs each point once, though it is shown them again and again."""

    def __init__(self, run: Run) -> None:
        self.run, self._last_steps, self._turn = run, dict[str, int](), Lock()

    def add(self, fit: str, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None:
        run, last_steps = self.run, self._last_steps
        with self._turn:
            for name, points in curves.items():
                if (key := f"training/{fit}/{name}") not in last_steps:  # a resumed run has some
                    earlier = run.client.get_metric_history(run.run_id, key)
                    last_steps[key] = max((point.step for point in earlier), default=-1)
                if new := [point for point in points if point[0] > last_steps[key]]:
                    run.log_curves(f"training/{fit}", {name: new})
                    last_steps[key] = new[-1][0]

    @contextmanager
    def watching(self, folder: Path | None, file: str) -> Iterator[None]:
        """Follow the curves that trainings write to `folder/<fit>/*/<file>`."""

        def poll() -> None:
            with suppress(Exception):  # the step itself reports a server that has gone
                for path in folder.glob(f"*/*/{file}") if folder else ():
                    self.add(path.parents[1].name, read_json(path))

        with repeating(poll, POLL_S):
            yield
