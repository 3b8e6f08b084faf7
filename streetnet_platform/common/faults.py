"""Names the faults of the machine and the network, which every library reports in its own way."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from streetnet_platform.common.plugins import error_in_plugin
from streetnet_platform.errors import InputError

# With less than this free, any failure to write is taken for a full disk.
FULL_BYTES = 1 << 20


def _causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error and error not in chain:  # Dagster's wrapper makes a loop of causes
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _is_full_disk(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _mlflow_statuses(error: BaseException) -> set[int]:
    from mlflow.exceptions import MlflowException

    return {e.get_http_status_code() for e in _causes(error) if isinstance(e, MlflowException)}


def unanswered_server(error: BaseException) -> str | None:
    """The address of the MLflow server, if the error is that it cannot be reached."""
    from requests import RequestException

    for cause in _causes(error) if _mlflow_statuses(error) else ():
        if isinstance(cause, RequestException) and cause.request is not None:
            return urlsplit(str(cause.request.url))._replace(path="", query="").geturl()
    return None


@contextmanager
def named_faults(written_to: Path | None = None) -> Iterator[None]:
    """Turn a lack of disk or memory, or a fault of MLflow or of a plug-in, into a message."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"Out of memory. {error} Is a size in the settings too large?") from None
    except Exception as error:
        measured = written_to if written_to and written_to.exists() else None
        full = measured and shutil.disk_usage(measured).free < FULL_BYTES
        if full or any(map(_is_full_disk, _causes(error))):
            raise InputError(
                f"The disk{f' that holds {written_to}' if written_to else ''} is full. Earlier "
                "results are whole. Free some space, as `streetnet clean` does, and run again."
            ) from None
        if own := error_in_plugin(error):
            raise own from error
        if _mlflow_statuses(error) & {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}:
            raise InputError(
                "The MLflow server refuses these credentials. Set MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN, and run again."
            ) from None
        if address := unanswered_server(error):
            raise InputError(
                f"The MLflow server at {address} does not answer. "
                "Run again once it is back: finished work is kept."
            ) from None
        raise
