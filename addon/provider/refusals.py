"""Reads the cause out of a provider's refusal, in the words that providers use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from crosswire.addon.provider.draft import dig
from crosswire.addon.provider.prepare import LIMIT_FIELDS, SAMPLING_FIELDS
from crosswire.addon.provider.profile import EFFORTS
from crosswire.addon.provider.reasoning import EFFORT_PATHS
from crosswire.protocol import ANTHROPIC, Json, Protocol

type Lesson = tuple[Json, str]  # Settings for the model, and what they say of it.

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
_LIMIT = r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens"
_CEILING = (
    r"(?:at most|less than or equal to|<=|\d >|maximum value(?: for \S+)? is|max tokens >|\[\d+, ?"
    r"|between \d+ and|(?:model limit|maximum) of|max_model_len=(?:\w+=)?) ?`?(\d+)"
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
    (r"(unknown variant|invalid content part type:|invalid value:) .?file\b", {"documents": False}, "takes no files"),
    (r"invalid value: 'custom'", {"custom_tools": False}, "takes no custom tools"),
    (r"tool 'tool_search' is not supported", {"tool_search": False}, "cannot search tools"),
    (r"thinking.type.enabled.{0,4}is not supported", {"thinking": "adaptive"}, "takes no thinking budget"),
    (r"thinking.type.disabled.{0,4}is not supported", {"thinking": "always"}, "always thinks"),
    (r"turn thinking off.{0,60}between_tools", {"thinking": "between_tools"}, "always thinks between tools"),
    (
        r"reasoning is mandatory|only works in thinking mode",
        {"efforts": ["low", "medium", "high", "xhigh", "max"]},
        "always reasons",
    ),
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
    (r".tool. and .any. are not supported", {"forced_tools": "never"}, "cannot be forced to call a tool"),
    (r"tool call id was.{0,200}length of 9", {"call_ids": "nine_alphanumerics"}, "takes only nine-character call ids"),
    (r"must be 'json_schema' or 'text'", {"json_output": "schema_only"}, "writes JSON only to a schema"),
    (r"invalid tool_choice type: 'object'", {"named_tool_choice": False}, "cannot be told which tool to call"),
    (r"support 'developer'|unknown variant .developer", {"developer_role": False}, "has no developer role"),
    (
        r"role 'system' is not supported|unexpected role 'system' after|system message must be at the beginning",
        {"late_system": False},
        "takes no later system messages",
    ),
    (r"roles must alternate", {"repeated_user": False}, "takes no two user messages in a row"),
    (r"role 'user' after role 'tool'", {"user_after_tool": False}, "takes no user message after a tool result"),
    (
        r"reasoning_content is missing|thinking mode must be passed back",
        {"reasoning_echo": "always"},
        "needs its reasoning back",
    ),
    (
        r"reasoning_content.{0,60}(unsupported|not permitted)|extra_forbidden.{0,80}reasoning_content",
        {"reasoning_echo": "never"},
        "takes no earlier reasoning",
    ),
    (r"failed to parse grammar", {"schema_subset": "grammar"}, "takes no large bounds in a schema"),
)


@dataclass(frozen=True, slots=True)
class Refusal:
    said: str  # In lower case.
    body: Json  # The request that was refused.
    protocol: Protocol

    @property
    def limit(self) -> int:
        return next((self.body[name] for name in LIMIT_FIELDS if isinstance(self.body.get(name), int)), 0)

    @property
    def effort(self) -> object:
        """OpenRouter's Chat has it where Responses does."""
        return dig(self.body, EFFORT_PATHS[self.protocol]) or dig(self.body, "reasoning.effort")

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.said))

    def is_about_stale_reasoning(self) -> bool:
        return self.says(_STALE)

    def window_and_input(self) -> tuple[int, int] | None:
        """In tokens, if the request overflowed. An input that is not stated is 0."""
        window = re.search(_WINDOW, self.said)
        return (int(window[1]), sum(map(int, re.findall(_INPUT, self.said)))) if window else None

    def lessons(self) -> Iterator[Lesson]:
        """The likeliest first."""
        for wording, settings, reason in _LESSONS:
            if self.says(wording):
                yield settings, reason
                return
        if self.says(_LIMIT):
            for ceiling in map(int, re.findall(_CEILING, self.said)):
                if 16 <= ceiling < self.limit:
                    yield {"max_output_tokens": ceiling}, f"writes at most {ceiling} tokens"
        if self.effort and self.says(rf"effort|think value|value: '{re.escape(str(self.effort))}'"):
            yield from self._efforts()
        elif self.says(_UNSUPPORTED):
            yield from self._unsupported_fields()

    def _efforts(self) -> Iterator[Lesson]:
        listed = " ".join(re.split(r"(?:supported|valid) (?:levels|values)|one of|should be|must be", self.said)[1:])
        if levels := [level for level in EFFORTS if level != self.effort and re.search(rf"\b{level}\b", listed)]:
            yield {"efforts": levels}, f"takes only the efforts {', '.join(levels)}"
        elif self.says(_UNSUPPORTED) and self.effort in EFFORTS and self.says(rf"\b{self.effort}\b"):
            yield {"refused_efforts": [self.effort]}, f"has no effort {self.effort}"
        elif self.says(_UNSUPPORTED):
            yield {"efforts": []}, "takes no effort"

    def _unsupported_fields(self) -> Iterator[Lesson]:
        for wrong, right in ("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens"):
            if self.protocol != ANTHROPIC and wrong in self.body and self.says(rf"\b{wrong}\b"):
                yield {"limit_field": right}, f"calls its output limit {right}"
        if hints := self._refused_hints():
            yield {"drop_fields": hints}, f"takes no {', '.join(hints)}"
        for name in ("thinking", "reasoning", "output_config"):
            is_named = self.says(rf"""(['"`]|: ){name}(['"`]|$)|(^|\s){name}: extra""")
            if is_named and name in self.body and not dig(self.body, f"{name}.format"):
                yield {"drop_fields": [name]}, f"takes no {name}"

    def _refused_hints(self) -> list[str]:
        if "include" in self.body and self.says("encrypted content is not supported"):
            return ["include"]
        hints = [path for path in _HINTS if dig(self.body, path) is not None and self._names(path)]
        if self.says("cannot both"):
            hints = hints[1:]
        if "user" in hints and self.says("role|messages"):
            hints.remove("user")
        if "store" in hints and self.body["store"] is not False:
            hints.remove("store")  # The client counts on finding this reply again.
        return hints

    def _names(self, path: str) -> bool:
        """A hint's name is often a plain word, so it counts only in quotes, in a path or as the subject."""
        name = path.rpartition(".")[2].replace("_", "_?")  # xAI writes presencePenalty.
        return self.says(rf"""(['"`.]|: |invalid |parameter |argument ){name}(['"`:,]|\.?$| is| does)""")
