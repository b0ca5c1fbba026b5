"""Reads a provider's list of models. The base class reads OpenAI's, with what other hosts have added to it.

An entry or a figure that cannot be read is left out.
"""

import math
import re
from contextlib import suppress
from typing import NamedTuple

from crosswire.protocol import Json, WireError
from crosswire.translation.editable import Paths

_NAME = re.compile(r"[!-~]([ -~]{0,198}[!-~])?")  # Printable ASCII only: it is shown in terminals.
# OpenAI's own list, and many others, tell a model's kind by its name alone.
_OTHER_KINDS = re.compile(
    r"embed|rerank|moderation|whisper|transcribe|realtime|dall-e|davinci|babbage|turbo-instruct"
    r"|(?<![a-z])(tts|asr|audio|image|imagen|sora|veo|ocr|bge|guard)(?![a-z])",
    re.IGNORECASE,
)
_OTHER_TYPES = ("embedding", "embeddings", "image", "video", "audio", "moderation", "rerank", "reranking", "transcribe")
_WINDOW_PATHS = (
    "context_length",  # OpenRouter, Together, Fireworks, Moonshot.
    "context_window",  # Groq, Vercel.
    "max_context_length",  # Mistral.
    "max_model_len",  # vLLM, SGLang.
    "meta.n_ctx",  # llama.cpp. Its `n_ctx_train` is not what the server was started with.
)
_MILLION = 1_000_000
_PATHS: Paths[str] = Paths()


class ListedModel(NamedTuple):
    name: str
    is_chat: bool = True
    context_window: int | None = None
    max_output_tokens: int | None = None
    input_price: float | None = None  # In US dollars for a million tokens.
    output_price: float | None = None
    created: int | None = None


class ModelListReader:
    entries_field = "data"

    def first_query(self) -> dict[str, str]:
        return {}

    def next_query(self, page: object) -> dict[str, str] | None:
        """None after the last page."""
        return None

    def models(self, page: object) -> list[ListedModel]:
        entries = page  # Together sends the list bare.
        if isinstance(page, dict) and self.entries_field in page:
            entries = page[self.entries_field] or []  # Ollama sends null when it has none.
        if not isinstance(entries, list):
            raise WireError("the reply is not a list of models")
        models = [self.model(entry) for entry in entries if isinstance(entry, dict)]
        return [model for model in models if _NAME.fullmatch(model.name)]

    def model(self, entry: Json) -> ListedModel:
        name = text_at(entry, "id")
        return ListedModel(
            name=name,
            is_chat=_is_chat(entry) and is_named_as_chat(name),
            context_window=count_at(entry, *_WINDOW_PATHS),
            max_output_tokens=count_at(entry, "top_provider.max_completion_tokens", "max_completion_tokens"),
            input_price=_price(entry, "pricing.prompt", "pricing.input"),
            output_price=_price(entry, "pricing.completion", "pricing.output"),
            created=count_at(entry, "created"),
        )


def is_named_as_chat(name: str) -> bool:
    return not _OTHER_KINDS.search(name)


def value_at(holder: object, path: str) -> object:
    return _PATHS.get(holder, tuple(path.split(".")))


def text_at(holder: object, path: str) -> str:
    value = value_at(holder, path)
    if isinstance(value, str):
        return value
    return ""


def count_at(entry: Json, *paths: str) -> int | None:
    """The first whole number above zero."""
    for path in paths:
        value = value_at(entry, path)
        if type(value) is int and 0 < value < 2**53:
            return value
    return None


def _is_chat(entry: Json) -> bool:
    outputs = value_at(entry, "architecture.output_modalities")
    if isinstance(outputs, list) and "text" not in outputs:
        return False
    if value_at(entry, "capabilities.completion_chat") is False or entry.get("active") is False:
        return False
    return entry.get("type") not in _OTHER_TYPES


def _price(entry: Json, *paths: str) -> float | None:
    """OpenRouter and Vercel give text, for one token. Together gives a number, for a million."""
    for path in paths:
        value = value_at(entry, path)
        price = math.nan
        with suppress(ValueError, OverflowError):
            if isinstance(value, str):
                price = round(float(value) * _MILLION, 6)
            elif isinstance(value, int | float) and path in ("pricing.input", "pricing.output"):
                price = float(value)
        if 0 <= price < math.inf:  # OpenRouter's -1 says that the price varies.
            return price
    return None
