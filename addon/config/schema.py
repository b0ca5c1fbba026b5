"""The format of routes.yaml as a JSON Schema. Editors check against it, and `config_file.py` reads by it."""

from collections.abc import Iterable

from crosswire.addon.provider.profile import EFFORTS, PRESETS
from crosswire.protocol import PROTOCOLS, Json


def _of(kind: str, description: str) -> Json:
    return {"type": kind, "description": description} | (
        {"exclusiveMinimum": 0} if kind in ("integer", "number") else {}
    )


def _choice(choices: Iterable[str], description: str) -> Json:
    return _of("string", description) | {"enum": list(choices)}


def _list(item: Json, description: str) -> Json:
    """One item may stand for a list of one."""
    return {"description": description, "anyOf": [{"type": "array", "items": item}, item]}


def _section(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_TEXT = {"type": "string"}
_WHEN = ("always", "without_reasoning", "never")

SETTINGS = {
    "headers": _of("object", "More request headers.") | {"additionalProperties": _TEXT},
    "extra_body": _of("object", "Merged into each request, at any depth."),
    "drop_fields": _list(_TEXT, "Request fields to leave out, such as `user` or `reasoning.summary`."),
    "max_output_tokens": _of("integer", "A higher output limit is lowered to this."),
    "context_window": _of("integer", "Model lists report it, and the output limit is fitted to it."),
    "dialect": _choice(("full", "basic"), "`full` knows freeform tools, namespaces and compaction."),
    "auth": _choice(("bearer", "x-api-key", "api-key"), "The header that carries the key."),
    "counts_tokens": _of("boolean", "Has an endpoint that counts tokens."),
    "images": _of("boolean", "Takes images."),
    "documents": _of("boolean", "Takes PDFs."),
    "custom_tools": _of("boolean", "With the full dialect: takes freeform tools."),
    "tool_search": _of("boolean", "With the full dialect: takes tool search."),
    "web_search": _of("boolean", "Has hosted web search."),
    "prefill": _of("boolean", "Goes on from a last turn that is the assistant's."),
    "prompt_caching": _of("boolean", "Takes cache breakpoints or `prompt_cache_key`."),
    "efforts": _list(
        _choice((*EFFORTS, "default"), "A level."), "The nearest of these efforts is sent; `[]` for none."
    ),
    "thinks_by_default": _of("boolean", "Reasons when the request does not say."),
    "sampling": _choice(_WHEN, "When it takes `temperature`, `top_p` and `top_k`."),
    "forced_tools": _choice(_WHEN, "When a tool call can be forced."),
    "named_tool_choice": _of("boolean", "`tool_choice` can name a tool."),
    "late_system": _of("boolean", "Takes system messages in mid-conversation."),
    "unicode_patterns": _of("boolean", "Takes `\\p{...}` in a schema's `pattern`."),
    "schema_subset": _choice(("any", "anthropic", "gemini", "moonshot", "grammar"), "The JSON Schema that it takes."),
    "thinking": _choice(
        ("any", "never", "budget", "budget_or_adaptive", "adaptive", "between_tools", "always"),
        "Messages: the `thinking` it takes.",
    ),
    "limit_field": _choice(("max_tokens", "max_completion_tokens"), "Chat: the output limit's name."),
    "reasoning_switch": _choice(
        ("effort", "thinking", "enable_thinking", "chat_template", "reasoning"),
        "Chat: what turns reasoning on and off.",
    ),
    "reasoning_echo": _choice(("received", "always", "never"), "Chat: when earlier reasoning is sent back."),
    "reasoning_with_tools": _of("boolean", "Chat: can reason in a request that has tools."),
    "json_output": _choice(("any", "schema_only", "object_only"), "Chat: the `response_format` that it takes."),
    "call_ids": _choice(("any", "nine_alphanumerics"), "Chat: the form of tool call ids."),
    "max_stop_sequences": _of("integer", "Chat: more are enforced in the reply.") | {"exclusiveMinimum": -1},
    "developer_role": _of("boolean", "Chat: knows the `developer` role."),
    "user_after_tool": _of("boolean", "Chat: a user message may follow a tool result."),
    "repeated_user": _of("boolean", "Chat: a user message may follow another."),
    "rewrite_replies": _of("boolean", "Replies are rebuilt even for a client of the same protocol."),
}
_TIMEOUTS = {
    "connect": _of("number", "Seconds to connect."),
    "first_byte": _of("number", "Seconds until the reply starts."),
    "idle": _of("number", "Seconds of silence within a reply."),
    "tool_call": _of("number", "Seconds for which a tool call's arguments may stall."),
}
_PROVIDER = {
    "preset": _choice(PRESETS, "Supplies the protocol, address, key variable and settings."),
    "protocol": _choice(PROTOCOLS, "What the provider speaks."),
    "base_url": _of("string", "The provider's address."),
    "api_key": _list(_TEXT, "One key or several, usually as ${VARIABLE}."),
    "timeouts": _section(_TIMEOUTS),
}
_CHOICE = {
    "provider": _of("string", "One of `providers`, `original` or `demo`."),
    "upstream_model": _of("string", "The provider's name for the model; \\1 is the pattern's first group."),
}
_ROUTE = {
    "model": _of("string", "An exact name, or a glob with * and ?."),
    "model_regex": _of("string", "A regular expression for the whole name."),
    "request_protocol": _choice(PROTOCOLS, "Take only clients of this protocol."),
    "fallback": _list(_section(_CHOICE | SETTINGS, "provider"), "Tried in order when the provider fails."),
}
SCHEMA = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Crosswire routes.yaml"} | _section(
    {
        "providers": _of("object", "By a name that you choose.")
        | {"additionalProperties": _section(_PROVIDER | SETTINGS)},
        "routes": _list(_section(_ROUTE | _CHOICE | SETTINGS, "provider"), "The first match wins."),
        "default_provider": {
            "description": "For models with no route: one name, or one for each request protocol.",
            "anyOf": [_section(dict.fromkeys(PROTOCOLS, _TEXT)), _TEXT],
        },
        "intercept": _list(_TEXT, "More hosts to decrypt."),
        "offline": _of("boolean", "Contact nothing but the providers."),
        "access_keys": _list(_TEXT, "Keys that let other machines connect."),
        "store": _of("string", "A SQLite file, or a redis:// or rediss:// URL."),
        "store_days": _of("number", "How long stored responses are kept."),
        "store_megabytes": _of("number", "The most that the store holds, in MiB."),
    }
)
