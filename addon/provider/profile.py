"""What one model at one provider can take: its family, then its preset, then the user's settings."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from crosswire.addon.provider.presets import Preset, authority, settings_for
from crosswire.addon.telemetry.prices import Price
from crosswire.protocol import Json, Protocol
from crosswire.translation.context import Target
from crosswire.translation.editable import merged
from crosswire.translation.editor import LimitName, ReasoningSwitch

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_TARGET_FIELDS = frozenset(each.name for each in fields(Target))
# These add to what is below them. Any other setting replaces it.
_MERGED_SETTINGS = ("headers", "extra_body", "default_body")
_APPENDED_SETTINGS = ("drop_fields", "rejected_efforts")
DIGEST_SETTINGS = ("stale_reasoning", "rejected_images")  # Parts of conversations, and no facts about a model.


@dataclass(frozen=True, slots=True)
class Profile:
    """The defaults change no request. docs/configuration.md describes each field that a user may set."""

    target: Target  # The part that translation needs to know.
    context_window: int | None = None
    max_output_tokens: int | None = None
    counts_tokens: bool | None = None
    auth: str = "bearer"  # Names a way to log in: see auth/.
    limit_field: LimitName | None = None
    efforts: tuple[str, ...] | None = None
    reasoning_switch: ReasoningSwitch = "effort"
    thinking: Literal["any", "never", "budget", "budget_or_adaptive", "adaptive", "between_tools", "always"] = "any"
    thinks_by_default: bool = False
    reasoning_with_tools: bool = True
    sampling: Literal["always", "without_reasoning", "never"] = "always"
    forced_tools: Literal["always", "without_reasoning", "never"] = "always"
    named_tool_choice: bool = True
    json_output: Literal["any", "schema_only", "object_only", "never"] = "any"
    developer_role: bool = True
    user_after_tool: bool = True
    repeated_user: bool = True
    unicode_patterns: bool = True
    schema_subset: Literal["any", "anthropic", "gemini", "moonshot", "grammar"] = "any"
    headers: Mapping[str, str] = field(default_factory=dict)
    extra_body: Json = field(default_factory=dict)
    drop_fields: tuple[str, ...] = ()
    price: Price | None = None

    # Only presets set these.
    max_input_tokens: int | None = None  # Where a part of the window is kept for the output, whatever is asked for.
    default_body: Json = field(default_factory=dict)  # Unlike `extra_body`, it yields to the request.
    streamed_tools_body: Json = field(default_factory=dict)  # The same, for a streamed request with tools.
    needs_stream: bool = False  # It rejects a request for a whole reply.
    caches_instructions: bool = True  # If not, they are sent as the first message, which is cached.
    newest_version: bool = True  # With the full dialect, it knows whichever version of the protocol a client names.
    wants_user_agent: bool = False  # It serves only clients that it knows, so it is told the real one.
    user_ids: str | None = None  # A regular expression. An end user's id that does not fit it is sent as a digest.
    many_backends: bool = False  # One request's limits say nothing of the next one's.
    old_drafts: bool = True  # A schema may use keywords as JSON Schema did before 2020.
    bare_arrays: bool = True  # An array's schema need not have `items`.
    boolean_schemas: bool = True  # `true` and `false` count as schemas.
    stand_in_signature: str | None = None  # For tool calls that another model made.
    marks_prefill: bool = False  # A last turn that is the assistant's must be marked, to be continued.
    files_as_images: bool = False  # A file goes in the kind of part that holds an image.
    media_in_results: bool = True  # A tool result may hold images and files.
    caches_on_request: bool = False  # Nothing is cached without a cache marker.
    json_after_thinking: bool = False  # A demand for JSON binds a thinking model only once it has thought.
    forbidden_tools: bool = True  # Obeys a tool choice that forbids calls.

    # Only lessons set these.
    stale_reasoning: frozenset[int] = frozenset()  # The signatures' hashes, so that no text is kept.
    rejected_images: frozenset[int] = frozenset()  # Their digests.
    suspect_images: tuple[int, ...] = ()  # Those that a request has left out, one at a time. The last is left out now.
    affordable_output: int | None = None  # What the account's credit covers.
    rejected_user_ids: bool = False  # An end user's id is sent as a digest, whatever it is.
    rejected_efforts: tuple[str, ...] = ()
    token_ratio: float = 1.0  # The model's tokens for each one of the estimate, as its usage has shown.
    window_margin: int = 2048  # Tokens by which the input may exceed its estimate.

    explicit: frozenset[str] = field(default=frozenset(), compare=False)  # The names of the user's own settings.

    def input_limit(self, window: int | None) -> int | None:
        """Return the most input that fits this window. A client is told this, so that it compacts in time."""
        if window and self.max_input_tokens:
            return min(window, self.max_input_tokens)
        return window

    def overlaid(self, settings: Json) -> "Profile":
        """Return the profile with the user's own settings, which no lesson may change."""
        return replace(self.adjusted(settings), explicit=self.explicit.union(settings))

    def adjusted(self, settings: Json) -> "Profile":
        """Return the profile with these settings, which may also name the fields of its `target`."""
        changes: Json = {}
        for name, value in settings.items():
            if name not in _TARGET_FIELDS and name != "dialect":
                changes[name] = self._combined(name, value)
        return replace(self, target=_adjusted_target(self.target, settings), **changes)

    def _combined(self, name: str, value: Any) -> object:
        if name in _MERGED_SETTINGS:
            return merged(getattr(self, name), value)
        if name in _APPENDED_SETTINGS:
            return tuple(dict.fromkeys((*getattr(self, name), *value)))
        if name in DIGEST_SETTINGS:
            return getattr(self, name).union(value)
        if isinstance(value, list):
            return tuple(value)
        return value


def _adjusted_target(target: Target, settings: Json) -> Target:
    changes = {name: value for name, value in settings.items() if name in _TARGET_FIELDS}
    dialect = settings.get("dialect")
    if dialect:
        changes["full_dialect"] = dialect == "full"
    if dialect == "full" and target.web_search is None:
        changes.setdefault("web_search", True)
    if settings.get("max_output_tokens"):
        changes["default_max_tokens"] = settings["max_output_tokens"]
    return replace(target, **changes)


def issuer(base_url: str) -> str:
    """Return the tag on a provider's reasoning. Clients keep it in their histories, so it must never change."""
    return hashlib.sha256(authority(base_url).encode()).hexdigest()[:8]


def build_profile(preset: Preset | None, protocol: Protocol, base_url: str, model: str) -> Profile:
    """Return what the presets know of the model. The user's settings are still to be overlaid."""
    profile = Profile(Target(issuer(base_url), web_search=None))
    for settings in settings_for(preset, protocol, base_url, model):
        profile = profile.adjusted(settings)
    return profile
