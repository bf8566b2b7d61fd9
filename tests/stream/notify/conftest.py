import logging
import ssl
import subprocess

import pytest

from floorcast.stream.notify import delivery


@pytest.fixture(autouse=True)
def quick_and_discreet(monkeypatch, caplog):
    monkeypatch.setattr(delivery, "FIRST_PAUSE", 0.01)
    caplog.set_level(logging.INFO)
    yield
    assert not [record for record in caplog.get_records("call") if "s3cret" in record.message]


@pytest.fixture(scope="session")
def company(tmp_path_factory):
    """The file of a company's own authority, and a server's TLS under it."""
    key, certificate = (tmp_path_factory.mktemp("tls") / name for name in ("key", "certificate"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=company -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return certificate, tls
