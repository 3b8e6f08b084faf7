"""Input past a stated limit is refused in a process that has 4 GB of address space and 20 s."""

import gzip
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 29, 1 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from streetnet_platform.cli import main
from streetnet_platform.imagery.photos import open_photo
"""
MEGABYTE = b"0" * (1 << 20)


def refusal(call, *arguments):
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    command = [sys.executable, "-c", CAPPED + call, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 1
    return done.stderr.splitlines()[-1]


def test_a_gzip_of_eight_gigabytes():
    Path("crimes.csv.gz").write_bytes(gzip.compress(MEGABYTE) * 8192)
    assert "over 200 times its size" in refusal("main()", "crimes", "crimes.csv.gz", "--preset=dc")


@pytest.mark.parametrize(
    ("name", "member"), [("a.zip", "a.geojson"), ("a.xlsx", "xl/sharedStrings.xml")]
)
def test_a_zip_that_expands_too_far(name, member):
    with (
        zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(member, "w") as stream,
    ):
        stream.writelines([MEGABYTE] * 160)
    assert "over 200 times its size" in refusal("main()", "crimes", name, "--preset=dc")


@pytest.mark.parametrize("side", [14_000, 100_000])
def test_a_picture_with_too_many_pixels(side):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    Path("huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(MEGABYTE))
    )
    assert "more than 170,000,000 pixels" in refusal("open_photo(Path('huge.png'), 64)")


@pytest.mark.parametrize(
    "headers", [{"Content-Encoding": "gzip"}, {"Content-Length": str(1 << 40)}]
)
def test_a_reply_that_expands_or_claims_too_much(headers):
    body = gzip.compress(MEGABYTE * 300, 1)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header(*next(iter(headers.items())))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        call = f"""
from streetnet_platform.sources.web import NetworkSettings, Web
Web("It", NetworkSettings(attempts=1), 9).get("http://127.0.0.1:{server.server_port}", print)"""
        assert "its reply is over 256 MB" in refusal(call)
