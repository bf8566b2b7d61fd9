"""What `publish` does about proxies, certificates and time zones."""

import asyncio
import socket
import ssl
import subprocess
from contextlib import suppress

import pytest
from mock_proxy import mock_proxy
from receiver import receiver
from tables import utc

from floorcast.eventlog import Event, FloorcastError
from floorcast.stream.http_client import is_this_machine
from floorcast.stream.publish import publish_to_server, server_format

EVENT = Event("WO-1", "Saw", utc("2024-01-01"))


def publish(url):
    """The receiver sends no receipt, so each try ends in an error, which is returned."""
    with pytest.raises(FloorcastError) as error:
        asyncio.run(publish_to_server([EVENT], url, "s3cret"))
    return str(error.value)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1"])
def test_loopback_goes_to_no_proxy(monkeypatch, host):
    with receiver() as (url, bodies), mock_proxy(monkeypatch) as proxied:
        url = url.replace("127.0.0.1", host)
        publish(url)
        with suppress(FloorcastError):
            asyncio.run(server_format(url, "s3cret"))
    assert len(bodies) == 1 and not proxied


@pytest.mark.parametrize("host", ["::1", "::ffff:127.0.0.1", "0.0.0.0", "shop.localhost."])
def test_other_names_of_this_machine(host):
    assert is_this_machine(host)


def test_another_host_is_reached_through_the_proxy(monkeypatch):
    def look_up(host, *arguments, real=socket.getaddrinfo, **options):
        if host != "127.0.0.1":
            raise socket.gaierror
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with mock_proxy(monkeypatch) as proxied:
        publish("http://floorcast.invalid")
    assert proxied == ["POST http://floorcast.invalid/events HTTP/1.1"]


def test_a_companys_authority_is_trusted_once_the_system_trusts_it(tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=plant -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)

    def load_the_systems(context, *_):
        context.load_verify_locations(tmp_path / "cert.pem")

    with receiver(tls=tls) as (url, bodies):
        assert "SSL_CERT_FILE" in publish(url) and not bodies
        with monkeypatch.context() as system:
            system.setattr(ssl.SSLContext, "load_default_certs", load_the_systems)
            publish(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        publish(url)
    assert len(bodies) == 2
