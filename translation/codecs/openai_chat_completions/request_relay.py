"""A Chat request for a Chat provider. All passes untouched, but for reasoning that the client could not keep."""

from typing import Any

from crosswire.protocol import Json
from crosswire.translation.conversation import Reasoning
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import ids, image_types, openai_messages, saved_reasoning, tools

from . import controls, reasoning_state


def call_ids(payload: Json) -> list[str]:
    messages = payload.get("messages")
    if not isinstance(messages, list):
        return []
    found = []
    for message in messages:
        if not isinstance(message, dict) or "tool_calls" not in message:
            continue
        calls = message["tool_calls"]
        if not isinstance(calls, list):
            continue
        for call in calls:
            if isinstance(call, dict) and isinstance(call.get("id"), str):
                found.append(call["id"])
    return found


def needs_lowering(payload: Json, exchange: ExchangeState) -> bool:
    target = exchange.target
    messages = payload["messages"]
    checks_ids = target.full_dialect or target.call_ids != "any"  # The others may have issued odd ids themselves.
    if checks_ids and not all(map(ids.ProviderIds(exchange).accepts, call_ids(payload))):
        return True
    if not target.prefill and messages and messages[-1].get("role") == "assistant" and not messages[-1].get("prefix"):
        return True
    has_custom_tool = any(tool.get("type") == "custom" for tool in payload.get("tools") or ())
    if has_custom_tool and not (target.full_dialect and target.custom_tools):
        return True
    if target.full_dialect and target.late_system:
        return False
    if target.late_system:
        return openai_messages.has_late_system_message(messages)
    # A chat template that takes no late system message takes no second one either.
    return any(message.get("role") in openai_messages.SYSTEM_ROLES for message in messages[1:])


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    payload = image_types.relabel_parts(payload, "messages", _with_true_image_types)
    if exchange.target.full_dialect:
        payload = _with_official_effort(payload, exchange)
    if not exchange.context.recalled and exchange.target.reasoning_echo == "received":
        return payload
    return payload | {"messages": [_with_reasoning(message, exchange) for message in payload["messages"]]}


def _with_true_image_types(holder: Json) -> Json:
    image = holder.get("image_url")
    if not isinstance(image, dict):
        return image_types.relabel_parts(holder, "content", _with_true_image_types)
    url = image_types.with_true_type(image.get("url"))
    if url is image.get("url"):
        return holder
    return holder | {"image_url": image | {"url": url}}


def _with_official_effort(payload: Json, exchange: ExchangeState) -> Json:
    """OpenAI rejects other vendors' reasoning controls. A third party is left to read its own."""
    if payload.keys().isdisjoint(controls.OTHER_REASONING_FIELDS):
        return payload
    request: Any = dict(payload)
    effort, _ = controls.take_reasoning(request, exchange)
    controls.put_effort(request, effort)
    return dict(request)


def _with_reasoning(message: Json, exchange: ExchangeState) -> Json:
    calls = message.get("tool_calls") or []
    if message.get("role") != "assistant" or not isinstance(calls, list):
        return message
    if not all(isinstance(call, dict) for call in calls):
        return message
    message = dict(message)
    if calls:
        message["tool_calls"] = list(calls)
    recalled = [piece for call in calls for piece in _recall(call, exchange)]
    reasoning_state.echo(message, recalled, exchange)
    return message


def _recall(given: Json, exchange: ExchangeState) -> list[Reasoning]:
    function = given.get("function")
    if str(given.get("id")) not in exchange.context.recalled or not isinstance(function, dict):
        return []
    call = tools.read_call(given["id"], str(function.get("name")), function.get("arguments"), "messages", exchange)
    return list(saved_reasoning.recall(call.id, call.name, call.arguments, exchange))
