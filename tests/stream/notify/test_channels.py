import asyncio
from datetime import time

import pytest
from aiosmtpd.smtp import AuthResult
from chaos.server_process import PATIENCE_SECONDS, free_port
from mail_server import mail_server
from prometheus_client import CollectorRegistry
from receiver import receiver

from floorcast.cli.settings import load_settings
from floorcast.eventlog import FloorcastError
from floorcast.stream.notify import channels
from floorcast.stream.notify.notification import Notification
from floorcast.stream.notify.settings import NotifySettings

LOGIN = {"smtp_username": "floorcast", "smtp_password": "s3cret/@ä"}


def send(tries=1, **settings):
    """Returns how often each outcome came."""
    registry, answers = CollectorRegistry(), iter([True] * (tries - 1))

    async def is_still_due():
        return next(answers, False)

    async def main():
        opening = channels.open_channels(NotifySettings(**settings), "http://board/", registry)
        async with opening as (channel,):
            sent = Notification("id", "Title", "", [])
            await channel.deliveries.deliver(lambda: channel.send(sent), str, is_still_due)

    asyncio.run(asyncio.wait_for(main(), PATIENCE_SECONDS))
    samples = (s for metric in registry.collect() for s in metric.samples if s.value)
    return {s.labels["outcome"]: s.value for s in samples if s.name.endswith("_total")}


def check_login(server, session, envelope, mechanism, login):
    if [login.login.decode(), login.password.decode()] == list(LOGIN.values()):
        return AuthResult(success=True)
    return AuthResult(success=False, handled=False, message=f"535 not {login.password}")


def test_a_login_goes_over_starttls_to_a_server_that_is_trusted(company, caplog):
    certificate, tls = company
    guards = {"require_starttls": True, "auth_required": True, "authenticator": check_login}
    with mail_server(tls_context=tls, **guards) as (email, mails):
        assert send(**email, **LOGIN) == {"retried": 1}
        assert "not trusted (self-signed certificate); smtp_ca_file" in caplog.text
        email["smtp_ca_file"] = certificate
        assert send(**email, **LOGIN | {"smtp_password": "old s3cret"}) == {"retried": 1}
        assert "refused smtp_username and smtp_password with 535" in caplog.text
        assert send(**email) == {"retried": 1} and "answered 530" in caplog.text
        assert not mails
        assert send(**email, **LOGIN) == {"delivered": 1} and len(mails) == 1


def test_smtps_is_tls_from_the_start(company):
    certificate, tls = company
    with mail_server(ssl_context=tls) as (email, mails):
        assert send(**email, smtp_ca_file=certificate) == {"delivered": 1} and mails


def test_a_password_goes_to_no_other_machine_without_tls(monkeypatch, caplog):
    with mail_server(auth_require_tls=False, authenticator=check_login) as (email, mails):
        assert send(**email, **LOGIN) == {"delivered": 1}
        monkeypatch.setattr(channels, "is_this_machine", lambda host: False)
        assert send(**email, **LOGIN) == {"retried": 1}
    assert len(mails) == 1 and "STARTTLS" in caplog.text


def test_each_recipient_gets_it_once_though_one_is_unknown_and_one_is_put_off(caplog):
    answers = {
        "ok@plant.test": ["250 OK"],
        "gone@plant.test": ["550 No such user"],
        "grey@plant.test": ["451 Later", "451 Later", "250 OK"],
    }
    with mail_server(address=lambda to: answers[to].pop(0)) as (email, mails):
        assert send(3, **email | {"email_to": list(answers)}) == {"retried": 2, "delivered": 1}
    assert [mail.recipients for mail in mails] == [["ok@plant.test"], ["grey@plant.test"]]
    assert "refused the address gone@plant.test with 550" in caplog.text


def test_only_an_answer_about_the_mail_itself_gives_it_up(caplog):
    answers = iter(["451 Later", "554 Spam"])
    with mail_server(lambda mail: next(answers)) as (email, _):
        assert send(5, **email) == {"retried": 1, "refused": 1} and "554 'Spam'" in caplog.text
    with mail_server(address=lambda to: "554 Relay denied") as (email, _):
        assert send(2, **email) == {"retried": 2} and "Relay denied" in caplog.text
    assert send(**email) == {"retried": 1} and "Connection refused" in caplog.text


@pytest.mark.parametrize("name", ["slack_url", "teams_url"])
def test_a_chats_faults_are_logged_without_its_url(name, caplog):
    answers = iter([429, 404, None, 400])
    with receiver(lambda body: next(answers)) as (url, _):
        assert send(9, **{name: f"{url}?sig=s3cret"}) == {"retried": 3, "refused": 1}
    assert send(**{name: f"http://127.0.0.1:{free_port()}/s3cret"}) == {"retried": 1}
    assert "answered 404" in caplog.text and "Connection refused" in caplog.text


def test_a_workflows_url_is_taken_from_the_environment_as_it_is(monkeypatch):
    url = "https://127.0.0.1/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sig=s3cret_-x"
    monkeypatch.setenv("FLOORCAST_TEAMS_URL", f"{url}\n")
    monkeypatch.setenv("FLOORCAST_SLACK_URL", "")
    monkeypatch.setenv("FLOORCAST_DIGEST_TIME", "7:05")
    settings = load_settings(None)
    assert str(settings.teams_url.get_secret_value()) == url and not settings.slack_url
    assert settings.digest_time == time(7, 5)
    assert "s3cret" not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"slack_url": "hooks/s3cret"}, "slack_url"),
        ({"teams_url": "ftp://127.0.0.1/s3cret"}, "teams_url.*http"),
        ({"smtp_url": "smtp://me:s3cret@127.0.0.1"}, "smtp_url.*no user name or password"),
        ({"board_url": "http://me:s3cret@127.0.0.1"}, "board_url.*no user name or password"),
        ({"smtp_url": "smtp://mail..test"}, "smtp_url.*empty"),
        ({"smtp_password": "s3cret"}, "set both"),
        ({"email_to": ["a@plant.test"]}, "email_from.*must be set.*smtp_url.*must be set"),
        ({"email_to": ["a@plant.test, b@plant.test"]}, "email_to.0.*one address"),
        ({"email_from": "a@plant.test\nBcc: b@plant.test"}, "email_from.*one address"),
        ({"slack_kinds": ["late"]}, "slack_kinds.0.*one of digest, late_risk"),
        ({"digest_time": 6}, 'digest_time.*like "06:30"'),
        ({"digest_time": "06:30Z"}, 'digest_time.*like "06:30"'),
    ],
)
def test_a_bad_setting_is_named_and_its_secret_is_not(given, words):
    with pytest.raises(FloorcastError, match=words) as refusal:
        load_settings(None, **given)
    assert "s3cret" not in str(refusal.value)
