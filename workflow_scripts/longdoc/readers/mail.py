"""The text of an e-mail: its subject and its body, without other headers or attachments."""

import email
import email.policy
import mailbox
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from longdoc.base.limits import MOST_CHARACTERS
from longdoc.readers.html_text import MOST_BYTES, visible_text
from longdoc.readers.rows import TOO_LONG

TextOrReason = tuple[str, str | None]


def _body(part: Any) -> str:
    charset = part.get_content_charset("us-ascii").replace("us-ascii", "utf-8")
    text = part.get_payload(decode=True).decode(charset, "replace")
    return visible_text(LexborHTMLParser(text)) if part.get_content_subtype() == "html" else text


def mail_text(file: Any) -> TextOrReason:
    """Read an open file of one message. Return its text, or the reason why there is none."""
    if len(content := file.read(MOST_BYTES + 1)) > MOST_BYTES:
        return (
            "",
            f"it is over {MOST_BYTES // 10**6} MB, which is the limit; remove its attachments",
        )
    try:
        message = email.message_from_bytes(
            content.lstrip(b"\xef\xbb\xbf"), policy=email.policy.default
        )
        parts = (message.get_body((kind,)) for kind in ("plain", "html"))
        body = next(
            (text for part in parts if part is not None and (text := _body(part)).strip()), ""
        )
        text = f"{message['subject'] or ''}\n\n{body}".replace("\r\n", "\n").strip()
    except Exception as error:  # the parser raises all kinds of errors on a damaged message
        return "", f"it is damaged ({str(error)[:80]}); export it again"
    return (
        ("", TOO_LONG)
        if len(text) > MOST_CHARACTERS
        else (text, None if text else "its text is empty")
    )


def mailbox_texts(path: Path) -> Iterator[TextOrReason]:
    with closing(mailbox.mbox(path, create=False)) as box:
        if not len(box):
            yield "", "it holds no message; export it again"
        for key in box.iterkeys():
            text, reason = mail_text(box.get_file(key))
            yield re.sub(r"(?m)^>(>*From )", r"\1", text), reason
