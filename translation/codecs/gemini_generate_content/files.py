"""How Gemini's attachments differ from those of other vendors."""

from typing import Literal

from crosswire.protocol import Json

_FILES_API = "https://generativelanguage.googleapis.com/"
_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "webp": "image/webp",
    "gif": "image/gif",
    "heic": "image/heic",
    "heif": "image/heif",
    "pdf": "application/pdf",
}


def kind_of(part: Json) -> Literal["image", "document", "other"] | None:
    file = part.get("inlineData") or part.get("fileData")
    if not isinstance(file, dict):
        return None
    family = str(file.get("mimeType")).partition("/")[0]
    if family == "image":
        return "image"
    if family in ("audio", "video"):
        return "other"
    return "document"


def type_by_ending(url: str) -> str | None:
    return _TYPES.get(url.partition("?")[0].rpartition(".")[2].lower())


def is_public(url: str) -> bool:
    """Whether another provider could fetch it."""
    return url.startswith(("https://", "http://")) and not url.startswith(_FILES_API)


def standard_base64(data: str) -> str:
    """Google takes the URL-safe alphabet, which its SDK writes, and needs no padding. Other vendors reject both."""
    data = data.replace("-", "+").replace("_", "/")
    if "\n" in data:
        data = "".join(data.split())
    return data + "=" * (-len(data) % 4)
