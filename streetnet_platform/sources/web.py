"""The one HTTP client: concurrent, rate-limited, patient, and careful with secrets."""

import logging
import os
import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from json import JSONDecodeError, loads
from typing import Any, Self, cast
from urllib.parse import quote, quote_plus

import httpx
from pydantic import TypeAdapter, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import NetworkSettings

MAX_REPLY_BYTES = 256 << 20
MAX_WAIT_S = 600
RETRY_STATUSES = {202, 408, 429}  # 202 is Socrata's "still working"

logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs whole URLs, keys included


class ServiceError(InputError):
    """A service cannot be used. It stops the run, and says nothing about any one image."""


class ExhaustedError(ServiceError):
    """One request failed every time. The rest of the service may be sound."""


class TransientError(Exception):
    """Worth asking again."""


class ThrottledError(TransientError):
    """We ask too often, so any other request would fail too."""


class PendingError(TransientError):
    """The service is still working on it."""


class RefusedError(Exception):
    """Not worth asking again."""


class MalformedError(Exception):
    """The reply is not of the form that the service documents."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    content: bytes

    @property
    def text(self) -> str:
        """The start of the body, for a message."""
        return " ".join(self.content[:2000].decode(errors="replace").split())

    def require_success(self) -> Self:
        if self.status >= 500 or self.status in RETRY_STATUSES:
            kind = {202: PendingError, 429: ThrottledError}.get(self.status, TransientError)
            raise kind(f"HTTP {self.status}: {self.text}")
        if self.status != 200:
            raise RefusedError(f"HTTP {self.status}: {self.text}")
        return self

    def json[T](self, shape: type[T]) -> T:
        """The body, checked against the shape that the service documents."""
        try:
            return checked(shape, loads(self.content))
        except JSONDecodeError, UnicodeDecodeError:
            self.require_success()
            raise TransientError(f"a reply that is not JSON: {self.text}") from None


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def checked[T](shape: type[T], value: object) -> T:
    try:
        return cast(T, _adapter(cast(Hashable, shape)).validate_python(value))
    except ValidationError as error:
        first = error.errors()[0]
        raise MalformedError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def secret(variable: str, source: str) -> str:
    """A credential from the environment. `source` says where to get one."""
    if not (value := os.environ.get(variable, "").strip()):
        raise ServiceError(f"Set the environment variable {variable}. {source}")
    if not (value.isascii() and value.isprintable()):
        raise ServiceError(f"{variable} holds a line break or a character that no key has.")
    return value


class Web:
    def __init__(
        self, service: str, settings: NetworkSettings, rate_hz: float, secrets: Sequence[str] = ()
    ) -> None:
        """`rate_hz` is the service's own limit, for settings that name none."""
        self.service, self.settings = service, settings
        self.interval_s = 1 / (settings.requests_per_second or rate_hz)
        self.secrets = [spell(s) for s in secrets if s for spell in (str, quote, quote_plus)]
        self._next_start = self._paused_until = 0.0
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._tls = httpx.create_ssl_context()
        # A client per connection: one shared pool slows down as its connections grow in number.
        self._idle: list[httpx.Client] = []
        self._connections = threading.Semaphore(settings.connections)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    def get[T](
        self,
        url: str,
        read: Callable[[Reply], T],
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float = 1,
    ) -> T:
        """What `read` makes of the reply. It may raise any of the errors above.

        A request that the caller can do without gets `patience` times the usual attempts.
        """
        tries, deadline = 0, time.monotonic() + self.settings.timeout_s

        def give_up(state: RetryCallState) -> bool:
            nonlocal tries
            tries, error = state.attempt_number, state.outcome and state.outcome.exception()
            share = 1 if isinstance(error, ThrottledError) else patience
            waiting = isinstance(error, PendingError) and time.monotonic() < deadline
            return tries >= share * self.settings.attempts and not waiting

        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            stop=give_up,
            wait=wait_random_exponential(self.settings.first_wait_s, max=60),
            sleep=self._sleep,
            reraise=True,
        )
        kind = ServiceError
        try:
            return retrying(lambda: read(self._request(url, params, headers)))
        except TransientError as error:
            kind = ServiceError if isinstance(error, ThrottledError) else ExhaustedError
            problem = f"still fails after {tries} {'tries' if tries > 1 else 'try'}: {error}"
        except RefusedError as error:
            problem = f"refused the request: {error}"
        except MalformedError as error:
            problem = f"sent a reply of an unexpected form ({error})"
        # Raised out here, so that no earlier exception, with its URL, is chained to it.
        raise self.error(f"({url.split('?')[0]}) {problem}", kind)

    def error(self, problem: str, kind: type[ServiceError] = ServiceError) -> ServiceError:
        for value in self.secrets:
            problem = problem.replace(value, "***")
        return kind(f"{self.service} {problem[:400].rstrip('.')}.")

    def map[U, T](self, work: Callable[[U], T], items: Iterable[U]) -> Generator[T]:
        """`work` on every item at once, yielding in order. The first failure stops the rest."""
        failures: list[BaseException] = []

        def guarded(item: U) -> T:
            try:
                self._sleep(0)
                return work(item)
            except BaseException as error:
                failures.append(error)
                self._stopping.set()
                raise

        try:
            # The spare threads keep every connection busy while others decode.
            with ThreadPoolExecutor(self.settings.connections * 3 // 2) as pool:
                try:
                    yield from pool.map(guarded, items)
                finally:
                    self._stopping.set()
        except _StoppedError:
            raise failures[0] from None
        finally:
            self._stopping.clear()

    def _sleep(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise _StoppedError

    def _wait_for_turn(self) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                start = max(now, self._next_start, self._paused_until)
                self._next_start = start + self.interval_s
            self._sleep(start - now)
            if self._paused_until <= start:  # else a Retry-After came in meanwhile
                return

    def _request(
        self, url: str, params: Mapping[str, Any] | None, headers: Mapping[str, str] | None
    ) -> Reply:
        try:
            with (
                self._client() as client,
                client.stream("GET", url, params=params, headers=headers) as response,
            ):
                body, stated = bytearray(), response.headers.get("Content-Length", "")
                for chunk in response.iter_bytes():
                    body += chunk
                    if max(len(body), int(stated) if stated.isdecimal() else 0) > MAX_REPLY_BYTES:
                        raise RefusedError(f"its reply is over {MAX_REPLY_BYTES >> 20} MB")
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
            raise RefusedError(error) from None
        except httpx.HTTPError as error:
            raise TransientError(f"{type(error).__name__}: {error}") from None
        if response.status_code != 200 and (asked := response.headers.get("Retry-After")):
            if (wait_s := _seconds_until(asked)) > MAX_WAIT_S:
                raise RefusedError(f"it asks for a pause of {wait_s / 60:.0f} minutes")
            self._paused_until = max(self._paused_until, time.monotonic() + wait_s)
        return Reply(response.status_code, response.headers, bytes(body))

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        """A free connection, once the rate limit allows a request."""
        with self._connections:
            self._wait_for_turn()
            with self._lock:
                client = self._idle.pop() if self._idle else self._connect()
            try:
                yield client
            finally:
                self._idle.append(client)

    def _connect(self) -> httpx.Client:
        return httpx.Client(
            headers={"User-Agent": f"streetnet-platform/{version('streetnet-platform')}"},
            timeout=self.settings.timeout_s,
            follow_redirects=True,
            verify=self._tls,
        )


class _StoppedError(Exception):
    """Another request has failed for good."""


def _seconds_until(retry_after: str) -> float:
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
