"""The bodies against the formats that Slack and Microsoft publish, and with awkward text."""

import json
from email import message_from_bytes, policy
from html.parser import HTMLParser
from typing import Annotated, Literal
from urllib.parse import parse_qs

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mail_server import text_of
from slack_sdk.models.blocks import Block
from stories import NOW

from floorcast.stream import Alert
from floorcast.stream.notify.alert_summary import HEADINGS, AlertSummary
from floorcast.stream.notify.formats import chat_body, email_of, slack_blocks, teams_card
from floorcast.stream.outputs import CASE_ALERTS, FLOOR_ALERTS

BOARD = "https://plant.test/"
MARKUP = [
    "<!channel> <@U024BE7LH> @here *bold* `code` :smile: &lt;",
    "[open](https://elsewhere.test) <at>all</at> {{DATE(2017-02-14T06:00:00Z)}}",
    '"><img src=x onerror=alert(1)></a><h1>',
    "WO-1\r\nBcc: someone@elsewhere.test\r\n.\r\n\u202e",
    "A&id=B #1 100%",
]
Words = Annotated[str, msgspec.Meta(min_length=1)]
Url = Annotated[str, msgspec.Meta(pattern=r"^https://plant\.test/[!-~]*$", max_length=3000)]


class Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


# These are the parts of Adaptive Cards 1.2 that parse no Markdown, and the workflow's envelope.
class OpenUrl(Strict):
    type: Literal["Action.OpenUrl"]
    url: Url
    title: str = ""


class TextRun(Strict, rename="camel"):
    type: Literal["TextRun"]
    text: Words
    color: Literal["Default", "Accent"] = "Default"
    size: Literal["Default", "Medium", "Large"] = "Default"
    weight: Literal["Default", "Bolder"] = "Default"
    select_action: OpenUrl | None = None


class RichTextBlock(Strict):
    type: Literal["RichTextBlock"]
    inlines: Annotated[list[TextRun], msgspec.Meta(min_length=1)]
    spacing: Literal["Default", "Small", "Medium"] = "Default"
    id: str = ""


class Card(Strict, rename={"schema": "$schema"}):
    schema: Literal["http://adaptivecards.io/schemas/adaptive-card.json"]
    type: Literal["AdaptiveCard"]
    version: Literal["1.2"]
    body: list[RichTextBlock]
    actions: list[OpenUrl]


class Attachment(Strict, rename="camel"):
    content_type: Literal["application/vnd.microsoft.card.adaptive"]
    content_url: None
    content: Card


class WorkflowRequest(Strict):
    type: Literal["message"]
    attachments: tuple[Attachment]


def notification(names, kinds=("overdue",)):
    summary = AlertSummary(list(kinds))
    for kind in kinds:
        for name in names:
            summary.add(Alert("id", kind, "raised", name, NOW, f"{name} waits at {name}."))
    return summary.notification()


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(branch, dict | list):
            yield from nodes(branch)


def checked_slack(sent):
    body = json.loads(raw := chat_body(slack_blocks, sent, BOARD))
    assert len(raw) < 13_000 and len(body["blocks"]) <= 50 and body["text"] == sent.title
    # Slack's own models check lengths as they write, and drop what they do not know.
    assert [block.to_dict() for block in Block.parse_all(body["blocks"])] == body["blocks"]
    literal = {"rich_text", "rich_text_section", "rich_text_list", "text", "link"}
    for node in nodes(body["blocks"][1:]):
        assert node == {"bold": True} or node["type"] in literal
        assert all(node.values())  # Slack refuses an empty text or list.
    return [node for node in nodes(body["blocks"][1:]) if "text" in node]


def checked_teams(sent):
    raw = chat_body(teams_card, sent, BOARD)
    assert len(raw.decode().encode("utf-16")) < 28_000
    card = msgspec.json.decode(raw, type=WorkflowRequest).attachments[0].content
    return [run for block in card.body for run in block.inlines]


def read_mail(sent):
    raw = email_of(sent, BOARD, "floorcast@plant.test", ["a@plant.test"]).as_bytes()
    assert raw.isascii() and max(map(len, raw.split(b"\r\n"))) <= 998
    return message_from_bytes(raw, policy=policy.default)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for _, value in attributes]

    def handle_data(self, data):
        self.text += data


def linked_order(url):
    return parse_qs(url.removeprefix(f"{BOARD}#order?"))["id"]


@pytest.mark.parametrize("name", MARKUP)
def test_an_orders_text_stays_text_and_its_link_leads_to_it(name):
    sent = notification([name])
    shown = name.replace("\r\n\u202e", " ").replace("\r\n", " ")

    _, link, rest, _ = checked_slack(sent)
    assert (link["text"], rest["text"]) == (shown, f" waits at {shown}.")
    assert linked_order(link["url"]) == [name]

    *_, link, rest = checked_teams(sent)
    assert link.text.replace("\u200b", "") == shown and linked_order(link.select_action.url) == [
        name
    ]
    assert not any(opening in link.text + rest.text for opening in ("<at", "{{"))

    mail = read_mail(sent)
    page = Page(text_of(mail, "html"))
    assert page.tags == ["h2", "h3", "ul", "li", "a", "p", "a"] and shown in page.text
    assert linked_order(page.links[0]) == [name] and f"- {shown} waits" in text_of(mail)
    assert mail["Subject"] == "floorcast: Overdue (1)" and not mail["Bcc"]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=100), st.integers(1, 60), st.integers(1, len(CASE_ALERTS)))
@example("\N{WRENCH}" * 190, 60, len(CASE_ALERTS))
def test_any_flood_fits_and_counts_what_it_leaves_out(stem, count, kinds):
    kinds = CASE_ALERTS[:kinds]
    sent = notification([f"{n}{stem}" for n in range(count)], kinds)
    slack = [(node["text"], node.get("url", "")) for node in checked_slack(sent)]
    teams = [(run.text, getattr(run.select_action, "url", "")) for run in checked_teams(sent)]
    for parts in (slack, teams):
        shown = sum("#order?" in url for _, url in parts)
        more = sum(int(text.split()[1]) for text, url in parts if url.endswith("#orders"))
        assert shown + more == count * len(kinds)
    assert read_mail(sent)["Message-ID"] == f"<{sent.id}@plant.test>"


def test_only_what_still_holds_is_told_and_the_feeds_return_is():
    summary = AlertSummary(["overdue", "rule_violated", "feed_silent"])
    for kind, status, case_id, rule in [
        ("overdue", "raised", "mended", None),
        ("overdue", "resolved", "mended", None),
        ("overdue", "resolved", "told before", None),
        ("stalled", "raised", "not chosen", None),
        ("rule_violated", "raised", "A", "one"),
        ("rule_violated", "raised", "A", "one"),
        ("rule_violated", "raised", "A", "other"),
        ("feed_silent", "raised", "", None),
        ("feed_silent", "resolved", "", None),
    ]:
        summary.add(Alert("id", kind, status, case_id, NOW, f"{case_id} {rule or status}", rule))
    sent = summary.notification()
    assert sent.title == "Event feed (1), Rule broken (2)"
    lines = [line.label + line.text for group in sent.groups for line in group.lines]
    assert lines == [" resolved", "A one", "A other"]
    assert AlertSummary(["overdue"]).notification() is None


def test_every_kind_of_alert_has_a_heading():
    assert HEADINGS.keys() == {*CASE_ALERTS, *FLOOR_ALERTS}
