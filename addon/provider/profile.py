"""What one model at one provider can take: its preset, then its family, then the user's settings."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal

from crosswire.addon.provider.presets import PRESETS as PRESETS
from crosswire.addon.provider.presets import Preset as Preset
from crosswire.addon.provider.presets import authority, settings_for
from crosswire.protocol import Json, Protocol
from crosswire.translation.context import Target

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_TARGET_FIELDS = frozenset(each.name for each in fields(Target))


@dataclass(frozen=True, slots=True)
class Profile:
    """The defaults change no request. `config_schema.py` describes each field that a user may set."""

    target: Target
    context_window: int | None = None
    max_output_tokens: int | None = None
    counts_tokens: bool | None = None
    auth: str = "bearer"  # Names a way to log in: see auth/.
    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    efforts: tuple[str, ...] | None = None
    reasoning_switch: Literal["effort", "thinking", "enable_thinking", "chat_template", "reasoning"] = "effort"
    thinking: Literal["any", "never", "budget", "budget_or_adaptive", "adaptive", "between_tools", "always"] = "any"
    thinks_by_default: bool = False
    reasoning_with_tools: bool = True
    sampling: Literal["always", "without_reasoning", "never"] = "always"
    forced_tools: Literal["always", "without_reasoning", "never"] = "always"
    named_tool_choice: bool = True
    json_output: Literal["any", "schema_only", "object_only"] = "any"
    developer_role: bool = True
    user_after_tool: bool = True
    repeated_user: bool = True
    unicode_patterns: bool = True
    schema_subset: Literal["any", "anthropic", "gemini", "moonshot", "grammar"] = "any"
    headers: Mapping[str, str] = field(default_factory=dict)
    extra_body: Json = field(default_factory=dict)
    drop_fields: tuple[str, ...] = ()
    # Only presets set these five.
    default_body: Json = field(default_factory=dict)  # Unlike `extra_body`, it yields to the request.
    stand_in_signature: str | None = None  # For tool calls that another model made.
    marks_prefill: bool = False  # A last assistant message needs `prefix: true`.
    files_as_images: bool = False  # A file goes in an `image_url` part.
    caches_on_request: bool = False  # Nothing is cached without a `cache_control`.
    # Only refusals teach these three.
    stale_reasoning: frozenset[int] = frozenset()  # Values of `hash`, so no text is kept.
    refused_efforts: tuple[str, ...] = ()
    window_margin: int = 2048  # Tokens by which the input may exceed its estimate.
    explicit: frozenset[str] = field(default=frozenset(), compare=False)  # The settings that the user gave.

    def overlaid(self, settings: Json) -> "Profile":
        """Return the profile with the user's own settings, which no lesson may change."""
        return replace(self.adjusted(settings), explicit=self.explicit.union(settings))

    def adjusted(self, settings: Json) -> "Profile":
        """Headers, bodies and dropped fields add up; any other setting replaces the one below it."""
        own: Json = {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
        target = {name: own.pop(name) for name in _TARGET_FIELDS & own.keys()}
        if dialect := own.pop("dialect", None):
            target["full_dialect"] = dialect == "full"
            if dialect == "full" and self.target.web_search is None:
                target.setdefault("web_search", True)
        if limit := own.get("max_output_tokens"):
            target["default_max_tokens"] = limit
        for name in own.keys() & {"headers", "extra_body", "default_body"}:
            own[name] = merged(getattr(self, name), own[name])
        own["drop_fields"] = tuple(dict.fromkeys((*self.drop_fields, *own.get("drop_fields", ()))))
        own["refused_efforts"] = tuple(dict.fromkeys((*self.refused_efforts, *own.get("refused_efforts", ()))))
        own["stale_reasoning"] = self.stale_reasoning.union(own.get("stale_reasoning", ()))
        return replace(self, target=replace(self.target, **target), **own)


def merged(below: Json, above: Json) -> Json:
    return below | {
        name: merged(below[name], value) if isinstance(value, dict) and isinstance(below.get(name), dict) else value
        for name, value in above.items()
    }


def issuer(base_url: str) -> str:
    """Clients keep this tag in their histories, so it must never change."""
    return hashlib.sha256(authority(base_url).encode()).hexdigest()[:8]


def build_profile(preset: Preset | None, protocol: Protocol, base_url: str, model: str) -> Profile:
    """Return what the presets know of the model. The user's settings are still to be overlaid."""
    profile = Profile(Target(issuer(base_url), web_search=None))
    for settings in settings_for(preset, protocol, model):
        profile = profile.adjusted(settings)
    return profile
