"""Puts a request in its official spelling, so that the rest of the codec has only one to read.

Google reads JSON as protobuf does: a field is in camelCase or snake_case, an enum in either case, null is absence, and
one item may stand for a list of one. Its own SDK mixes these. Keys that the user chose, as in a call's arguments, stay.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from crosswire.protocol import Json
from crosswire.translation.settled import Settled

type _Rule = Callable[[Any], Any]

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])_([a-z])")
_LONGEST_NAME = 64


def camel_case(name: str) -> str:
    if len(name) > _LONGEST_NAME:
        return name  # No field has so long a name, and it would fill the cache.
    return _joined_words(name)


@lru_cache(maxsize=512)
def _joined_words(name: str) -> str:
    return _WORD_BREAK.sub(lambda match: match[1].upper(), name)


def _object(**rules: _Rule) -> _Rule:
    """A value of the wrong type is left for validation to report."""

    def respell(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        fields = {}
        for name, item in value.items():
            if item is None:
                continue
            if "_" in name:
                name = camel_case(name)
            if name in rules:
                item = rules[name](item)
            fields[name] = item
        return fields

    return respell


def _list_of(rule: _Rule) -> _Rule:
    def respell(value: Any) -> Any:
        if type(value) is not list:
            return [rule(value)]
        return [rule(item) for item in value]

    return respell


def _enum(value: Any) -> Any:
    if isinstance(value, str):
        return value.upper()
    return value


def _history_item(item: Any) -> Any:
    if type(item) is not Settled:
        return _CONTENT(item)
    if item.official is None:
        item.official = Settled(_CONTENT(item))
    return item.official


_FLAT = _object()
_MEDIA_PART = _object(inlineData=_FLAT, fileData=_FLAT)
_PART = _object(
    inlineData=_FLAT, fileData=_FLAT, functionCall=_FLAT, functionResponse=_object(parts=_list_of(_MEDIA_PART))
)
_CONTENT = _object(parts=_list_of(_PART))
_REQUEST = _object(
    contents=_list_of(_history_item),
    systemInstruction=_CONTENT,
    tools=_list_of(_object(functionDeclarations=_list_of(_FLAT), googleSearch=_FLAT)),
    toolConfig=_object(functionCallingConfig=_object(mode=_enum, allowedFunctionNames=_list_of(_FLAT))),
    generationConfig=_object(
        stopSequences=_list_of(_FLAT), responseModalities=_list_of(_enum), thinkingConfig=_object(thinkingLevel=_enum)
    ),
)


def official(payload: Json) -> Json:
    request: Json = _REQUEST(payload)
    if isinstance(request.get("model"), str):
        request["model"] = request["model"].removeprefix("models/")
    return request


def generation_config(payload: Json) -> Json:
    """Return a request's `generationConfig` in its official spelling, without the cost of respelling the history."""
    config = payload.get("generationConfig") or payload.get("generation_config")
    respelled = official({"generationConfig": config}).get("generationConfig")
    if isinstance(respelled, dict):
        return respelled
    return {}
