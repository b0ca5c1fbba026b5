"""What one vendor demands of a conversation beyond its protocol's rules. Each edit looks only backwards."""

from collections.abc import Iterator

from crosswire.addon.provider.draft import Draft, dig, objects, with_value
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, Protocol, jsonio

_GEMINI_SIGNATURE = "extra_content.google.thought_signature"


def fit(draft: Draft) -> None:
    profile = draft.profile
    if profile.stale_reasoning:
        draft.edit_each(
            "input" if draft.protocol == RESPONSES else "messages",
            lambda message: _without_stale(message, profile.stale_reasoning),
            "the provider refused this earlier reasoning",
        )
    if draft.protocol == CHAT:
        _fit_chat(draft)
    elif (
        draft.protocol == ANTHROPIC
        and profile.target.reasoning_echo == "always"
        and draft.get("thinking.type") != "disabled"
    ):
        draft.edit_each("messages", _with_thinking_block)


def reasoning_digests(body: Json, protocol: Protocol) -> Iterator[int]:
    for message in objects(body.get("input" if protocol == RESPONSES else "messages")):
        parts = (objects(message.get(name)) for name in ("content", "tool_calls", "reasoning_details"))
        for holder in (message, *(part for some in parts for part in some)):
            if (digest := _digest(holder)) is not None:
                yield digest


def _digest(holder: Json) -> int | None:
    """Of signed or encrypted reasoning. A compaction item is encrypted too, but it is history and must stay."""
    kind = str(holder.get("type"))
    if kind in ("thinking", "redacted_thinking") or kind.startswith("reasoning"):
        names = ("signature", "data", "encrypted_content", "id", "thinking", "text", "content")
        return hash(str(next((holder[name] for name in names if holder.get(name)), "")))
    signature = dig(holder, _GEMINI_SIGNATURE)
    return None if signature is None else hash(str(signature))


def _without_stale(message: Json, stale: frozenset[int]) -> Json | None:
    if _digest(message) in stale:
        return None if message.get("type") == "reasoning" else with_value(message, _GEMINI_SIGNATURE, None)
    for name in ("content", "reasoning_details"):
        parts = objects(message.get(name))
        if len(kept := [part for part in parts if _digest(part) not in stale]) < len(parts):
            if name == "content" and not kept and not message.get("tool_calls"):
                return None
            message = with_value(message, name, kept or None)
    if any(_digest(call) in stale for call in objects(message.get("tool_calls"))):
        calls = [with_value(call, _GEMINI_SIGNATURE, None) for call in message["tool_calls"]]
        message = message | {"tool_calls": calls}
    return message


def _as_parts(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


def _with_thinking_block(message: Json) -> Json:
    kinds = [block.get("type") for block in objects(message.get("content"))]
    if "tool_use" not in kinds or "thinking" in kinds:
        return message
    return message | {"content": [{"type": "thinking", "thinking": "", "signature": ""}, *message["content"]]}


def _fit_chat(draft: Draft) -> None:
    profile = draft.profile
    if not (profile.developer_role or draft.translated):
        draft.edit_each("messages", lambda each: each | {"role": "system"} if each.get("role") == "developer" else each)
    if signature := profile.stand_in_signature:
        draft.edit_each("messages", lambda message: _signed(message, signature))
    if profile.files_as_images:
        draft.edit_each("messages", _with_files_as_images)
    if not (profile.user_after_tool and profile.repeated_user):
        _fit_turn_order(draft)
    if profile.marks_prefill and (history := objects(draft.body.get("messages"))):
        *before, last = history
        if last.get("role") == "assistant" and not last.get("tool_calls"):
            draft.set("messages", [*before, last | {"prefix": True}])
    _fit_json_output(draft)


def _with_files_as_images(message: Json) -> Json:
    if not isinstance(parts := message.get("content"), list):
        return message
    return message | {"content": [_file_as_image(part) for part in parts]}


def _file_as_image(part: object) -> object:
    if not isinstance(data := dig(part, "file.file_data"), str):
        return part
    url = data if ":" in data[:6] else f"data:application/pdf;base64,{data}"
    return {"type": "image_url", "image_url": {"url": url}}


def _signed(message: Json, stand_in: str) -> Json:
    """Gemini signs, and checks, the first call of a turn."""
    calls = objects(message.get("tool_calls"))
    if not calls or calls[0].get("extra_content"):
        return message
    return message | {"tool_calls": [with_value(calls[0], _GEMINI_SIGNATURE, stand_in), *calls[1:]]}


def _fit_turn_order(draft: Draft) -> None:
    profile = draft.profile
    fitted: list[Json] = []
    for message in objects(draft.body.get("messages")):
        before, role = fitted[-1].get("role") if fitted else None, message.get("role")
        if role == before == "user" and not profile.repeated_user:
            first, second = fitted[-1].get("content"), message.get("content")
            are_text = isinstance(first, str) and isinstance(second, str)
            fitted[-1] = fitted[-1] | {
                "content": f"{first}\n\n{second}" if are_text else _as_parts(first) + _as_parts(second)
            }
            continue
        if before == "tool" and role == "user" and not profile.user_after_tool:
            fitted.append({"role": "assistant", "content": "OK."})
        fitted.append(message)
    if fitted:
        draft.set("messages", fitted)


def _fit_json_output(draft: Draft) -> None:
    takes, kind = draft.profile.json_output, draft.get("response_format.type")
    if takes == "schema_only" and kind == "json_object":
        any_object = {"name": "response", "schema": {"type": "object"}}
        draft.set("response_format", {"type": "json_schema", "json_schema": any_object})
    elif takes == "object_only" and kind == "json_schema":
        schema = jsonio.dumps_text(draft.get("response_format.json_schema.schema"))
        draft.set(
            "response_format", {"type": "json_object"}, "the provider enforces no schema, so the prompt asks for it"
        )
        asked = {"role": "system", "content": f"Answer with one JSON object that follows this JSON Schema: {schema}"}
        draft.set("messages", [asked, *objects(draft.body.get("messages"))])
