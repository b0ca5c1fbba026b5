"""Every kind of tool that the client runs is offered to the provider as a plain function."""

import re
from dataclasses import replace

from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, WireError, jsonio
from crosswire.translation.conversation import Call, Conversation, Tool
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import freeform, ids, schemas

type Key = tuple[str | None, str]

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def read_call(call_id: str | None, name: str, arguments: str | Json | None, path: str, exchange: ExchangeState) -> Call:
    """One broken call in a history must not fail every later turn."""
    if not isinstance(arguments, str):
        return Call(call_id or "", name, arguments or {})
    try:
        value = jsonio.loads(arguments or "null")
    except WireError:
        value = arguments
    if isinstance(value, dict):
        return Call(call_id or "", name, value, arguments)
    if value is not None:
        exchange.losses.add(path, "the arguments are not a JSON object, and were wrapped in one")
    return Call(call_id or "", name, {} if value is None else {"invalid_arguments": arguments})


def arguments_text(call: Call) -> str:
    return call.source or jsonio.dumps_text(call.arguments)


def offer(conversation: Conversation, exchange: ExchangeState) -> None:
    """Afterwards the conversation's tools, calls and choice are the provider's, and `exchange.tools` leads back."""
    names = _Names(128 if exchange.provider == ANTHROPIC else 64)
    chosen = conversation.chosen
    declared = {_key(tool.namespace, tool.name): tool for tool in conversation.tools}
    # A deferred tool joins at the end, once found, so that the list before it stays as it was.
    shown = [_key(tool.namespace, tool.name) for tool in conversation.tools if not tool.deferred]
    shown += [_key(*key) for key in conversation.revealed]
    shown += [_key(chosen.namespace, chosen.name)] if chosen else []
    exchange.tools = {names[key]: declared[key] for key in shown if key in declared}
    conversation.tools = [_as_function(name, tool, exchange) for name, tool in exchange.tools.items()]
    for key, tool in declared.items():
        exchange.tools.setdefault(names[key], tool)
    for turn in conversation.turns:
        for part in turn.parts:
            if type(part) is Call:
                part.name = names[_key(part.namespace, part.name) if part.namespace else (None, part.name)]
    if chosen:
        if (key := _key(chosen.namespace, chosen.name)) not in declared:
            raise bad_request("tool_choice", "it names a tool that is not declared, or that this provider cannot run")
        chosen.name = names[key]
    if conversation.allowed is not None:
        _allow_only(conversation.allowed, conversation, exchange)
    _settle_hosted(conversation, exchange)


def _allow_only(wanted: list[str], conversation: Conversation, exchange: ExchangeState) -> None:
    """Only OpenAI can offer a tool and forbid it. Elsewhere the way to forbid one is not to offer it."""
    allowed = [
        tool
        for tool in conversation.tools
        if {exchange.tools[tool.name].name, exchange.tools[tool.name].namespace} & {*wanted}
    ]
    if not any(name.startswith("web_search") for name in wanted):
        conversation.web_search = None
    conversation.allowed = None
    if allowed and exchange.target.full_dialect and exchange.provider != ANTHROPIC and not conversation.web_search:
        conversation.allowed = [tool.name for tool in allowed]
    elif len(allowed) == 1 and conversation.choice == "required" and not conversation.web_search:
        conversation.choice, conversation.chosen = "tool", allowed[0]
    elif len(allowed) < len(conversation.tools):
        conversation.tools = allowed
        exchange.losses.add("tool_choice", "this provider has no `allowed_tools`, so the other tools were not offered")


def _settle_hosted(conversation: Conversation, exchange: ExchangeState) -> None:
    lost = conversation.lost_tools
    if search := conversation.web_search:
        has_search = exchange.target.web_search if exchange.target.web_search is not None else not conversation.tools
        # Responses cannot block domains, and a filter is never widened.
        if not has_search or exchange.provider == CHAT or (search.blocked_domains and exchange.provider == RESPONSES):
            lost[search.path] = "web search" + (
                " with blocked domains" if has_search and search.blocked_domains else ""
            )
            conversation.web_search = None
    if conversation.choice == "web_search" and not conversation.web_search:
        raise bad_request("tool_choice", "it demands web search, which this provider cannot run")
    offered = bool(conversation.tools or conversation.web_search)
    for path, kind in lost.items():
        if not offered and conversation.choice != "none":
            raise bad_request(path, f"this provider cannot run {kind}, and the request has no other tool")
        exchange.losses.add(path, f"this provider cannot run {kind}")
    if not offered:
        conversation.choice = conversation.parallel_calls = None


def _as_function(name: str, tool: Tool, exchange: ExchangeState) -> Tool:
    if tool.kind == "freeform":
        return Tool(name, tool.description, freeform.SCHEMA)
    schema = schemas.with_object_root(tool.schema, f"tools.{name}", exchange.losses)
    strict = tool.strict and (exchange.client != ANTHROPIC or schemas.keeps_strict(schema, f"tools.{name}", exchange))
    if name == tool.name and schema is tool.schema and strict == tool.strict:
        return tool
    return replace(tool, name=name, schema=schema, strict=strict)


def flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if _key(namespace, name)[0] else name


def _key(namespace: str | None, name: str) -> Key:
    """`functions` is the namespace of tools that name none."""
    return None if namespace == "functions" else namespace or None, name


class _Names(dict[Key, str]):
    """The provider's name for each tool."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken: set[str] = set()

    def __missing__(self, key: Key) -> str:
        name = flat_name(*key)
        if not 0 < len(name) <= self._limit or _UNSAFE.search(name) or name in self._taken:
            name = f"{_UNSAFE.sub('_', name[: self._limit - 9])}_{ids.digest(repr(key), 8)}"
        self._taken.add(name)
        self[key] = name
        return name
