"""What a real provider would refuse in a request's body, and what would cost it its prefix cache."""

import json
import re
import typing
from collections import Counter
from itertools import groupby, pairwise

from anthropic.types.beta import BetaContentBlockParam
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import is_typeddict

from tests.support import gemini_rules, gemini_transcript, transcript
from tests.support.protocols import CHAT, GEMINI, MESSAGES, RESPONSES
from tests.support.transcript import history, parts

# The SDKs' fields, and those that the vendors take although their SDKs do not list them.
_FIELDS = {
    RESPONSES: {*ResponseCreateParamsStreaming.__annotations__, "client_metadata"},
    CHAT: {*CompletionCreateParamsStreaming.__annotations__},
    MESSAGES: {*MessageCreateParamsStreaming.__annotations__, "temperature", "top_p", "top_k", "safeguards"},
}
_BLOCK_FIELDS = {
    typing.get_args(hints["type"])[0]: set(hints)
    for block in typing.get_args(BetaContentBlockParam)
    if is_typeddict(block) and (hints := typing.get_type_hints(block))
}
_EFFORTS = {"low", "medium", "high", "xhigh", "max"}
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}


def broken_rules(protocol, request, *, third_party=False, issued=None):
    """One sentence for each rule that the body `request` breaks.

    A `third_party` knows the protocol's core but not its vendor's dialect. `issued` maps each signature that the
    provider gave out to its reasoning text; without it any signature will do.
    """
    if protocol == GEMINI:
        return gemini_rules.broken_rules(request, issued)
    if not request.get("model") or not request.get("input" if protocol == RESPONSES else "messages"):
        return ["a model and at least one message are required"]
    own_rules = {RESPONSES: _responses, CHAT: _chat, MESSAGES: _messages}[protocol]
    broken = [f"{name}: unknown parameter" for name in request if name not in _FIELDS[protocol]]
    broken += [*_tools(protocol, request), *own_rules(request)]
    if third_party:
        broken += [f"{feature} is not supported by this server" for feature in _dialect(protocol, request)]
    for text, signature in transcript.reasoning(protocol, request):
        if not signature or (issued is not None and signature not in issued):
            broken.append(
                "Invalid `signature` in `thinking` block" if protocol == MESSAGES else "invalid_encrypted_content"
            )
        elif issued is not None and protocol != RESPONSES and issued[signature] != text:
            broken.append("`thinking` blocks cannot be modified")
    return broken


def shares_prefix(earlier, later):
    """Whether a prefix cache filled by the body `earlier` would serve all of it to the body `later`."""
    before, after = prompt(earlier), prompt(later)
    return after[: len(before)] == before


def prompt(request):
    """The pieces of the prompt in the order in which a model reads them, less the cache markers."""
    if "contents" in request:
        return [json.dumps(piece) for piece in gemini_transcript.prompt(request)]
    pieces = [*(request.get("tools") or []), request.get("instructions"), *parts(request.get("system"))]
    for turn in history(RESPONSES if "input" in request else CHAT, request):
        # A marker needs a block to sit on, so a string and a single text block are the same prompt.
        head = {key: value for key, value in turn.items() if key != "content"}
        pieces += [head, *parts(turn.get("content"))]
    return [json.dumps(_unmarked(piece)) for piece in pieces]


def _unmarked(value):
    if isinstance(value, dict):
        return {key: _unmarked(inner) for key, inner in value.items() if key != "cache_control"}
    return [_unmarked(inner) for inner in value] if isinstance(value, list) else value


def _repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]


def _is_json(text):
    try:
        json.loads(text)
    except (TypeError, ValueError):
        return False
    return True


def _tools(protocol, request):
    declared = [tool.get("function", tool) for tool in request.get("tools") or []]
    names = [tool["name"] for tool in declared if "name" in tool]
    longest = 128 if protocol == MESSAGES else 64
    yield from (
        f"tools: invalid name {name!r}" for name in names if not re.fullmatch(rf"[\w-]{{1,{longest}}}", name, re.A)
    )
    yield from (f"tools: {name} is declared twice" for name in _repeated(names))
    for name, schema in transcript.tools(protocol, request).items():
        if schema is not None and (schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}):
            yield f"tools: the root of {name}'s schema must be an object, with no union"
        if protocol != MESSAGES and re.search(r'"pattern": "(?:[^"\\]|\\.)*\\\\p\{', json.dumps(schema)):
            yield f"tools: a pattern in {name}'s schema is not a 'regex'"
    if not declared and protocol != RESPONSES and request.keys() & {"tool_choice", "parallel_tool_calls"}:
        yield "tool_choice and parallel_tool_calls are only allowed with tools"
    choice = request.get("tool_choice")
    if isinstance(choice, dict) and (name := choice.get("function", choice).get("name")) and name not in names:
        yield f"tool_choice: no tool is named {name}"


