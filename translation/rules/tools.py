"""Every kind of tool that the client runs is offered to the provider as a plain function."""

import re
from dataclasses import replace
from itertools import chain

from crosswire.protocol import Json, WireError, jsonio
from crosswire.translation.conversation import Call, Conversation, Tool, ToolKey, WebSearch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.prefix import PrefixMismatch, ToolNames
from crosswire.translation.rules import argument_names, freeform, ids, schemas

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def read_call(call_id: str | None, name: str, arguments: str | Json | None, path: str, exchange: ExchangeState) -> Call:
    """One broken call in a history must not fail every later turn."""
    call_id = call_id or ""
    if not isinstance(arguments, str):
        return Call(call_id, name, arguments or {})
    exchange.embedded_json.add(arguments)
    try:
        value = jsonio.loads(arguments or "null")
    except WireError:
        value = arguments
    if isinstance(value, dict):
        return Call(call_id, name, value, arguments)
    if value is None:
        return Call(call_id, name, {})
    exchange.losses.add(path, "the arguments are not a JSON object, and were wrapped in one")
    return Call(call_id, name, {"invalid_arguments": arguments})


def arguments_text(call: Call) -> str:
    return call.source or jsonio.dumps_text(call.arguments)


def flat_name(namespace: str | None, name: str) -> str:
    namespace, name = _key(namespace, name)
    if namespace:
        return f"{namespace}__{name}"
    return name


def are_unchanged(exchange: ExchangeState) -> bool:
    """Whether the provider knows each tool by the client's own name for it, and as what it is."""
    return all(name == tool.name and tool.kind == "function" for name, tool in exchange.tools.items())


def offer(conversation: Conversation, exchange: ExchangeState) -> None:
    """Afterwards the conversation's tools, calls and choice are the provider's, and `exchange.tools` leads back."""
    names = _ProviderNames(max_length=exchange.provider.max_tool_name_length, start=exchange.provider.tool_name_start)
    if conversation.web_search and exchange.provider.search_tool_name:
        names.taken.add(exchange.provider.search_tool_name)
    declared = {_key(tool.namespace, tool.name): tool for tool in conversation.tools}
    exchange.tools = {names[key]: declared[key] for key in _shown(conversation) if key in declared}
    conversation.tools = [_as_function(name, tool, exchange) for name, tool in exchange.tools.items()]
    for key, tool in declared.items():
        exchange.tools.setdefault(names[key], tool)
    exchange.tool_names = names
    for key, earlier_names in exchange.prefix.called_tools.items():
        if (names[key], exchange.argument_names.get(key)) != earlier_names:
            raise PrefixMismatch
    rename_calls(conversation, exchange)
    chosen = conversation.chosen
    if chosen:
        key = _key(chosen.namespace, chosen.name)
        if key not in declared:
            raise bad_request("tool_choice", "it names a tool that is not declared, or that this provider cannot run")
        chosen.name = names[key]
    if conversation.allowed is not None:
        _allow_only(set(conversation.allowed), conversation, exchange)
    _settle_hosted_tools(conversation, exchange)


def _shown(conversation: Conversation) -> list[ToolKey]:
    """A deferred tool joins at the end, once it is found, so that the list before it stays as it was."""
    shown = [_key(tool.namespace, tool.name) for tool in conversation.tools if not tool.deferred]
    if conversation.reveals_all:
        shown += [_key(tool.namespace, tool.name) for tool in conversation.tools]
    else:
        shown += [_key(*key) for key in conversation.revealed]
    if conversation.chosen:
        shown.append(_key(conversation.chosen.namespace, conversation.chosen.name))
    return shown


def called_tools(conversation: Conversation, exchange: ExchangeState) -> dict[ToolKey, ToolNames]:
    """The names that `rename_calls` is going to give."""
    keys = dict.fromkeys(_key(call.namespace, call.name) for call in chain.from_iterable(conversation.calls_by_turn))
    return {key: ToolNames(exchange.tool_names[key], exchange.argument_names.get(key)) for key in keys}


def rename_calls(conversation: Conversation, exchange: ExchangeState) -> None:
    for call in chain.from_iterable(conversation.calls_by_turn):
        key = _key(call.namespace, call.name)
        call.name = exchange.tool_names[key]
        if key in exchange.argument_names:
            call.arguments = argument_names.in_arguments(call.arguments, exchange.argument_names[key])
            call.source = None


