import time
from email.utils import formatdate

import numpy as np
import pytest
from fakes.server import Scripted

from streetnet_platform.settings.cities import NetworkSettings
from streetnet_platform.sources import web
from streetnet_platform.sources.web import ServiceError, Web, secret


def client(secrets=(), **settings):
    return Web("The fake", NetworkSettings(**{"first_wait_s": 0.001} | settings), 1000, secrets)


def body(reply):
    return reply.require_success().json(object)


def test_passing_faults_are_retried():
    faults = (429, b""), (503, b""), (202, b""), b'{"cut', {"ok": 1}
    with Scripted(*faults) as fake, client() as session:
        assert session.get(fake.url, body) == {"ok": 1}


@pytest.mark.parametrize(
    ("status", "requests", "cause"), [(500, 3, "after 3 tries"), (404, 1, "404")]
)
def test_it_gives_up(status, requests, cause):
    with Scripted((status, b"no")) as fake, client(attempts=3) as session:
        with pytest.raises(ServiceError, match=cause):
            session.get(fake.url, body)
        assert len(fake.requests) == requests


@pytest.mark.parametrize("pause", [lambda: "1", lambda: formatdate(time.time() + 4, usegmt=True)])
def test_retry_after_is_honoured(pause):
    with Scripted((429, b"", {"Retry-After": pause()}), {}) as fake, client() as session:
        session.get(fake.url, body)
    assert fake.requests[1].time - fake.requests[0].time >= 0.9


def test_a_service_that_is_still_working_is_waited_for():
    with Scripted(*[(202, b"")] * 5, {"ok": 1}) as fake, client(attempts=2) as session:
        assert session.get(fake.url, body) == {"ok": 1}


def test_requests_overlap_but_keep_to_the_rate():
    with Scripted({}) as fake, client(requests_per_second=40) as session:
        fake.latency_s = 1.0
        started = time.monotonic()
        assert list(session.map(lambda n: (session.get(fake.url, body), n)[1], range(8))) == [
            *range(8)
        ]
    waited_s = np.sort([request.time for request in fake.requests]) - started
    assert (waited_s >= np.arange(8) / 40).all()
    assert waited_s[-1] < 7 * fake.latency_s


def test_the_first_refusal_stops_the_rest():
    with Scripted((403, b"no")) as fake, client(connections=4) as session:
        with pytest.raises(ServiceError, match="403"):
            list(session.map(lambda _: session.get(fake.url, body), range(500)))
        assert len(fake.requests) <= 6


def test_a_secret_is_trimmed_and_reaches_no_message(monkeypatch, caplog):
    monkeypatch.setenv("KEY", "a|b c\n")
    caplog.set_level("INFO")
    echo = (400, b"Bad key a|b c in ?key=a%7Cb+c")
    with Scripted(echo) as fake, client([key := secret("KEY", "")]) as session:
        with pytest.raises(ServiceError) as raised:
            session.get(f"{fake.url}/x?key={key}", body)
        assert fake.requests[0].query == {"key": "a|b c"}
    assert str(raised.value).endswith("Bad key *** in ?key=***.")
    assert raised.value.__context__ is None
    assert "key=" not in caplog.text


def test_an_endless_or_odd_reply_is_refused(monkeypatch):
    monkeypatch.setattr(web, "MAX_REPLY_BYTES", 1 << 20)
    with Scripted(bytes(2 << 20), {}) as fake, client() as session:
        with pytest.raises(ServiceError, match="over 1 MB"):
            session.get(fake.url, body)
        with pytest.raises(ServiceError, match="unexpected form"):
            session.get(fake.url, lambda reply: reply.json(list[int]))


def test_our_own_fault_is_not_blamed_on_the_server():
    with Scripted({}) as fake, client() as session, pytest.raises(TypeError):
        session.get(fake.url, lambda reply: body(reply) + 1)
