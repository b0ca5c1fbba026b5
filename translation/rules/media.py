"""Images and documents: one reading of data URLs, and what becomes of those that the target cannot take."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

from crosswire.protocol import ANTHROPIC, RESPONSES
from crosswire.translation.conversation import Media, Part, Result, Text, Turn
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request

PDF = "application/pdf"
IMAGE = "image/*"
HELD_ELSEWHERE = "a file that is held by one provider cannot be sent to another; send its data"

_DATA_URL = re.compile(r"data:([^;,]{0,200})([^,]{0,200}),")
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|x-yaml|toml|javascript)")


def from_url(url: str, assumed_type: str, path: str) -> Media:
    header = _DATA_URL.match(url)
    if not header:
        if url.startswith("data:"):
            raise bad_request(path, "the data URL is malformed")
        return Media(path, assumed_type, url=url)
    media_type = header[1].lower().replace("image/jpg", "image/jpeg") or "text/plain"
    if header[2].endswith(";base64"):
        return Media(path, media_type, url=url)
    return Media(path, media_type, data=b64encode(unquote_to_bytes(url[header.end() :])).decode())


def from_file(content: str | None, name: str | None, path: str) -> Media:
    """OpenAI's `file_data` is a data URL or, by its own description, bare base64."""
    if not content:
        raise bad_request(path, HELD_ELSEWHERE)
    media = from_url(content, PDF, path) if ":" in content[:6] else Media(path, PDF, data=content)
    media.name = name
    return media


def fit_to_provider(turns: list[Turn], exchange: ExchangeState) -> None:
    for turn in turns:
        if turn.role != "assistant":
            _fit(turn.parts, exchange)


def _fit(parts: list[Part] | list[Text | Media], exchange: ExchangeState) -> None:
    for place, part in enumerate(parts):
        if type(part) is Result:
            _fit(part.content, exchange)
        elif type(part) is Media:
            parts[place] = _fitted(part, exchange)


def _fitted(media: Media, exchange: ExchangeState) -> Text | Media:
    takes_any_file = exchange.provider == RESPONSES and exchange.target.full_dialect and exchange.target.documents
    if media.is_inline and _TEXT_TYPE.fullmatch(media.media_type) and not takes_any_file:
        try:
            return Text(titled(b64decode(media.as_base64()).decode(), [media.name]), media.cache)
        except ValueError:
            raise bad_request(media.path, "the file is not UTF-8 text in base64") from None
    if exchange.target.images if media.is_image else exchange.target.documents:
        if media.detail not in (None, "auto") and exchange.provider == ANTHROPIC:
            exchange.losses.add(f"{media.path}.detail", "Anthropic has no such control")
        elif media.detail == "original" and not exchange.target.full_dialect:
            media.detail = "high"
            exchange.losses.add(f"{media.path}.detail", "only OpenAI's own models take `original`, so `high` was sent")
        return media
    kind = "image" if media.is_image else "document"
    exchange.losses.add(media.path, f"this model takes no {kind}")
    return Text(f"[The {kind} here was left out: this model cannot read it.]", media.cache)


def titled(text: str, headings: Sequence[str | None]) -> str:
    return "\n".join([*filter(None, headings), text])


def holds_unreadable(value: Any, exchange: ExchangeState) -> bool:
    """Whether a request that was to be relayed as it is has media that the model cannot take."""
    if exchange.target.images and exchange.target.documents:
        return False
    if isinstance(value, list):
        return any(holds_unreadable(item, exchange) for item in value)
    if not isinstance(value, dict):
        return False
    if value.get("type") in ("image", "image_url", "input_image"):
        return not exchange.target.images
    if value.get("type") in ("document", "file", "input_file"):
        return not exchange.target.documents
    return holds_unreadable(value.get("content") or value.get("output"), exchange)


def file_name(media: Media) -> str:
    """OpenAI demands a name, and judges the file by its ending."""
    name = media.name or "document"
    return f"{name}.pdf" if media.media_type == PDF and not name.lower().endswith(".pdf") else name
