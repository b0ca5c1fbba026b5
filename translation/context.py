"""What purity keeps out of translation comes in through these records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Target:
    """What the provider's model can take. The defaults describe a protocol's own vendor."""

    # Opaque reasoning is replayed only to the issuer that made it. Letters and digits.
    issuer: str = "default"
    # Knows the vendor's whole dialect: freeform tools, namespaces, compaction, late system messages.
    full_dialect: bool = True
    # Parts of that dialect which the vendor's older models lack. A request that uses a missing one is lowered.
    custom_tools: bool = True
    tool_search: bool = True
    late_system: bool = True
    # Is Anthropic itself, the one provider that may see Claude Code's billing line.
    billing_line: bool = True
    images: bool = True
    documents: bool = True
    # Hosted web search. None is "not known": it is then tried only as a request's sole tool.
    web_search: bool | None = True
    # Goes on from a last turn that is the assistant's.
    prefill: bool = True
    # Anthropic's cache breakpoints, or OpenAI's `prompt_cache_key`.
    prompt_caching: bool = True
    # For Anthropic, which demands a limit, when the client names none.
    default_max_tokens: int = 32_000
    # Its replies are too irregular to relay, even to a client of the same protocol.
    rewrite_replies: bool = False
    # Tool calls that are nearly right are repaired. None means "unless it has the full dialect".
    repair_tool_calls: bool | None = None
    # The rest are read for Chat providers only.
    # A stream's usage is asked for even if the client does not want it, since it shows whether the prompt was cut.
    needs_usage: bool = False
    call_ids: Literal["any", "nine_alphanumerics"] = "any"
    # More than this many are enforced in the reply instead.
    max_stop_sequences: int = 4
    # `received` returns reasoning to its issuer, under the name that it came by. `always` also sends
    # `reasoning_content`, empty if need be, on every turn with tool calls.
    reasoning_echo: Literal["received", "always", "never"] = "received"
    # Its reasoning may come at the start of the text, between `<think>` tags.
    think_tags: bool | None = None

    @property
    def repairs_tool_calls(self) -> bool:
        if self.repair_tool_calls is None:
            return not self.full_dialect
        return self.repair_tool_calls

    @property
    def reads_think_tags(self) -> bool:
        """Unless it is known, any server but the vendor's own may be running a model that writes them."""
        if self.think_tags is None:
            return not self.full_dialect
        return self.think_tags


@dataclass(frozen=True, slots=True)
class Context:
    seed: str  # Random letters and digits, from which ids are minted.
    now: int
    target: Target = Target()
    recalled: Mapping[str, str] = field(default_factory=dict)  # From `ReplyTranslator.kept`, by tool call id.
