"""Learns from a provider's refusals, where the cause can be mended without changing what was asked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from crosswire.addon.provider.draft import dig
from crosswire.addon.provider.messages import reasoning_digests
from crosswire.addon.provider.prepare import LIMIT_FIELDS, SAMPLING_FIELDS
from crosswire.addon.provider.profile import EFFORTS, Profile
from crosswire.addon.provider.reasoning import EFFORT_PATHS
from crosswire.addon.routing import Destination
from crosswire.protocol import ANTHROPIC, Json, Protocol, jsonio
from crosswire.translation.failure import OVERFLOW, Failure

_MAX_MODELS, _MAX_STALE, _MAX_ROOMS = 256, 4096, 64
_LEAST_ROOM = 1024  # With less left of the window, the client had better hear of the overflow, and compact.

# Patterns are kept as text, so that none is compiled before the first refusal. The message is in lower case.
_UNSUPPORTED = (
    r"unsupported|not supported|n[o']t support|unknown|unrecognized|unexpected|not permitted|extra_forbidden"
    r"|not allowed|deprecated|not enabled|only (the default|1 is allowed|be set to 1)|cannot both"
)
_STALE = (
    r"invalid.{0,12}signature|signature.{0,30}(invalid|not valid|required)|corrupted thought signature"
    r"|invalid_encrypted_content|encrypted.content.{0,120}(verif|decrypt)|decrypt.{0,40}encrypted.content"
    r"|bound to a different|thinking.{0,80}cannot be modified|invalid .data. in .redacted_thinking"
    r"|of type 'reasoning' was provided without|item with id 'rs_\S+ not found"
)
_CEILING = (
    r"(?:at most|less than or equal to|<=|\d >|maximum value(?: for \S+)? is|max tokens >|\[\d+, ?"
    r"|between \d+ and|(?:model limit|maximum) of|max_model_len=(?:\w+=)?|'le':) ?`?(\d+)"
)
_WINDOW = r"(?:maximum context length(?: is| of)?|context limit: \d+ \+ \d+ >) (\d+)"
_INPUT = r"(\d+) (?:in the messages|of (?:text|tool|image) input|input tokens|tokens from the input|\+ \d+ >)"
# Fields that tune or label a request. Without one, the question is still the same.
_HINTS = (
    *SAMPLING_FIELDS, "stream_options", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "include",
    "store", "user", "metadata", "safety_identifier", "service_tier", "seed", "verbosity", "text.verbosity",
    "reasoning.summary", "reasoning.context", "client_metadata", "context_management", "diagnostics", "safeguards",
    "thinking.display", "thinking.block_binding", "enable_thinking", "chat_template_kwargs",
)  # fmt: skip
# A wording, the settings that it teaches, and the reason.
_LESSONS: tuple[tuple[str, Json, str], ...] = (
    (r"support assistant message prefill|must end with a user message", {"prefill": False}, "takes no prefill"),
    (
        r"unknown variant .image_url|image input is not supported|not a multimodal model|support image input"
        r"|image_url is only supported by certain|does not support (images|vision)",
        {"images": False},
        "takes no images",
    ),
    (r"unknown variant .file.", {"documents": False}, "takes no files"),
    (r"thinking.type.enabled.{0,4}is not supported", {"thinking": "adaptive"}, "takes no thinking budget"),
    (r"thinking.type.disabled.{0,4}is not supported", {"thinking": "always"}, "always thinks"),
    (r"adaptive thinking is not supported|tag 'adaptive'", {"thinking": "budget"}, "thinks only on a budget"),
    (r"expected .thinking. or .redacted_thinking", {"thinking": "budget_or_adaptive"}, "cannot think in mid-loop"),
    (r"does not support thinking", {"thinking": "never", "efforts": []}, "does not reason"),
    (
        r"thinking mode does not support this tool_choice|thinking may not be enabled when tool_choice"
        r"|tool_choice.{0,80}(thinking mode|incompatible with thinking)",
        {"forced_tools": "without_reasoning", "thinks_by_default": True},
        "cannot reason when a tool call is forced",
    ),
    (
        r"tools with reasoning_effort are not supported",
        {"reasoning_with_tools": False, "thinks_by_default": True},
        "cannot reason with tools on this protocol",
    ),
    (r"invalid tool_choice type: 'object'", {"named_tool_choice": False}, "cannot be told which tool to call"),
    (r"support 'developer'|unknown variant .developer", {"developer_role": False}, "has no developer role"),
    (
        r"role 'system' is not supported|system message must be at the beginning",
        {"late_system": False},
        "takes no later system messages",
    ),
    (r"roles must alternate", {"repeated_user": False}, "takes no two user messages in a row"),
    (r"role 'user' after role 'tool'", {"user_after_tool": False}, "takes no user message after a tool result"),
    (r"reasoning_content.{0,60}(passed back|is missing)", {"reasoning_echo": "always"}, "needs its reasoning back"),
    (
        r"reasoning_content.{0,60}(unsupported|not permitted)|extra_forbidden.{0,80}reasoning_content",
        {"reasoning_echo": "never"},
        "takes no earlier reasoning",
    ),
    (r"failed to parse grammar", {"schema_subset": "grammar"}, "takes no large bounds in a schema"),
)


@dataclass(slots=True)
class _Learned:
    settings: Json = field(default_factory=dict)
    stale: dict[int, None] = field(default_factory=dict)  # An ordered set.
    room: dict[int, int | None] = field(default_factory=dict)
    fitted: tuple[Profile, Profile] | None = None  # The last profile asked for, and what it became.


class Mends:
    """What refusals have taught about each provider's models. The oldest lessons are forgotten first."""

    def __init__(self) -> None:
        self._learned: dict[tuple[str, Protocol, str], _Learned] = {}

    def profile(self, destination: Destination) -> Profile:
        base = destination.profile
        if not (learned := self._learned.get(_key(destination))):
            return base
        if not learned.fitted or learned.fitted[0] is not base:
            fitted = base.overlaid(learned.settings)
            if base.max_output_tokens and base.max_output_tokens < (fitted.max_output_tokens or 0):
                fitted = fitted.overlaid({"max_output_tokens": base.max_output_tokens})
            learned.fitted = base, replace(fitted, stale_reasoning=frozenset(learned.stale), room=dict(learned.room))
        return learned.fitted[1]

    def learn(self, destination: Destination, failure: Failure, sent: bytes) -> str | None:
        """The reason, if the request is worth preparing afresh with `profile` and sending again."""
        if failure.status not in (400, 404, 422, 500):  # llama.cpp answers a client's fault with 500.
            return None
        said = f"{failure.param or ''} {failure.code or ''} {failure.message[:2000]}".lower()
        learned = self._learned.get(_key(destination)) or _Learned()
        if reason := _learn(learned, destination, self.profile(destination), said, failure.code == OVERFLOW, sent):
            learned.fitted = None
            self._learned[_key(destination)] = learned
            _trim(self._learned, _MAX_MODELS)
            _trim(learned.stale, _MAX_STALE)
            _trim(learned.room, _MAX_ROOMS)
        return reason


