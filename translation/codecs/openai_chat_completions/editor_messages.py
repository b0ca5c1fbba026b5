"""The edits that `ChatEditor` makes to messages. Each returns a copy, or the same object if nothing changes."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, Literal

from crosswire.translation.editable import Paths, objects
from crosswire.translation.editor import ImageOrDocument

type _Key = Literal[
    "role", "content", "type", "text", "image_url", "url", "file", "file_data", "prefix", "tool_calls",
    "extra_content", "google", "thought_signature",
    "reasoning_content", "reasoning_details", "signature", "data", "id", "thinking",
]  # fmt: skip
type _Object = dict[_Key, Any]

_PATHS: Paths[_Key] = Paths()
_GEMINI_SIGNATURE: tuple[_Key, ...] = ("extra_content", "google", "thought_signature")
_REASONING_LISTS: tuple[_Key, ...] = ("content", "reasoning_details")
_MEDIA_PARTS: dict[ImageOrDocument, str] = {"image": "image_url", "document": "file"}
_USER_PARTS = ("text", *_MEDIA_PARTS.values(), "input_audio", "video_url", "document_url")
_OTHER_PARTS = ("text", "refusal", "thinking")


def with_instruction(messages: list[Any], text: str) -> list[Any]:
    """Add the text to the first system message, since many chat templates take only one."""
    system: _Object = {"role": "system", "content": text}
    if not messages or messages[0].get("role") != "system":
        return [system, *messages]
    joined = _PATHS.replaced(messages[0], ("content",), _joined_content([messages[0], system]))
    return [joined, *messages[1:]]


def signatures(message: _Object) -> Iterator[str]:
    holders = [message, *_parts(message), *_calls(message), *objects(message.get("reasoning_details"))]
    for holder in holders:
        signature = _signature(holder)
        if signature is not None:
            yield signature


def without_stale_reasoning(message: _Object, is_stale: Callable[[str], bool]) -> _Object | None:
    """Return None if the message held nothing else."""

    def holds_stale(holder: _Object) -> bool:
        signature = _signature(holder)
        return signature is not None and is_stale(signature)

    if holds_stale(message):
        message = _unsigned(message)
    for name in _REASONING_LISTS:
        parts = objects(message.get(name))
        wanted = [part for part in parts if not holds_stale(part)]
        if len(wanted) == len(parts):
            continue
        if name == "content" and not wanted and not message.get("tool_calls"):
            return None
        message = _PATHS.replaced(message, (name,), wanted or None)
    if any(holds_stale(call) for call in _calls(message)):
        message = _PATHS.replaced(message, ("tool_calls",), [_unsigned(call) for call in _calls(message)])
    return message


def _signature(holder: _Object) -> str | None:
    kind = str(holder.get("type"))
    if kind.startswith(("reasoning", "thinking", "redacted_thinking")):
        signed = holder.get("signature") or holder.get("data") or holder.get("id")
        return str(signed or holder.get("thinking") or holder.get("text") or "")
    signature = _PATHS.get(holder, _GEMINI_SIGNATURE)
    if signature is None:
        return None
    return str(signature)


def _unsigned(holder: _Object) -> _Object:
    return _PATHS.replaced(holder, _GEMINI_SIGNATURE, None)


def with_signed_calls(message: _Object, stand_in: str) -> _Object:
    """Gemini signs, and checks, the first call of a turn."""
    calls = _calls(message)
    if not calls or calls[0].get("extra_content"):
        return message
    calls[0] = _PATHS.replaced(calls[0], _GEMINI_SIGNATURE, stand_in)
    return _PATHS.replaced(message, ("tool_calls",), calls)


def has_media(message: _Object, kind: ImageOrDocument) -> bool:
    return any(part.get("type") == _MEDIA_PARTS[kind] for part in _parts(message))


def has_misplaced_content(message: _Object) -> bool:
    role = message.get("role")
    if role != "assistant" and "reasoning_content" in message:
        return True
    allowed: tuple[str, ...] = _OTHER_PARTS
    if role == "user":
        allowed = _USER_PARTS
    return any(part.get("type") not in allowed for part in _parts(message))


def without_developer_role(message: _Object) -> _Object:
    if message.get("role") != "developer":
        return message
    return _PATHS.replaced(message, ("role",), "system")


def with_files_as_images(message: _Object) -> _Object:
    parts = message.get("content")
    if not isinstance(parts, list):
        return message
    return _PATHS.replaced(message, ("content",), [_file_as_image(part) for part in parts])


def _file_as_image(part: _Object) -> _Object:
    data = _PATHS.get(part, ("file", "file_data"))
    if not isinstance(data, str):
        return part
    is_bare_base64 = ":" not in data[:6]
    if is_bare_base64:
        data = f"data:application/pdf;base64,{data}"
    image: _Object = {"url": data}
    return {"type": "image_url", "image_url": image}


def with_user_runs_merged(messages: list[_Object]) -> list[_Object]:
    fitted: list[_Object] = []
    for is_user, group in groupby(messages, key=lambda message: message.get("role") == "user"):
        run = list(group)
        if is_user and len(run) > 1:
            fitted.append(_PATHS.replaced(run[0], ("content",), _joined_content(run)))
        else:
            fitted += run
    return fitted


def _joined_content(messages: list[_Object]) -> str | list[_Object]:
    contents: list[Any] = [message.get("content") for message in messages]
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    parts: list[_Object] = []
    for content in contents:
        if isinstance(content, str):
            parts.append({"type": "text", "text": content})
        else:
            parts += objects(content)
    return parts


def with_tool_results_answered(messages: list[_Object]) -> list[_Object]:
    fitted: list[_Object] = []
    for message in messages:
        if fitted and fitted[-1].get("role") == "tool" and message.get("role") == "user":
            fitted.append({"role": "assistant", "content": "OK."})
        fitted.append(message)
    return fitted


def with_prefill_marked(messages: list[_Object]) -> list[_Object]:
    last = messages[-1]
    if last.get("role") != "assistant" or last.get("tool_calls"):
        return messages
    return [*messages[:-1], _PATHS.replaced(last, ("prefix",), True)]


def _parts(message: _Object) -> list[_Object]:
    return objects(message.get("content"))


def _calls(message: _Object) -> list[_Object]:
    return objects(message.get("tool_calls"))
