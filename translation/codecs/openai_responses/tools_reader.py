"""A Responses request's tools and tool choice, read into a conversation."""

from collections.abc import Sequence

from crosswire.protocol import openai_responses as wire
from crosswire.translation.conversation import Conversation, Tool, WebSearch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import freeform

SEARCH_TOOL = "tool_search"


def read(specs: Sequence[wire.Tool], list_path: str, conversation: Conversation, exchange: ExchangeState) -> list[Tool]:
    """Gives those that the client runs. A hosted one is noted in the conversation."""
    tools: list[Tool] = []
    for place, spec in enumerate(specs):
        if spec["type"] == "function" or spec["type"] == "custom":
            tools.append(_client_tool(spec))
            continue
        path = f"{list_path}[{place}]"
        if spec["type"] == "namespace":
            members = read(spec["tools"], f"{path}.tools", conversation, exchange)
            _put_in_namespace(members, spec)
            tools += members
        elif spec["type"] == "tool_search":
            if spec.get("execution") == "client":
                tools.append(Tool(SEARCH_TOOL, spec.get("description"), spec.get("parameters"), kind="search"))
            else:
                exchange.losses.add(path, "this provider cannot search tools, so it is shown them all")
        elif spec["type"] == "other":
            conversation.lost_tools[path] = spec["tag"]
        else:
            conversation.web_search = _web_search(spec, path, exchange)
    return tools


def read_choice(request: wire.Request, conversation: Conversation) -> None:
    choice = request.get("tool_choice")
    if not isinstance(choice, dict):
        conversation.choice = choice
    elif choice["type"] == "allowed_tools":
        conversation.choice = choice.get("mode", "auto")
        conversation.allowed = [tool.get("name", tool["type"]) for tool in choice.get("tools", ())]
    elif choice["type"].startswith("web_search"):
        conversation.choice = "web_search"
    else:
        conversation.choice = "tool"
        conversation.chosen = Tool(choice.get("name", choice["type"]), namespace=choice.get("namespace"))


def _client_tool(spec: wire.FunctionTool | wire.CustomTool) -> Tool:
    if spec["type"] == "function":
        tool = Tool(spec["name"], spec.get("description"), spec.get("parameters"), bool(spec.get("strict")))
    else:
        grammar = spec.get("format") or {}
        tool = freeform.tool(spec["name"], spec.get("description"), grammar.get("syntax"), grammar.get("definition"))
    tool.deferred = bool(spec.get("defer_loading"))
    return tool


def _put_in_namespace(members: list[Tool], namespace: wire.Namespace) -> None:
    for member in members:
        member.namespace = namespace["name"]
    about = namespace.get("description")
    if members and about:
        # Said once, since it may be pages long.
        first = members[0]
        first.description = f"{first.description or ''}\n\nAbout the {namespace['name']} tools: {about}".lstrip()


def _web_search(spec: wire.WebSearch, path: str, exchange: ExchangeState) -> WebSearch:
    filters = spec.get("filters") or {}
    search = WebSearch(
        path,
        allowed_domains=filters.get("allowed_domains"),
        blocked_domains=filters.get("blocked_domains"),
        location=spec.get("user_location"),
    )
    if exchange.same_protocol and exchange.target.full_dialect:
        search.live = spec.get("external_web_access")
    elif spec.get("external_web_access") is False:
        exchange.losses.add(f"{path}.external_web_access", "this provider cannot limit search to cached pages")
    return search