def _key(destination: Destination) -> tuple[str, Protocol, str]:
    return destination.provider.base_url, destination.provider.protocol, destination.model


def _trim[K, V](items: dict[K, V], most: int) -> None:
    for key in list(items)[:-most]:
        del items[key]


def _learn(
    learned: _Learned, destination: Destination, profile: Profile, said: str, overflow: bool, sent: bytes
) -> str | None:
    body, protocol = jsonio.loads(sent), destination.provider.protocol
    if re.search(_STALE, said):
        refused = dict.fromkeys(reasoning_digests(body, protocol))
        learned.stale |= refused
        return "the provider refused earlier reasoning, which is now left out" if refused else None
    if destination.kind != "configured":
        return None
    limit = next((body[name] for name in LIMIT_FIELDS if isinstance(body.get(name), int)), 0)
    if window := re.search(_WINDOW, said):
        used = sum(map(int, re.findall(_INPUT, said)))
        room = int(window[1]) - used
        # vLLM stops counting at the first token too many. With no limit, it uses whatever is left.
        uncounted = protocol != ANTHROPIC and ("at least" in said or "upper bound" in said)
        if not (limit and (uncounted or (used and _LEAST_ROOM <= room < limit))):
            return None
        learned.room[hash(sent)] = None if uncounted else room - room // 100  # Some counts are estimates.
        return "the output limit did not fit in what is left of the context window"
    for settings, reason in () if overflow else _lessons(said, body, protocol, profile, limit):
        # A request that was in flight while another taught the same lesson deserves its second try too.
        if profile.overlaid(settings) != profile or _is_outdated(settings, body, protocol, limit):
            dropped = (*learned.settings.get("drop_fields", ()), *settings.get("drop_fields", ()))
            learned.settings |= settings | {"drop_fields": tuple(dict.fromkeys(dropped))}
            return f"the model {reason}"
    return None


