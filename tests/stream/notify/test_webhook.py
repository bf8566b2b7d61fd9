import asyncio
import socket
import ssl
import threading

import pytest
from chaos.server_process import PATIENCE_SECONDS, free_port
from msgspec import json
from prometheus_client import CollectorRegistry
from receiver import receiver
from stories import NOW

from floorcast.cli.settings import load_settings
from floorcast.eventlog import FloorcastError
from floorcast.stream import Alert, http_client
from floorcast.stream.notify import delivery, webhook
from floorcast.stream.web.settings import WebSettings


def deliver(url, names="a", until_retry=False, **settings):
    """Returns how many alerts had each outcome."""
    registry = CollectorRegistry()

    def outcomes():
        samples = (s for metric in registry.collect() for s in metric.samples if s.value)
        return {s.labels["outcome"]: s.value for s in samples if s.name.endswith("_total")}

    async def main():
        async with webhook.Webhook(WebSettings(webhook_url=url, **settings), registry) as hook:
            for name in names:
                alert = Alert(name, "stalled", "raised", "WO", NOW, "WO waits.")
                posting = asyncio.create_task(hook.deliver(json.encode(alert)))
                while not (posting.done() or (until_retry and outcomes())):
                    await asyncio.sleep(0.005)
                posting.cancel()

    asyncio.run(asyncio.wait_for(main(), PATIENCE_SECONDS))
    return outcomes()


def test_only_an_answer_about_the_alert_itself_gives_it_up(caplog):
    answers = iter([503, None, 429, 200, 422, 404, 401, 302, 204])
    with receiver(lambda alert: next(answers)) as (url, bodies):
        assert deliver(url, "abc") == {"retried": 6, "delivered": 2, "refused": 1}
    assert [body["id"] for body in bodies] == list("aaaabcccc")
    assert "refused the alert 'b' with 422" in caplog.text and "it hung up" in caplog.text


def test_a_companys_authority_is_trusted_from_a_file_or_from_the_system(
    company, caplog, monkeypatch
):
    certificate, tls = company
    with receiver(tls=tls) as (url, bodies):
        assert set(deliver(url, until_retry=True)) == {"retried"} and not bodies
        assert "not trusted (self-signed certificate); webhook_ca_file" in caplog.text
        assert deliver(url, webhook_ca_file=certificate) == {"delivered": 1}

        deliver(url.replace("127.0.0.1", "localhost"), "a", True, webhook_ca_file=certificate)
        assert "(Hostname mismatch)" in caplog.text and len(bodies) == 1

        as_the_system = lambda context, *_: context.load_verify_locations(certificate)  # noqa: E731
        monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", as_the_system)
        assert deliver(url) == {"delivered": 1}


def test_a_file_with_no_certificate_is_named():
    with pytest.raises(FloorcastError, match=r"webhook_ca_file .*test_webhook.py.*PEM"):
        deliver(f"https://127.0.0.1:{free_port()}", webhook_ca_file=__file__)


def test_the_log_says_why_there_was_no_answer(caplog, monkeypatch):
    deliver(f"http://127.0.0.1:{free_port()}/s3cret", until_retry=True)
    assert "Connection refused" in caplog.text

    with socket.create_server(("127.0.0.1", 0)) as echo:

        def echo_twice():
            for _ in range(2):
                with echo.accept()[0] as peer:
                    peer.sendall(b"not HTTP: " + peer.recv(10_000))
                    peer.recv(10_000)

        threading.Thread(target=echo_twice, daemon=True).start()
        address = f"127.0.0.1:{echo.getsockname()[1]}/s3cret"
        monkeypatch.setattr(delivery, "FIRST_PAUSE", PATIENCE_SECONDS)
        deliver(f"http://{address}", until_retry=True)
        assert "does not speak HTTP" in caplog.text
        deliver(f"https://{address}", until_retry=True)
        assert "TLS failed (" in caplog.text
        monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.05)
        deliver(f"http://{address}", until_retry=True)
        assert "no answer in 0.05 s" in caplog.text


def test_a_proxy_carries_all_but_loopback(monkeypatch):
    with receiver() as (proxy, proxied), receiver() as (url, direct):
        monkeypatch.setenv("http_proxy", proxy.removesuffix("/hook/s3cret"))
        monkeypatch.setenv("no_proxy", "")
        deliver(url, "a")
        deliver(url.replace("127.0.0.1", "localhost"), "b")
        monkeypatch.setattr(http_client, "is_this_machine", lambda host: False)
        deliver(url, "c")
    assert [[body["id"] for body in each] for each in (direct, proxied)] == [["a", "b"], ["c"]]


def test_a_bad_url_is_refused_without_being_shown():
    with pytest.raises(FloorcastError, match=r"webhook_url.*must be like") as refusal:
        load_settings(None, webhook_url="hooks/s3cret")
    assert "s3cret" not in str(refusal.value)


def test_an_alert_that_another_worker_has_delivered_is_not_tried_again():
    answers = [True, False]

    async def is_still_due():
        return answers.pop(0)

    async def main():
        settings = WebSettings(webhook_url=f"http://127.0.0.1:{free_port()}")
        async with webhook.Webhook(settings, CollectorRegistry()) as hook:
            return await hook.deliver(b"{}", is_still_due)

    assert asyncio.run(asyncio.wait_for(main(), PATIENCE_SECONDS)) is False and not answers