def has_renamed_arguments(tool: Tool, exchange: ExchangeState) -> bool:
    """A call of such a tool must be held until it is whole, and go through `with_own_argument_names`."""
    return bool(exchange.argument_names) and _key(tool.namespace, tool.name) in exchange.argument_names


def with_own_argument_names(tool: Tool, arguments: Json, exchange: ExchangeState) -> Json:
    return argument_names.restored(arguments, exchange.argument_names[_key(tool.namespace, tool.name)])


def _allow_only(wanted: set[str], conversation: Conversation, exchange: ExchangeState) -> None:
    """Where a provider cannot offer a tool and forbid it, the way to forbid one is not to offer it."""
    allowed = []
    for tool in conversation.tools:
        own = exchange.tools[tool.name]
        if own.name in wanted or own.namespace in wanted:
            allowed.append(tool)
    if not any(name.startswith("web_search") for name in wanted):
        conversation.web_search = None
    conversation.allowed = None
    can_forbid = exchange.provider.has_allowed_tools and exchange.target.full_dialect
    if allowed and can_forbid and not conversation.web_search:
        conversation.allowed = [tool.name for tool in allowed]
    elif len(allowed) == 1 and conversation.choice == "required" and not conversation.web_search:
        conversation.choice = "tool"
        conversation.chosen = allowed[0]
    elif len(allowed) < len(conversation.tools):
        conversation.tools = allowed
        exchange.losses.add("tool_choice", "this provider has no `allowed_tools`, so the other tools were not offered")


def _settle_hosted_tools(conversation: Conversation, exchange: ExchangeState) -> None:
    search = conversation.web_search
    if search:
        lacking = _what_search_lacks(search, conversation, exchange)
        if lacking:
            conversation.lost_tools[search.path] = lacking
            conversation.web_search = None
    if conversation.choice == "web_search" and not conversation.web_search:
        raise bad_request("tool_choice", "it demands web search, which this provider cannot run")
    has_tools = bool(conversation.tools or conversation.web_search)
    for path, kind in conversation.lost_tools.items():
        if not has_tools and conversation.choice != "none":
            raise bad_request(path, f"this provider cannot run {kind}, and the request has no other tool")
        exchange.losses.add(path, f"this provider cannot run {kind}")
    if not has_tools:
        conversation.choice = None
        conversation.parallel_calls = None


def _what_search_lacks(search: WebSearch, conversation: Conversation, exchange: ExchangeState) -> str | None:
    """What the provider would have to run, if it cannot."""
    has_search = exchange.target.web_search
    if has_search is None:
        has_search = not conversation.tools  # It is not known, so it is tried only where nothing else would do.
    if not has_search or not exchange.provider.has_web_search:
        return "web search"
    if search.blocked_domains and not exchange.provider.can_block_domains:
        return "web search with blocked domains"  # A filter is never widened.
    return None


def _as_function(name: str, tool: Tool, exchange: ExchangeState) -> Tool:
    if tool.kind == "freeform":
        return Tool(name, tool.description, freeform.schema())
    schema = schemas.with_object_root(tool.schema, f"tools.{name}", exchange.losses)
    if exchange.provider.needs_plain_argument_names and argument_names.odd_names(schema):
        plain_names = argument_names.plain_names(schema)
        exchange.argument_names[_key(tool.namespace, tool.name)] = plain_names
        schema = argument_names.in_schema(schema, plain_names)
    strict = tool.strict and schemas.keeps_strict(schema, f"tools.{name}", exchange)
    if name == tool.name and schema is tool.schema and strict == tool.strict:
        return tool
    return replace(tool, name=name, schema=schema, strict=strict)


def _key(namespace: str | None, name: str) -> ToolKey:
    if not namespace or namespace == "functions":  # That is the namespace of tools that name none.
        return None, name
    return namespace, name


class _ProviderNames(dict[ToolKey, str]):
    """The provider's name for each tool, made when it is first asked for."""

    def __init__(self, *, max_length: int, start: re.Pattern[str]) -> None:
        self.taken: set[str] = set()
        self._max_length = max_length
        self._start = start

    def __missing__(self, key: ToolKey) -> str:
        name = flat_name(*key)
        if name and not self._start.match(name) and not _UNSAFE.match(name):
            name = f"_{name}"
        if not 0 < len(name) <= self._max_length or _UNSAFE.search(name) or name in self.taken:
            suffix = f"_{ids.digest(repr(key), 8)}"
            name = _UNSAFE.sub("_", name[: self._max_length - len(suffix)]) + suffix
        self.taken.add(name)
        self[key] = name
        return name
