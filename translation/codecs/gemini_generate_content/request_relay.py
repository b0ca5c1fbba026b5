"""A Gemini request for a Gemini provider. All passes untouched, but for what other providers left in it."""

from itertools import groupby

from crosswire.protocol import Json
from crosswire.translation import envelope
from crosswire.translation.editable import objects
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import image_types, reasoning

from . import files, signatures


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    payload = image_types.relabel_parts(payload, "contents", _with_true_image_types)
    contents: list[Json] = []
    place = 0  # In the client's history, which may be longer than `contents`.
    # One turn may be many contents, since Google's SDKs keep each chunk of a stream as its own.
    for _, run in groupby(payload["contents"], lambda content: content.get("role")):
        turn = list(run)
        if any(envelope.is_bundle(part.get("thoughtSignature")) for part in parts_in(turn)):
            exchange.losses.add(f"contents[{place}]", reasoning.FOREIGN)
            contents += _without_reasoning(turn)
        else:
            contents += turn
        place += len(turn)
    return payload | {"contents": contents}


def parts_in(contents: list[Json]) -> list[Json]:
    return [part for content in contents for part in objects(content.get("parts"))]


def _with_true_image_types(holder: Json) -> Json:
    """`holder` is a content, a part or a function's response."""
    response = holder.get("functionResponse")
    if isinstance(response, dict):
        relabelled = image_types.relabel_parts(response, "parts", _with_true_image_types)
        if relabelled is response:
            return holder
        return holder | {"functionResponse": relabelled}
    blob = holder.get("inlineData")
    if not isinstance(blob, dict) or not isinstance(blob.get("data"), str) or files.kind_of(holder) != "image":
        return image_types.relabel_parts(holder, "parts", _with_true_image_types)
    start = files.standard_base64(blob["data"][:64])
    media_type = image_types.true_type(blob["mimeType"], start)
    if media_type == blob["mimeType"]:
        return holder
    return holder | {"inlineData": blob | {"mimeType": media_type}}


def _without_reasoning(turn: list[Json]) -> list[Json]:
    kept = []
    for content in turn:
        parts = []
        for part in objects(content.get("parts")):
            if envelope.is_bundle(part.get("thoughtSignature")):
                part = signatures.unsigned(part)
            if not part.get("thought") and part != {"text": ""}:
                parts.append(part)
        if parts:
            kept.append(content | {"parts": parts})
    return kept