def _is_outdated(settings: Json, body: Json, protocol: Protocol, limit: int) -> bool:
    effort = dig(body, EFFORT_PATHS[protocol])
    return (
        any(dig(body, path) is not None for path in settings.get("drop_fields", ()))
        or limit > settings.get("max_output_tokens", limit)
        or ("limit_field" in settings and settings["limit_field"] not in body)
        or (effort in EFFORTS and effort not in settings.get("efforts", EFFORTS))
    )


def _lessons(said: str, body: Json, protocol: Protocol, profile: Profile, limit: int) -> Iterator[tuple[Json, str]]:
    def names(word: str) -> bool:
        return bool(re.search(rf"(?<![a-z_]){re.escape(word)}(?![a-z_])", said))

    for wording, settings, reason in _LESSONS:
        if re.search(wording, said):
            yield settings, reason
            return
    if re.search(r"max_?(completion_|output_?|new_)?tokens", said):
        for ceiling in map(int, re.findall(_CEILING, said)):
            if 16 <= ceiling < limit:
                yield {"max_output_tokens": ceiling}, f"writes at most {ceiling} tokens"
    effort = dig(body, EFFORT_PATHS[protocol])
    if effort and re.search(rf"effort|think value|value: '{re.escape(str(effort))}'", said):
        listed = re.split(r"supported (?:levels|values)|valid (?:levels|values)|one of|should be|must be", said)[1:]
        if levels := [level for level in EFFORTS if level != effort and re.search(rf"\b{level}\b", " ".join(listed))]:
            yield {"efforts": levels}, f"takes only the efforts {', '.join(levels)}"
        elif re.search(_UNSUPPORTED, said):
            yield {"efforts": []}, "takes no effort"
        return
    if not re.search(_UNSUPPORTED, said):
        return
    if protocol != ANTHROPIC:
        for wrong, right in ("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens"):
            if wrong in body and names(wrong):
                yield {"limit_field": right}, f"calls its output limit {right}"
    # A hint's name is often a plain word, so it counts only in quotes, in a path or as the subject.
    refused = [
        path
        for path in _HINTS
        if dig(body, path) is not None
        and re.search(
            rf"""(^\s*|['"`.]|: |invalid |parameter |argument ){path.rpartition(".")[2]}(['"`:,]|\.?$| is| does)""",
            said,
        )
    ]
    if "encrypted content is not supported" in said and "include" in body:
        refused = ["include"]
    if "cannot both" in said:
        refused = refused[1:]
    if "user" in refused and re.search("role|messages", said):
        refused.remove("user")
    if "store" in refused and body["store"] is not False:
        refused.remove("store")  # The client counts on finding this reply again.
    if refused:
        yield {"drop_fields": refused}, f"takes no {', '.join(refused)}"
    for name in ("thinking", "reasoning", "output_config"):
        is_named = re.search(rf"""(['"`]|: ){name}(['"`]|$)|(^|\s){name}: extra""", said)
        if is_named and name in body and not dig(body, f"{name}.format"):
            yield {"drop_fields": [name]}, f"takes no {name}"
