"""Reads a request's body as JSON, once it is known that doing so costs a bounded amount of memory and time."""

from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from crosswire.addon.ingress import endpoints
from crosswire.addon.ingress.budget import Share
from crosswire.addon.ingress.request import Incoming
from crosswire.protocol import Json, WireError, jsonio
from crosswire.protocol.compression import TooLarge, decoder_for
from crosswire.translation import Failure
from crosswire.translation.wire import Wire

MAX_REQUEST_BYTES = 64 << 20
MAX_JSON_VALUES = 350_000  # The costliest kind, a schema, then takes about a second to translate.
MAX_ENTRIES = 40_000  # Messages, their parts and tools. Translating one costs far more than parsing a value.

_BYTES_PER_VALUE = 64  # `{}` is two bytes on the wire, and this many once it is parsed.
_START_BYTES = 4096

type Loads = Callable[[bytes], Any]


def too_large() -> Failure:
    return Failure(413, f"The request is larger than {MAX_REQUEST_BYTES >> 20} MiB, the most that Crosswire takes.")


def read_payload(request: Incoming, loads: Loads = jsonio.loads) -> Json:
    """Raises `Failure` for a body that is past a limit, or is not a JSON object that names a model."""
    text = _read_text(request)
    payload = _parse_text(text, request.share, loads)
    call = endpoints.recognise(request.method, request.path)
    if call:
        wire = endpoints.wire_of(request)
        payload = wire.read_payload(payload, call.endpoint, call.name, request.query)  # The path may name the model.
        _check_entries(wire, payload, text)
    if not isinstance(payload.get("model"), str) or not payload["model"]:
        raise Failure(400, "model: a model's name is required", param="model")
    return payload


def check_expanded(wire: Wire, payload: Json, text: bytes, share: Share) -> None:
    """Applies the usual limits to a request once its stored history has been added. Raises `Failure`."""
    _check_entries(wire, payload, text)
    share.take(len(text))
    _make_room_to_parse(text, share)


def _check_entries(wire: Wire, payload: Json, text: bytes) -> None:
    has_many_objects = jsonio.count_marks(text, [b"{"], MAX_ENTRIES) > MAX_ENTRIES  # Far quicker to find out.
    if has_many_objects and wire.count_entries(payload) > MAX_ENTRIES:
        message = f"The request has more than {MAX_ENTRIES:,} messages, parts and tools, the most that Crosswire takes."
        raise Failure(413, message)


def parse(request: Incoming) -> Json:
    return _parse_text(_read_text(request), request.share, jsonio.loads)


def _read_text(request: Incoming) -> bytes:
    try:
        return _decompress(request).removeprefix(BOM_UTF8)
    except TooLarge:
        raise too_large() from None
    except WireError as error:
        raise _unreadable(error) from None


def _parse_text(text: bytes, share: Share, loads: Loads) -> Json:
    try:
        _make_room_to_parse(text, share)
        payload = loads(text)
    except WireError as error:
        raise _unreadable(error) from None
    if not isinstance(payload, dict):
        raise Failure(400, "The request's body must be a JSON object.")
    return payload


def _unreadable(error: WireError) -> Failure:
    return Failure(400, f"The request's body cannot be read: {error}")


def _decompress(request: Incoming) -> bytes:
    decoder = decoder_for(request.named.get(b"content-encoding"), MAX_REQUEST_BYTES)
    if decoder is None:
        return request.body
    text = decoder.feed(request.body)
    request.share.take(len(text))
    return text


def _make_room_to_parse(text: bytes, share: Share) -> None:
    """Takes from the budget what parsing adds. While there is plenty, the worst is assumed, which saves a scan."""
    most_values = len(text) // 2  # As in `[1,1,1]`.
    if most_values <= MAX_JSON_VALUES and share.has_plenty_for(most_values * _BYTES_PER_VALUE):
        share.take(most_values * _BYTES_PER_VALUE)
        return

    values = _bound_values(text)
    if values > MAX_JSON_VALUES:
        with suppress(jsonio.UnfinishedJson):
            jsonio.loads(text[:_START_BYTES])  # If it is not JSON at all, or nested too deep, that is the better error.
        message = f"The request has more than {MAX_JSON_VALUES:,} JSON values, the most that Crosswire takes."
        raise Failure(413, message)
    share.take(values * _BYTES_PER_VALUE)
    if share.has_plenty_for(len(text)) or _may_have_wide_characters(text):
        share.take(len(text))


def _may_have_wide_characters(text: bytes) -> bool:
    """One emoji makes Python keep a whole string at four bytes a character."""
    return not text.isascii() or b"\\u" in text


def _bound_values(text: bytes) -> int:
    """An upper bound on the JSON values in `text`. It is over the limit only if the true count is."""
    with_strings = jsonio.count_marks(text, [b",", b"[", b"{"], MAX_JSON_VALUES)
    if with_strings <= MAX_JSON_VALUES:
        return with_strings
    return jsonio.count_values(text, MAX_JSON_VALUES)  # Much may be inside strings, as in a prompt that holds a table.
