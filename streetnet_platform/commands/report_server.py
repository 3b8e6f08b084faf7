"""Serves the report on this machine, since a browser follows no link from Dagster to a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextmanager
def serving_report(report: Path, host: str, port: int) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another site could otherwise read it, by pointing its own name at this address.
            if self.headers.get("Host", "").partition(":")[0] not in (host, "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif self.path != "/" or not report.exists():
                self.send_error(HTTPStatus.NOT_FOUND, explain="Materialise the asset report first")
            else:
                page = report.read_bytes()
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.send_header("Content-Length", str(len(page)))
                self.end_headers()
                self.wfile.write(page)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
