"""What OpenAI's two protocols spell alike."""

from typing import TypedDict

from crosswire.protocol import Json


class Hints(TypedDict, total=False):
    user: str | None
    safety_identifier: str | None
    metadata: Json | None
    moderation: Json | None
    service_tier: str | None
    prompt_cache_key: str | None
    prompt_cache_retention: str | None
    prompt_cache_options: Json | None


class TokenDetails(TypedDict, total=False):
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class InputCounts(TypedDict):
    """With `OutputCounts`, the exact form of `TokenDetails`, for what Crosswire writes."""

    cached_tokens: int
    cache_write_tokens: int


class OutputCounts(TypedDict):
    reasoning_tokens: int


class UrlCitation(TypedDict, total=False):
    url: str | None
    title: str | None
    start_index: int | None
    end_index: int | None


class JsonSchema(TypedDict, total=False):
    name: str
    description: str | None
    schema: Json | None
    strict: bool | None


class Error(TypedDict):
    message: str
    type: str
    param: str | None
    code: str | None