def _openai_parameters(request, effort):
    if effort is not None and effort not in {"none", "minimal", *_EFFORTS}:
        yield f"unknown effort {effort!r}"
    if not 0 <= (request.get("temperature") or 0) <= 2:
        yield "temperature: range: 0..2"
    for name in ("user", "safety_identifier", "prompt_cache_key"):
        if len(request.get(name) or "") > 64:
            yield f"{name}: longer than 64 characters"


def _responses(request):
    yield from _openai_parameters(request, (request.get("reasoning") or {}).get("effort"))
    if request.get("max_output_tokens") is not None and request["max_output_tokens"] < 16:
        yield "max_output_tokens: expected a value >= 16"
    items = history(RESPONSES, request)
    waiting, called = set(), set()
    for index, (item, following) in enumerate(pairwise([*items, {}])):
        at, kind = f"input[{index}]", item.get("type", "message")
        if item.get("id") and not (item["id"].startswith(_ID_PREFIXES.get(kind, "")) and len(item["id"]) <= 64):
            yield f"{at}.id: expected at most 64 characters that begin with {_ID_PREFIXES.get(kind, '')!r}"
        if kind == "message":
            allowed = (
                {"output_text", "refusal"}
                if item.get("role") == "assistant"
                else {"input_text", "input_image", "input_file"}
            )
            if item.get("role") not in ("user", "assistant", "system", "developer"):
                yield f"{at}.role: invalid value"
            if not isinstance(item.get("content"), str) and {part["type"] for part in item["content"]} - allowed:
                yield f"{at}.content: supported types are {sorted(allowed)}"
            if waiting and item.get("role") != "assistant":
                yield f"{at}: a message comes between a tool call and its output"
        elif kind == "reasoning":
            if item.get("content") or "summary" not in item:
                yield f"{at}: a reasoning item has a summary and no content"
            if request.get("store") is False and not item.get("encrypted_content"):
                yield f"{at}: item not found; items are not persisted when `store` is false"
            if item.get("id") and not following.get("id"):
                yield f"{at}: reasoning was provided without its required following item"
        elif kind in ("function_call", "custom_tool_call"):
            if item["call_id"] in called or not 0 < len(item["call_id"]) <= 64:
                yield f"{at}.call_id: must be unique, and at most 64 characters"
            if not re.fullmatch(r"[\w-]{1,64}", item.get("name", ""), re.A):
                yield f"{at}.name: invalid name"
            waiting.add(item["call_id"])
            called.add(item["call_id"])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            if item["call_id"] not in called and not request.keys() & {"previous_response_id", "conversation"}:
                yield f"{at}: no tool call found for this output"
            waiting.discard(item["call_id"])
    yield from (f"No tool output found for function call {call_id}" for call_id in sorted(waiting))


def _chat(request):
    yield from _openai_parameters(request, request.get("reasoning_effort"))
    if request.get("stream_options") and not request.get("stream"):
        yield "stream_options: only allowed when `stream` is true"
    if isinstance(request.get("stop"), list) and len(request["stop"]) > 4:
        yield "stop: at most 4 sequences"
    if request.get("tools") == []:
        yield "tools: [] is too short"
    part_types = {
        "system": {"text"},
        "developer": {"text"},
        "user": {"text", "image_url", "file", "input_audio"},
        "assistant": {"text", "refusal"},
        "tool": {"text"},
    }
    waiting = []
    for index, message in enumerate([*request["messages"], {"role": "user", "content": "the end"}]):
        at, role, calls = f"messages[{index}]", message.get("role"), message.get("tool_calls")
        if role not in part_types or {part["type"] for part in parts(message.get("content"))} - part_types[role]:
            yield f"{at}: invalid role, or a content type that the role cannot have"
        if calls == [] or (message.get("content") in (None, []) and not calls and not message.get("refusal")):
            yield f"{at}: content or tool_calls is required, and neither may be an empty list"
        if role == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                yield f"{at}: a tool message must answer a call of the preceding assistant message"
            continue
        if waiting:
            yield f"{at}: an assistant message with tool_calls must be followed by a tool message for each"
        waiting = [call["id"] for call in calls or []]
        if _repeated(waiting) or not all(0 < len(call_id) <= 40 for call_id in waiting):
            yield f"{at}.tool_calls: ids must be unique, and at most 40 characters"
        for function in (call["function"] for call in calls or [] if call.get("type") != "custom"):
            if not (_is_json(function["arguments"]) and re.fullmatch(r"[\w-]{1,64}", function["name"], re.A)):
                yield f"{at}.tool_calls: invalid name, or arguments that are not JSON"


