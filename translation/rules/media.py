"""Images and documents: one reading of data URLs, and what becomes of those that the target cannot take."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

from crosswire.translation.conversation import Media, Part, Result, Text, Turn
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import image_types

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
    if ":" in content[:6]:
        media = from_url(content, PDF, path)
    else:
        media = Media(path, PDF, data=content)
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
    target = exchange.target
    _correct_image_type(media)
    takes_any_file = exchange.provider.takes_any_file and target.full_dialect and target.documents
    if media.is_inline and _TEXT_TYPE.fullmatch(media.media_type) and not takes_any_file:
        return _as_text(media)
    if media.is_image and not target.images:
        return _marker(media, "image", exchange)
    if not media.is_image and not target.documents:
        return _marker(media, "document", exchange)
    if media.detail not in (None, "auto") and not exchange.provider.has_image_detail:
        exchange.losses.add(f"{media.path}.detail", "this provider has no such control")
    elif media.detail == "original" and not target.full_dialect:
        media.detail = "high"
        exchange.losses.add(f"{media.path}.detail", "only OpenAI's own models take `original`, so `high` was sent")
    return media


def _correct_image_type(media: Media) -> None:
    if media.data:
        media.media_type = image_types.true_type(media.media_type, media.data)
    elif media.is_inline:
        media.media_type = image_types.true_type(media.media_type, media.url, media.url.find(",") + 1)
        media.url = image_types.with_true_type(media.url)


def _as_text(media: Media) -> Text:
    try:
        return Text(titled(b64decode(media.as_base64()).decode(), [media.name]), media.cache)
    except ValueError:
        raise bad_request(media.path, "the file is not UTF-8 text in base64") from None


def _marker(media: Media, kind: str, exchange: ExchangeState) -> Text:
    exchange.losses.add_content(media.path, f"this model takes no {kind}")
    return Text(f"[The {kind} here was left out: this model cannot read it.]", media.cache)


def titled(text: str, headings: Sequence[str | None]) -> str:
    return "\n".join([*filter(None, headings), text])


def holds_unreadable(exchange: ExchangeState) -> bool:
    """Whether a request that was to be relayed as it is has media that the model cannot take."""
    if exchange.target.images and exchange.target.documents:
        return False
    return _holds_unreadable(exchange.payload.get(exchange.client.history_field), exchange)


def _holds_unreadable(parts: Any, exchange: ExchangeState) -> bool:
    if not isinstance(parts, list):
        return False
    for part in parts:
        if not isinstance(part, dict):
            continue
        kind = exchange.client.media_kind(part)
        if kind == "image" and not exchange.target.images:
            return True
        if kind in ("document", "text_document") and not exchange.target.documents:
            return True
        if _holds_unreadable(exchange.client.parts_within(part), exchange):
            return True
    return False


def file_name(media: Media) -> str:
    """OpenAI demands a name, and judges the file by its ending."""
    name = media.name or "document"
    if media.media_type == PDF and not name.lower().endswith(".pdf"):
        return f"{name}.pdf"
    return name
