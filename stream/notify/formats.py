"""A notification as Slack's blocks, as Teams' Adaptive Card, and as an e-mail.

Each format puts an order's text only where its reader parses no markup and no mention.
"""

import re
from collections.abc import Callable
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from html import escape
from typing import Any

from msgspec import json

from floorcast.stream.notify.notification import Line, Notification

CHAT_LINES = 10
CHAT_BYTES = 12_000
"""Teams takes 28 KB. Slack states no limit for all blocks, but is known to refuse 13 KB."""
OPEN_THE_BOARD = "Open the board"

Json = dict[str, Any]
ChatFormat = Callable[[Notification, str], Json]


def chat_body(chat_format: ChatFormat, notification: Notification, board: str) -> bytes:
    """Leaves lines out until the body fits."""
    for count in range(CHAT_LINES, -1, -1):
        if len(body := json.encode(chat_format(notification.cut_to(count), board))) <= CHAT_BYTES:
            break
    return body


def slack_blocks(notification: Notification, board: str) -> Json:
    """For an incoming webhook. Rich text is taken literally, whereas mrkdwn has no full escape."""

    def text(words: str, **more: object) -> Json:
        return {"type": "text", "text": words, **more}

    def row(line: Line) -> Json:
        link = {"type": "link", "url": board + line.page, "text": line.label}
        parts = [link] * bool(line.label) + [text(line.text)] * bool(line.text)
        return {"type": "rich_text_section", "elements": parts}

    def block(*elements: Json) -> Json:
        return {"type": "rich_text", "elements": elements}

    title = {"type": "plain_text", "text": notification.title}
    blocks: list[Json] = [{"type": "header", "block_id": notification.id, "text": title}]
    if notification.summary:
        blocks.append(block(row(Line("", notification.summary))))
    for group in notification.groups:
        heading = [text(group.heading, style={"bold": True})]
        rows = [row(line) for line in group.all_lines()]
        blocks.append(
            block(
                {"type": "rich_text_section", "elements": heading},
                {"type": "rich_text_list", "style": "bullet", "elements": rows},
            )
        )
    blocks.append(block(row(Line(OPEN_THE_BOARD, ""))))
    return {"text": notification.title, "blocks": blocks, "unfurl_links": False}


def teams_card(notification: Notification, board: str) -> Json:
    """For a workflow's webhook. A TextRun has no Markdown, whereas a TextBlock has no escape."""

    def text(words: str, **more: object) -> Json:
        # Even here {{DATE()}} is a function, and a workflow may read <at> as a mention.
        return {"type": "TextRun", "text": re.sub("([<{])", "\\1\u200b", words), **more}

    def row(line: Line) -> Json:
        opening = {"type": "Action.OpenUrl", "url": board + line.page}
        link = text(line.label, color="Accent", selectAction=opening)
        parts = [link] * bool(line.label) + [text(line.text)] * bool(line.text)
        return block(*parts, spacing="Small")

    def block(*inlines: Json, **more: object) -> Json:
        return {"type": "RichTextBlock", "inlines": inlines, **more}

    body = [block(text(notification.title, size="Large", weight="Bolder"), id=notification.id)]
    if notification.summary:
        body.append(row(Line("", notification.summary)))
    for group in notification.groups:
        body.append(block(text(group.heading, weight="Bolder"), spacing="Medium"))
        body.extend(map(row, group.all_lines()))
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": OPEN_THE_BOARD, "url": board}],
    }
    kind = "application/vnd.microsoft.card.adaptive"
    attachment = {"contentType": kind, "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def email_of(notification: Notification, board: str, sender: str, to: list[str]) -> EmailMessage:
    """Plain text and HTML. Its Message-ID is the notification's, by which a repeat is known."""

    def link(label: str, page: str = "") -> str:
        return f'<a href="{escape(board + page)}">{escape(label)}</a>' if label else ""

    plain = [notification.summary] * bool(notification.summary)
    html = [f"<h2>{escape(notification.title)}</h2>", *(f"<p>{escape(s)}</p>" for s in plain)]
    for group in notification.groups:
        lines = group.all_lines()
        rows = (f"- {a.label}{a.text}" + f"\n  {board}{a.page}" * bool(a.label) for a in lines)
        plain.append("\n".join([group.heading, *rows]))
        items = "".join(f"<li>{link(a.label, a.page)}{escape(a.text)}</li>\n" for a in lines)
        html.append(f"<h3>{escape(group.heading)}</h3>\n<ul>\n{items}</ul>")
    plain.append(f"{OPEN_THE_BOARD}: {board}")
    html.append(f"<p>{link(OPEN_THE_BOARD)}</p>")

    mail = EmailMessage(SMTP.clone(cte_type="7bit"))  # Not every relay carries 8 bits.
    mail["Subject"] = f"floorcast: {notification.title}"
    mail["From"], mail["To"] = sender, ", ".join(to)
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = f"<{notification.id}@{sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"  # This keeps out-of-office replies away.
    mail.set_content("\n\n".join(plain))
    mail.add_alternative("\n".join(html), subtype="html")
    return mail