def _messages(request):
    yield from _messages_parameters(request)
    blocks = [
        *parts(request.get("system") or None),
        *(node for node in transcript.nodes(MESSAGES, request) if "type" in node),
    ]
    for block in blocks:
        if block["type"] in _BLOCK_FIELDS:
            yield from (
                f"{block['type']}.{key}: extra inputs are not permitted"
                for key in block.keys() - _BLOCK_FIELDS[block["type"]]
            )
        if block["type"] == "image" and block["source"].get("media_type", "image/png") not in _IMAGE_TYPES:
            yield "image.source.media_type: not supported"
    if sum(bool(holder.get("cache_control")) for holder in [request, *blocks, *(request.get("tools") or [])]) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if _repeated(call_ids) or not all(re.fullmatch(r"[\w-]+", call_id, re.A) for call_id in call_ids):
        yield "`tool_use` ids must be unique and match ^[a-zA-Z0-9_-]+$"
    if request["messages"][0].get("role") == "system":
        yield "messages.0: use the top-level `system` parameter"
    # Messages of one role in a row count as one turn.
    turns = [
        (role, [block for message in run for block in parts(message["content"])])
        for role, run in groupby(request["messages"], lambda message: message.get("role"))
    ]
    if not all(message["content"] or message["role"] == "system" for message in request["messages"]):
        yield "messages: content must be non-empty"
    waiting = []
    for index, (role, content) in enumerate([*turns, ("user", [])]):
        yield from (f"turn {index}: {rule}" for rule in _messages_turn(role, content, waiting))
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]


def _messages_turn(role, content, waiting):
    kinds = [block["type"] for block in content]
    foreign = {"user": {"thinking", "redacted_thinking", "tool_use"}, "assistant": {"tool_result", "image", "document"}}
    if role not in ("user", "assistant", "system"):
        yield f"unexpected role {role!r}"
    yield from (
        f"a {role} turn cannot hold {kind}"
        for kind in kinds
        if kind not in _BLOCK_FIELDS or kind in foreign.get(role, ())
    )
    answered = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
    if sorted(answered) != sorted(waiting) or set(kinds[: len(answered)]) - {"tool_result"}:
        yield "each `tool_use` needs one `tool_result`, at the start of the next message"
    for block in content:
        inner = block["content"] if block["type"] == "tool_result" and isinstance(block.get("content"), list) else []
        if any(part["type"] == "text" and not part["text"].strip() for part in [block, *inner]):
            yield "text content blocks must be non-empty"
        if block["type"] == "tool_use" and not isinstance(block["input"], dict):
            yield "tool_use.input: should be an object"


def _messages_parameters(request):
    limit, thinking = request.get("max_tokens"), request.get("thinking") or {}
    if not isinstance(limit, int):
        yield "max_tokens: field required"
    elif thinking.get("type") == "enabled":
        if not 1024 <= thinking.get("budget_tokens", 0) < limit:
            yield "thinking.budget_tokens: at least 1024, and below max_tokens"
        if (request.get("tool_choice") or {}).get("type") in ("any", "tool"):
            yield "thinking may not be enabled when tool_choice forces tool use"
    if not 0 <= (request.get("temperature") or 0) <= 1:
        yield "temperature: range: 0..1"
    if (request.get("output_config") or {}).get("effort") not in {None, *_EFFORTS}:
        yield "output_config.effort: unknown level"
    if any(not stop.strip() for stop in request.get("stop_sequences") or []):
        yield "stop_sequences: each must contain non-whitespace"


def _dialect(protocol, request):
    core_tools = (None, "custom") if protocol == MESSAGES else ("function",)
    for tool in request.get("tools") or []:
        if tool.get("type") not in core_tools:
            yield f"the tool type {tool.get('type')}"
        if "defer_loading" in tool:
            yield "defer_loading"
    core = {
        RESPONSES: "message reasoning function_call function_call_output refusal "
        "input_text input_image input_file output_text",
        CHAT: "image_url file input_audio refusal",
        MESSAGES: "image document thinking redacted_thinking tool_use tool_result",
    }[protocol].split()
    for node in transcript.nodes(protocol, request):
        if node.get("type", "text") not in ("text", *core):
            yield f"the type {node['type']}"
        if node.get("namespace"):
            yield "namespace"
    leading = protocol != MESSAGES
    for turn in history(protocol, request):
        if turn.get("role") not in ("system", "developer"):
            leading = False
        elif not leading:
            yield f"a {turn['role']} message in mid-conversation"
    if any("x-anthropic-billing-header:" in piece for piece in prompt(request)):
        yield "Claude Code's billing line"
