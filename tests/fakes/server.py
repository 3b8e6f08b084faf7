"""A loopback HTTP server that can be slow, and can fail at random."""

import json
import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FAULTS = ("429", "500", "time-out", "cut off")


@dataclass
class Request:
    target: str
    headers: dict
    time: float

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Fake:
    """Subclasses implement `answer`, returning a body, or a status, a body and maybe headers."""

    latency_s = 0
    failure_rate = 0
    stall_s = 1.0

    def __enter__(self):
        self.requests, self.faults, self.random = [], [], random.Random(1)
        self.sent_bytes = []
        fake = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                fake._serve(self)

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, request):
        raise NotImplementedError

    def paths(self, prefix=""):
        return [request.path for request in self.requests if request.path.startswith(prefix)]

    def _serve(self, handler):
        request = Request(handler.path, dict(handler.headers), time.monotonic())
        self.requests.append(request)
        fault = self.random.choice(FAULTS) if self.random.random() < self.failure_rate else None
        self.faults += [fault] if fault else []
        time.sleep(self.stall_s if fault == "time-out" else self.latency_s)
        if fault in ("429", "500"):
            answer = int(fault), b"try later", {"Retry-After": "0"}
        else:
            answer = self.answer(request)
        status, body, headers = (
            (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        )
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.sent_bytes.append(len(body))
        handler.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body[: len(body) // 2] if fault == "cut off" else body)
        handler.close_connection = fault in ("cut off", "time-out")


class Scripted(Fake):
    """Gives the answers in turn, then the last for ever."""

    def __init__(self, *answers):
        self.answers = list(answers)

    def answer(self, request):
        return self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
